#include "base/json_settings.h"

#include <ctype.h>
#include <string.h>

#include "base/encoding.h"
#include "base/json.h"
#include "base/json_slips.h"
#include "base/memory.h"

static qd_status lower_keys(json_t *value, qd_status status, qd_error *err);

static qd_status add_lowered(json_t *object, const char *key, json_t *value, qd_status status, qd_error *err)
{
    char *lowered = qd_strdup(key);
    if (!lowered)
        return qd_fail_memory(err);
    for (char *at = lowered; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    qd_status result = QD_OK;
    if (json_object_get(object, lowered))
        result = qd_fail(err, status, "the key '%.100s' is there twice, in different letter case; keep one", lowered);
    else if (json_object_set(object, lowered, value) != 0)
        result = qd_fail_memory(err);
    qd_free(lowered);
    return result;
}

static qd_status copy_lowered(json_t *object, json_t *copy, qd_status status, qd_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        QD_TRY(lower_keys(value, status, err));
        QD_TRY(add_lowered(copy, key, value, status, err));
    }
    return QD_OK;
}

/* The members keep their order. */
static qd_status lower_keys(json_t *value, qd_status status, qd_error *err)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        QD_TRY(lower_keys(json_array_get(value, i), status, err));
    if (!json_is_object(value))
        return QD_OK;

    json_t *copy = json_object();
    qd_status result = copy ? copy_lowered(value, copy, status, err) : qd_fail_memory(err);
    if (result == QD_OK && (json_object_clear(value) != 0 || json_object_update(value, copy) != 0))
        result = qd_fail_memory(err);
    json_decref(copy);
    return result;
}

/* `text` is followed by a NUL. */
static qd_status parse(const char *text, size_t bytes, const char *what, qd_status status, json_t **object,
                       qd_error *err)
{
    qd_status result = qd_json_parse_object(text, bytes, what, status, object, err);
    qd_json_slip slip;
    if (result == status && qd_json_find_slip(text, &slip))
        return qd_fail(err, status, "%s is not valid JSON: line %zu %s", what, slip.line, slip.complaint);
    return result;
}

qd_status qd_json_parse_settings(const char *text, size_t bytes, const char *what, qd_status status, json_t **object,
                                 qd_error *err)
{
    const uint8_t *saved = (const uint8_t *)(text ? text : "");
    char *utf8 = qd_alloc_zeroed(bytes + 1, 2);
    if (!utf8)
        return qd_fail_memory(err);
    qd_encoding encoding = qd_encoding_of(saved, bytes);
    char *end = qd_encoding_decode(&encoding, saved + encoding.mark_bytes, bytes - encoding.mark_bytes, utf8);
    json_t *parsed;
    qd_status result = parse(utf8, (size_t)(end - utf8), what, status, &parsed, err);
    qd_free(utf8);
    QD_TRY(result);

    result = lower_keys(parsed, status, err);
    if (result != QD_OK) {
        json_decref(parsed);
        qd_error_prefix(err, "%s", what);
        return result;
    }
    *object = parsed;
    return QD_OK;
}
