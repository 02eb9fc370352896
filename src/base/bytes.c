#include "base/bytes.h"

#include <string.h>

#include "base/json.h"
#include "base/memory.h"

void qd_bytes_deinit(qd_bytes *bytes)
{
    qd_free(bytes->items);
    *bytes = (qd_bytes){0};
}

bool qd_bytes_reserve(qd_bytes *bytes, size_t count)
{
    bytes->failed = bytes->failed || !qd_list_reserve(bytes, count);
    return !bytes->failed;
}

void qd_bytes_append(qd_bytes *bytes, const void *data, size_t count)
{
    if (!qd_bytes_reserve(bytes, count) || count == 0)
        return;
    memcpy(bytes->items + bytes->count, data, count);
    bytes->count += count;
}

void qd_bytes_append_text(qd_bytes *bytes, const char *text)
{
    qd_bytes_append(bytes, text, strlen(text));
}

static int append_piece(const char *piece, size_t count, void *bytes)
{
    qd_bytes_append(bytes, piece, count);
    return 0;
}

void qd_bytes_append_json(qd_bytes *bytes, json_t *value)
{
    if (!value || json_dump_callback(value, append_piece, bytes, QD_JSON_FLAGS | JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        bytes->failed = true;
    json_decref(value);
}
