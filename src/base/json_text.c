/* The parser's buffer for a token is the one allocation that must not fail. So a block that is big enough for any token
 * is set aside and handed out at the first failure, and the text ends there, before the buffer can grow again. */
#include "base/json_text.h"

#include <stdbool.h>
#include <stdlib.h>

enum {
    SPARE_MARGIN_BYTES = 64 /* The buffer doubles, from 16 bytes, just before it is full. */
};

typedef struct conversion {
    const char *next;
    size_t unread_bytes;
    void *spare;
    size_t spare_bytes;
    bool is_short_of_memory;
} conversion;

static _Thread_local conversion current;

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (memory)
        return memory;
    current.is_short_of_memory = true;
    if (bytes <= current.spare_bytes) {
        memory = current.spare;
        current.spare = NULL;
    }
    return memory;
}

/* It must be in place before any thread uses jansson. */
__attribute__((constructor)) static void watch_allocations(void)
{
    json_set_alloc_funcs(allocate, free);
}

static size_t read_byte(void *buffer, size_t room_bytes, void *context)
{
    (void)room_bytes;
    (void)context;
    if (current.unread_bytes == 0 || current.is_short_of_memory)
        return 0;
    *(char *)buffer = *current.next++;
    current.unread_bytes--;
    return 1;
}

qd_status qd_json_load(const char *text, size_t bytes, size_t flags, json_t **value, qd_error *err)
{
    current = (conversion){.next = text, .unread_bytes = bytes, .spare_bytes = 2 * bytes + SPARE_MARGIN_BYTES};
    current.spare = malloc(current.spare_bytes);
    if (!current.spare)
        return qd_fail_memory(err);
    json_error_t problem;
    json_t *parsed = json_load_callback(read_byte, NULL, flags, &problem);
    free(current.spare);
    current.spare = NULL;

    if (current.is_short_of_memory) {
        json_decref(parsed);
        return qd_fail_memory(err);
    }
    if (!parsed)
        return qd_fail(err, QD_INVALID_DATA, "%s (line %d, column %d)", problem.text, problem.line, problem.column);
    *value = parsed;
    return QD_OK;
}

char *qd_json_dump(const json_t *value, size_t flags)
{
    current.is_short_of_memory = false;
    char *text = value ? json_dumps(value, flags) : NULL;
    if (!current.is_short_of_memory)
        return text;
    free(text);
    return NULL;
}
