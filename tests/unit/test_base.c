/* Memory, containers, errors, text and units. */
#include <stdalign.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/huge_pages.h"
#include "base/json.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/spelling.h"
#include "base/units.h"
#include "testing.h"

static qd_error err;

/* Memory */

static void sizes_that_overflow_are_refused(void **state)
{
    (void)state;
    assert_null(qd_alloc(SIZE_MAX / 2 + 1, 2));
    assert_null(qd_alloc_zeroed(SIZE_MAX, 1));
    assert_null(qd_buffer_create(SIZE_MAX - 1));

    QD_LIST(size_t) list = {0};
    for (size_t i = 0; i < 100; i++)
        assert_true(qd_list_push(&list, i));
    assert_false(qd_list_reserve(&list, SIZE_MAX));
    assert_false(qd_list_reserve(&list, SIZE_MAX / 4));
    assert_int_equal((uintptr_t)list.items % QD_ALIGNMENT, 0);
    for (size_t i = 0; i < list.count; i++)
        assert_int_equal(list.items[i], i);
    qd_free(list.items);
}

/* Small ones, ones that share a mapping, and one that needs its own; some are freed while their neighbours live. */
static void huge_blocks_are_aligned_and_apart(void **state)
{
    (void)state;
    const size_t sizes[] = {0, 100, 65536, 70001, 3 << 20, 33 << 20, 200000, 65535};
    uint8_t *blocks[QD_COUNT(sizes)];
    for (size_t i = 0; i < QD_COUNT(sizes); i++) {
        blocks[i] = qd_huge_alloc(sizes[i], 1);
        assert_non_null(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % QD_ALIGNMENT, 0);
        memset(blocks[i], (int)i, sizes[i]);
    }
    for (size_t turn = 0; turn < QD_COUNT(sizes); turn++) {
        size_t i = turn * 3 % QD_COUNT(sizes);
        assert_true(sizes[i] == 0 || (blocks[i][0] == i && blocks[i][sizes[i] - 1] == i));
        qd_huge_free(blocks[i]);
    }
    assert_null(qd_huge_alloc(SIZE_MAX / 2, 3));
    assert_null(qd_huge_alloc(PTRDIFF_MAX, 1));
    qd_huge_free(NULL);
}

static void arena_blocks_are_zeroed_aligned_and_apart(void **state)
{
    (void)state;
    qd_arena arena = {0};
    uint8_t *blocks[250];
    size_t sizes[QD_COUNT(blocks)];
    for (size_t i = 0; i < QD_COUNT(blocks); i++) {
        sizes[i] = random_below(i % 25 == 0 ? 100000 : 700) * (i % 10 != 1);
        blocks[i] = qd_arena_alloc(&arena, sizes[i], 1);
        assert_non_null(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        for (size_t at = 0; at < sizes[i]; at++)
            blocks[i][at] ^= (uint8_t)i;
    }
    for (size_t i = 0; i < QD_COUNT(blocks); i++)
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], i);
    assert_ok(qd_arena_status(&arena, &err));
    qd_arena_deinit(&arena);
}

static void an_arena_remembers_a_failure(void **state)
{
    (void)state;
    qd_arena arena = {0};
    assert_null(qd_arena_alloc(&arena, SIZE_MAX / 2 + 1, 2));
    assert_string_equal(qd_arena_printf(&arena, "%s_%d", "conv", 12), "conv_12");
    assert_string_equal(qd_arena_copy(&arena, "abcdef", 3), "abc");
    assert_int_equal(qd_arena_status(&arena, &err), QD_OUT_OF_MEMORY);
    qd_arena_deinit(&arena);
}

static void a_map_keeps_its_entries_as_it_grows(void **state)
{
    (void)state;
    static char keys[3000][8];
    qd_map map = {0};
    assert_null(qd_map_get(&map, ""));
    for (size_t i = 0; i < QD_COUNT(keys); i++) {
        snprintf(keys[i], sizeof keys[i], "%zu", i);
        assert_null(qd_map_get(&map, keys[i]));
        assert_true(qd_map_put(&map, keys[i], keys[i]));
    }
    assert_true(qd_map_put(&map, "7", &map));
    assert_int_equal(map.count, QD_COUNT(keys));
    for (size_t i = 0; i < QD_COUNT(keys); i++)
        assert_ptr_equal(qd_map_get(&map, keys[i]), i == 7 ? (void *)&map : keys[i]);
    qd_map_deinit(&map);
}

/* Errors and text */

static void a_long_context_leaves_room_for_the_cause(void **state)
{
    (void)state;
    qd_error_set(&err, QD_INVALID_DATA, "the cause");
    qd_error_prefix(&err, "node '%5000s'", "x");
    qd_error_prefix(&err, "model %d", 3);
    assert_fails(err.status, QD_INVALID_DATA, ": the cause");
    assert_memory_equal(err.message, "model 3: node '", 15);
    for (qd_status status = QD_OK; status <= QD_INTERNAL; status++)
        assert_int_equal(qd_status_from_code(qd_status_code(status)), status);
}

