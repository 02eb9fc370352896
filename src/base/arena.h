/* An arena: many small allocations that are freed together. Zero one to start it. Not thread-safe. */
#ifndef QD_BASE_ARENA_H
#define QD_BASE_ARENA_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct qd_arena {
    struct qd_arena_chunk *chunk;
    size_t used;
    bool failed; /* Stays set once an allocation has returned NULL, so that a run of them can be checked once. */
} qd_arena;

void qd_arena_deinit(qd_arena *arena);

/* Zeroed memory, aligned for any standard type. */
void *qd_arena_alloc(qd_arena *arena, size_t count, size_t item_bytes);

#define QD_ARENA_NEW(arena, type, count) ((type *)qd_arena_alloc(arena, count, sizeof(type)))

/* A copy of `bytes` bytes, followed by a NUL. */
void *qd_arena_copy(qd_arena *arena, const void *data, size_t bytes);

char *qd_arena_strdup(qd_arena *arena, const char *text);
char *qd_arena_printf(qd_arena *arena, const char *format, ...) QD_PRINTF(2, 3);
char *qd_arena_vprintf(qd_arena *arena, const char *format, va_list arguments) QD_PRINTF(2, 0);

static inline qd_status qd_arena_status(const qd_arena *arena, qd_error *err)
{
    return arena->failed ? qd_fail_memory(err) : QD_OK;
}

#endif
