/* The mutator of the targets whose inputs are mostly JSON. It changes values and keeps the syntax; and it breeds two
 * inputs, since the other one knows the keys and words that are valid. What follows a NUL is carried along. */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "tests/fuzz/dice.h"
#include "tests/fuzz/fuzz.h"

static size_t text_bytes(const uint8_t *data, size_t bytes)
{
    return strnlen((const char *)data, bytes);
}

static json_t *parse(const uint8_t *data, size_t bytes)
{
    return json_loadb((const char *)data, text_bytes(data, bytes), 0, NULL);
}

/* NULL unless `object` is one, and has a member. */
static void *any_member(dice *d, json_t *object)
{
    size_t count = json_object_size(object);
    void *member = json_object_iter(object);
    for (size_t skipped = count ? roll(d, count) : 0; skipped > 0; skipped--)
        member = json_object_iter_next(object, member);
    return member;
}

static json_t *other_value(dice *d, json_t *old)
{
    static const char *const oddities[] = {"null", "true", "false", "[]", "{}", "\"\"", "[[]]", "1e308", "-0.0"};
    if (json_is_integer(old) && !one_in(d, 4))
        return json_integer(other_integer(d, json_integer_value(old)));
    double real = other_real(d, json_number_value(old));
    if (json_is_number(old) && isfinite(real) && !one_in(d, 4))
        return json_real(real);
    return one_in(d, 4) ? json_pack("[O]", old) : json_loads(PICK(d, oddities), JSON_DECODE_ANY, NULL);
}

/* Returns false if `tree` has nothing inside. */
static bool change(dice *d, json_t *tree)
{
    void *member = any_member(d, tree);
    size_t index = json_array_size(tree) ? roll(d, json_array_size(tree)) : 0;
    json_t *child = member ? json_object_iter_value(member) : json_array_get(tree, index);
    if (!child)
        return false;
    if (!one_in(d, 8) && change(d, child))
        return true;
    if (member && one_in(d, 4))
        json_object_del(tree, json_object_iter_key(member));
    else if (member)
        json_object_iter_set_new(tree, member, other_value(d, child));
    else if (one_in(d, 4))
        json_array_remove(tree, index);
    else if (one_in(d, 3))
        json_array_append_new(tree, json_deep_copy(child));
    else
        json_array_set_new(tree, index, other_value(d, child));
    return true;
}

/* Copies some part of `donor` to the like place in `tree`. Returns false if they are not alike. */
static bool graft(dice *d, json_t *tree, json_t *donor)
{
    void *member = any_member(d, donor);
    if (member && json_is_object(tree)) {
        const char *key = json_object_iter_key(member);
        json_t *scion = json_object_iter_value(member);
        return (!one_in(d, 3) && graft(d, json_object_get(tree, key), scion)) || json_object_set(tree, key, scion) == 0;
    }
    if (json_array_size(tree) == 0 || json_array_size(donor) == 0)
        return false;
    json_t *scion = json_array_get(donor, roll(d, json_array_size(donor)));
    json_t *stock = json_array_get(tree, roll(d, json_array_size(tree)));
    return (!one_in(d, 3) && graft(d, stock, scion)) || json_array_append(tree, scion) == 0;
}

/* Takes over the tree, and writes it in place of the text of `data`. Returns the new length, or 0 if there is no room.
 */
static size_t replace_text(json_t *tree, uint8_t *data, size_t bytes, size_t most_bytes)
{
    size_t tail_bytes = bytes - text_bytes(data, bytes);
    size_t new_bytes = json_dumpb(tree, NULL, 0, JSON_COMPACT);
    bool fits = new_bytes > 0 && new_bytes + tail_bytes <= most_bytes;
    if (fits) {
        memmove(data + new_bytes, data + bytes - tail_bytes, tail_bytes);
        json_dumpb(tree, (char *)data, new_bytes, JSON_COMPACT);
    }
    json_decref(tree);
    return fits ? new_bytes + tail_bytes : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed)
{
    dice d = {seed};
    json_t *tree = one_in(&d, 2) ? parse(data, bytes) : NULL;
    change(&d, tree);
    size_t new_bytes = tree ? replace_text(tree, data, bytes, most_bytes) : 0;
    return new_bytes > 0 ? new_bytes : LLVMFuzzerMutate(data, bytes, most_bytes);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_bytes, const uint8_t *second, size_t second_bytes,
                                 uint8_t *child, size_t most_bytes, unsigned seed)
{
    json_t *tree = first_bytes <= most_bytes ? parse(first, first_bytes) : NULL;
    if (!tree)
        return 0;
    json_t *donor = parse(second, second_bytes);
    graft(&(dice){seed}, tree, donor);
    json_decref(donor);
    memcpy(child, first, first_bytes);
    return replace_text(tree, child, first_bytes, most_bytes);
}