static void bytes_that_are_not_utf8_are_spelled_out(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"\xc3\xa9 \xe2\x82\xac \xf4\x8f\xbf\xbf", "\xc3\xa9 \xe2\x82\xac \xf4\x8f\xbf\xbf"},
        {"x\xffy", "x\\xffy"},
        {"\xe2\x82", "\\xe2\\x82"},                   /* Cut short. */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* Overlong. */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* A surrogate. */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* Past the last code point. */
    };
    for (size_t i = 0; i < QD_COUNT(cases); i++) {
        json_t *text = qd_json_text(cases[i][0]);
        assert_string_equal(json_string_value(text), cases[i][1]);
        json_decref(text);
    }
    for (int round = 0; round < 20000; round++) {
        char bytes[6] = {0};
        for (size_t i = 0; i + 1 < sizeof bytes; i++)
            bytes[i] = (char)random_int(0x70, 0xff);
        json_t *text = qd_json_text(bytes);
        assert_non_null(text);
        json_decref(text);
    }
    assert_true(json_is_null(qd_json_text(NULL)) && json_is_null(qd_json_number(NAN)));
}

static qd_status parse(const char *text)
{
    json_t *object = NULL;
    qd_status status = qd_json_parse_object(text, text ? strlen(text) : 0, "it", QD_INVALID_CONFIG, &object, &err);
    assert_int_equal(json_is_object(object), status == QD_OK);
    json_decref(object);
    return status;
}

static void only_a_sound_object_is_parsed(void **state)
{
    (void)state;
    assert_ok(parse("\xef\xbb\xbf{\"a\": 1}"));
    assert_fails(parse("{\"a\": 1, \"a\": 2}"), QD_INVALID_CONFIG, "duplicate");
    assert_fails(parse("[1]"), QD_INVALID_CONFIG, "it must be a JSON object");
    assert_fails(parse("{\n\"a\""), QD_INVALID_CONFIG, "line 2");
    assert_fails(parse(NULL), QD_INVALID_CONFIG, "not valid JSON");
}

static void suggestions_are_the_nearest_distinct_words(void **state)
{
    (void)state;
    char long_word[1000] = {0};
    memset(long_word, 'k', sizeof long_word - 1);
    const char *const words[] = {long_word, "sitting", "", "mitten", "bitter", "mitten", "sitting"};
    qd_suggestions suggestions = {.word = "kitten"};
    for (size_t i = 0; i < QD_COUNT(words); i++)
        qd_suggestions_offer(&suggestions, words[i]);
    const char *const want[] = {"mitten", "bitter", "sitting"};
    for (size_t i = 0; i < QD_SUGGESTIONS; i++) {
        assert_string_equal(suggestions.nearest[i], want[i]);
        assert_int_equal(suggestions.distances[i], i + 1);
    }

    suggestions = (qd_suggestions){.word = long_word};
    qd_suggestions_offer(&suggestions, "k");
    assert_string_equal(suggestions.nearest[0], "k");
    assert_null(suggestions.nearest[1]);
}

/* Units */

static void sizes_are_read_with_their_units(void **state)
{
    (void)state;
    const struct {
        const char *text;
        size_t bytes;
    } good[] = {{"0", 0},      {"1000", 1000}, {"8GiB", 8ULL << 30}, {"8Gi", 8ULL << 30}, {"1.5 MB", 1500000},
                {"2kib", 2048}};
    size_t bytes;
    for (size_t i = 0; i < QD_COUNT(good); i++) {
        assert_int_equal(qd_parse_bytes(good[i].text, &bytes, &err), QD_OK);
        assert_int_equal(bytes, good[i].bytes);
    }
    const char *bad[] = {"", "GiB", "-1", "1e3", "0x10", "8 ", "8GiBs", "1.2.3", "9999999TiB"};
    for (size_t i = 0; i < QD_COUNT(bad); i++)
        assert_int_equal(qd_parse_bytes(bad[i], &bytes, &err), QD_INVALID_REQUEST);
    assert_string_equal(qd_format_bytes(3 << 19).text, "1.5MiB");
    assert_string_equal(qd_format_bytes(0).text, "0B");
}

static void durations_are_read_with_their_units(void **state)
{
    (void)state;
    double seconds;
    assert_int_equal(qd_parse_duration("30d", &seconds, &err), QD_OK);
    assert_true(seconds == 30 * 86400);
    assert_int_equal(qd_parse_duration("250ms", &seconds, &err), QD_OK);
    assert_true(seconds == 0.25);
    assert_int_equal(qd_parse_duration("1w", &seconds, &err), QD_INVALID_REQUEST);
    assert_string_equal(qd_format_duration(5400).text, "1.5h");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(huge_blocks_are_aligned_and_apart),
        cmocka_unit_test(arena_blocks_are_zeroed_aligned_and_apart),
        cmocka_unit_test(an_arena_remembers_a_failure),
        cmocka_unit_test(a_map_keeps_its_entries_as_it_grows),
        cmocka_unit_test(a_long_context_leaves_room_for_the_cause),
        cmocka_unit_test(bytes_that_are_not_utf8_are_spelled_out),
        cmocka_unit_test(only_a_sound_object_is_parsed),
        cmocka_unit_test(suggestions_are_the_nearest_distinct_words),
        cmocka_unit_test(sizes_are_read_with_their_units),
        cmocka_unit_test(durations_are_read_with_their_units),
    };
    seed_random();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
