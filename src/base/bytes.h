/* A growing run of bytes: a body or a page that is being read or written. Zero one to start it.
 * Failure is sticky, so a run of appends is checked once. */
#ifndef QD_BASE_BYTES_H
#define QD_BASE_BYTES_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct qd_bytes {
    char *items; /* From qd_alloc. */
    size_t count;
    size_t capacity;
    bool failed;
} qd_bytes;

void qd_bytes_deinit(qd_bytes *bytes);

/* Makes room for `count` more, to be written in place. False after any failure. */
bool qd_bytes_reserve(qd_bytes *bytes, size_t count);

void qd_bytes_append(qd_bytes *bytes, const void *data, size_t count);
void qd_bytes_append_text(qd_bytes *bytes, const char *text);

/* Takes over the value. NULL, as from a constructor that ran out of memory, is a failure. */
void qd_bytes_append_json(qd_bytes *bytes, json_t *value);

static inline qd_status qd_bytes_status(const qd_bytes *bytes, qd_error *err)
{
    return bytes->failed ? qd_fail_memory(err) : QD_OK;
}

#endif
