#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/poison.h"

enum {
    CHUNK_BYTES = 32 * 1024
};

typedef struct qd_arena_chunk {
    struct qd_arena_chunk *previous;
    size_t capacity;
    alignas(max_align_t) char bytes[];
} chunk;

void qd_arena_deinit(qd_arena *arena)
{
    while (arena->chunk) {
        chunk *previous = arena->chunk->previous;
        qd_free(arena->chunk);
        arena->chunk = previous;
    }
    *arena = (qd_arena){0};
}

static bool make_room(qd_arena *arena, size_t bytes)
{
    if (arena->chunk && bytes <= arena->chunk->capacity - arena->used)
        return true;
    size_t capacity = qd_round_up(QD_MAX(bytes, CHUNK_BYTES), alignof(max_align_t));
    chunk *added = qd_alloc(sizeof(chunk) + capacity, 1);
    if (!added)
        return false;
    added->previous = arena->chunk;
    added->capacity = capacity;
    QD_POISON(added->bytes, capacity);
    arena->chunk = added;
    arena->used = 0;
    return true;
}

void *qd_arena_alloc(qd_arena *arena, size_t count, size_t item_bytes)
{
    size_t bytes;
    if (!qd_checked_mul(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX ||
        !make_room(arena, bytes + QD_REDZONE_BYTES)) {
        arena->failed = true;
        return NULL;
    }
    char *memory = arena->chunk->bytes + arena->used;
    arena->used += qd_round_up(bytes + QD_REDZONE_BYTES, alignof(max_align_t));
    QD_UNPOISON(memory, bytes);
    return memset(memory, 0, bytes);
}

void *qd_arena_copy(qd_arena *arena, const void *data, size_t bytes)
{
    void *copy = qd_arena_alloc(arena, bytes + 1, 1);
    if (copy && bytes > 0)
        memcpy(copy, data, bytes);
    return copy;
}

char *qd_arena_strdup(qd_arena *arena, const char *text)
{
    return qd_arena_copy(arena, text, strlen(text));
}

char *qd_arena_vprintf(qd_arena *arena, const char *format, va_list arguments)
{
    assert(format); /* Without this, GCC warns of the path that UBSan adds for a null one. */
    va_list again;
    va_copy(again, arguments);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = qd_arena_alloc(arena, bytes, 1);
    if (text)
        vsnprintf(text, bytes, format, again);
    va_end(again);
    return text;
}

char *qd_arena_printf(qd_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = qd_arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}
