/* JSON that a person has written and saved: a config, or the body of a request that holds one. */
#ifndef QD_BASE_JSON_SETTINGS_H
#define QD_BASE_JSON_SETTINGS_H

#include <jansson.h>

#include "base/error.h"

/* As qd_json_parse_object, but the text may be in any encoding of base/encoding.h, and a failure names the usual slips.
 * Every key comes out in lower case, so that nothing which reads the object later can overlook another spelling. */
qd_status qd_json_parse_settings(const char *text, size_t bytes, const char *what, qd_status status, json_t **object,
                                 qd_error *err);

#endif
