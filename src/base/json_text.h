/* JSON to and from text. Use these instead of jansson's own functions, which overlook some failed allocations: its
 * parser then drops a byte or overruns a buffer, and its printer leaves out part of a key. */
#ifndef QD_BASE_JSON_TEXT_H
#define QD_BASE_JSON_TEXT_H

#include <jansson.h>

#include "base/error.h"

/* Takes the flags of json_loadb. Text that is not JSON is QD_INVALID_DATA, with what is wrong and where. */
qd_status qd_json_load(const char *text, size_t bytes, size_t flags, json_t **value, qd_error *err);

/* Takes the flags of json_dumps, and likewise gives text to free(). NULL if `value` is, or if memory is short. */
char *qd_json_dump(const json_t *value, size_t flags);

#endif
