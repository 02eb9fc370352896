/* Guards round jansson, whose constructors return NULL for strings and numbers that JSON cannot carry. */
#ifndef QD_BASE_JSON_H
#define QD_BASE_JSON_H

#include <jansson.h>

#include "base/error.h"

/* A string from any bytes: those that are not UTF-8 are spelled \xNN. NULL gives null. */
json_t *qd_json_text(const char *text);

/* A number, or null for NaN and the infinities. */
json_t *qd_json_number(double number);

/* Appends `item`. If either is NULL or memory is short, it releases both and returns NULL; else the array. */
json_t *qd_json_appended(json_t *array, json_t *item);

/* Likewise for a member of an object. json_pack treats its "o" arguments so too, and running out of memory anywhere in
 * a nest of these surfaces at the top. */
json_t *qd_json_with_member(json_t *object, const char *key, json_t *value);

/* Parses an object, refusing duplicate keys. A failure has `status`, and calls the text `what` ("the config"). */
qd_status qd_json_parse_object(const char *text, size_t bytes, const char *what, qd_status status, json_t **object,
                               qd_error *err);

/* The flags to print with. Nine digits restore any float32. */
#define QD_JSON_FLAGS (JSON_PRESERVE_ORDER | JSON_REAL_PRECISION(9))

#endif
