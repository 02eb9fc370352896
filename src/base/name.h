/* The names that models are served under. */
#ifndef QD_BASE_NAME_H
#define QD_BASE_NAME_H

#include <stdbool.h>

#include "base/error.h"

enum {
    QD_MAX_NAME_BYTES = 128
};

/* Whether the text could be a SHA-256: 64 hex digits. */
bool qd_is_digest(const char *text);

/* Fails with `status` unless the name matches [A-Za-z0-9][A-Za-z0-9._-]* and cannot be taken for an id. */
qd_status qd_name_check(const char *name, qd_status status, qd_error *err);

#endif
