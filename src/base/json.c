#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json_text.h"
#include "base/memory.h"
#include "base/utf8.h"

enum {
    MOST_NESTING = 128 /* Whatever walks a tree does so by recursion. */
};

json_t *qd_json_text(const char *text)
{
    if (!text)
        return json_null();
    char *escaped = qd_alloc(strlen(text) + 1, sizeof "\\xNN");
    if (!escaped)
        return NULL;

    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t bytes = qd_utf8_sequence_bytes(at);
        memcpy(escaped + length, at, bytes);
        length += bytes ? bytes : (size_t)snprintf(escaped + length, sizeof "\\xNN", "\\x%02x", *at);
        at += bytes ? bytes : 1;
    }
    json_t *string = json_stringn(escaped, length);
    qd_free(escaped);
    return string;
}

json_t *qd_json_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *qd_json_appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *qd_json_with_member(json_t *object, const char *key, json_t *value)
{
    json_t *safe_key = qd_json_text(key);
    int failed = json_object_set_new(object, json_string_value(safe_key), value);
    json_decref(safe_key);
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

/* It need be right only for valid JSON. */
static bool nests_too_deeply(const char *text, size_t bytes)
{
    ptrdiff_t depth = 0;
    bool is_in_string = false;
    for (size_t at = 0; at < bytes && depth <= MOST_NESTING; at++) {
        if (text[at] == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            at += text[at] == '\\';
        else
            depth += (text[at] == '[' || text[at] == '{') - (text[at] == ']' || text[at] == '}');
    }
    return depth > MOST_NESTING;
}

qd_status qd_json_parse_object(const char *text, size_t bytes, const char *what, qd_status status, json_t **object,
                               qd_error *err)
{
    if (nests_too_deeply(text, bytes))
        return qd_fail(err, status, "%s nests more than %d arrays and objects: flatten it", what, MOST_NESTING);
    /* Windows editors start a file with a byte-order mark. */
    size_t mark_bytes = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_t *parsed;
    qd_error cause;
    qd_status loaded =
        qd_json_load(text ? text + mark_bytes : "", bytes - mark_bytes, JSON_REJECT_DUPLICATES, &parsed, &cause);
    if (loaded == QD_OUT_OF_MEMORY)
        return qd_fail_memory(err);
    if (loaded != QD_OK)
        return qd_fail(err, status, "%s is not valid JSON: %s", what, cause.message);
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return qd_fail(err, status, "%s must be a JSON object", what);
    }
    *object = parsed;
    return QD_OK;
}
