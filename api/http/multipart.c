#include "api/http/multipart.h"

#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/numbers.h"

enum {
    VALUE_BYTES = 256, /* For a boundary, which has at most 70 characters, or a part's name. */
    MAX_HEADER_BYTES = 8192,
};

typedef enum section {
    PREAMBLE,
    HEADERS,
    CONTENT,
    EPILOGUE,
} section;

struct qd_multipart {
    qd_part_listener listener;
    char delimiter[VALUE_BYTES + sizeof "\r\n--"];
    section section;
    qd_bytes unread;
};

/* Finds `; NAME=VALUE` or `; NAME="VALUE"` in a header. */
static bool find_parameter(const char *header, const char *name, char value[VALUE_BYTES])
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at += strspn(at, "; \t");
        size_t key_bytes = strcspn(at, "=;");
        bool wanted = key_bytes == strlen(name) && strncasecmp(at, name, key_bytes) == 0;
        at += key_bytes;
        if (*at != '=')
            continue;

        bool quoted = at[1] == '"';
        at += quoted ? 2 : 1;
        size_t value_bytes = strcspn(at, quoted ? "\"" : "; \t");
        if (wanted) {
            snprintf(value, VALUE_BYTES, "%.*s", (int)value_bytes, at);
            return value_bytes > 0;
        }
        at += value_bytes;
    }
    return false;
}

bool qd_is_multipart(const char *content_type)
{
    static const char form[] = "multipart/form-data";
    return content_type && strncasecmp(content_type, form, strlen(form)) == 0;
}

qd_status qd_multipart_create(const char *content_type, qd_part_listener listener, qd_multipart **reader, qd_error *err)
{
    char boundary[VALUE_BYTES];
    if (!find_parameter(content_type, "boundary", boundary))
        return qd_fail(err, QD_INVALID_REQUEST, "the Content-Type has no boundary: let the client set that header");
    qd_multipart *created = QD_NEW(qd_multipart);
    if (!created)
        return qd_fail_memory(err);
    created->listener = listener;
    snprintf(created->delimiter, sizeof created->delimiter, "\r\n--%s", boundary);
    /* With this, the first boundary looks like the others. */
    qd_bytes_append_text(&created->unread, "\r\n");
    *reader = created;
    return QD_OK;
}

void qd_multipart_destroy(qd_multipart *reader)
{
    if (!reader)
        return;
    qd_bytes_deinit(&reader->unread);
    qd_free(reader);
}

/* Each of the readers below sets `*used` to the bytes that it is done with: 0 if it must see more. */

static qd_status read_content(qd_multipart *reader, const char *data, size_t bytes, size_t *used, qd_error *err)
{
    size_t delimiter_bytes = strlen(reader->delimiter);
    const char *delimiter = memmem(data, bytes, reader->delimiter, delimiter_bytes);
    /* With none in sight, the last bytes may still be the start of one. */
    size_t content_bytes = delimiter ? (size_t)(delimiter - data) : bytes - QD_MIN(bytes, delimiter_bytes - 1);
    if (reader->section == CONTENT)
        QD_TRY(reader->listener.on_content(reader->listener.context, data, content_bytes, err));

    *used = delimiter ? content_bytes + delimiter_bytes : content_bytes;
    if (delimiter)
        reader->section = HEADERS;
    return QD_OK;
}

static qd_status begin_part(qd_multipart *reader, char *headers, qd_error *err)
{
    static const char disposition[] = "Content-Disposition:";
    char name[VALUE_BYTES];
    char *rest;
    for (const char *line = strtok_r(headers, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        if (strncasecmp(line, disposition, strlen(disposition)) == 0 && find_parameter(line, "name", name))
            return reader->listener.on_part(reader->listener.context, name, err);
    return qd_fail(err, QD_INVALID_REQUEST, "a part of the form has no name");
}

static qd_status read_headers(qd_multipart *reader, char *data, size_t bytes, size_t *used, qd_error *err)
{
    static const char blank_line[] = "\r\n\r\n";
    if (bytes >= 2 && memcmp(data, "--", 2) == 0) {
        reader->section = EPILOGUE;
        *used = bytes;
        return QD_OK;
    }
    char *end = memmem(data, QD_MIN(bytes, MAX_HEADER_BYTES), blank_line, strlen(blank_line));
    if (!end && bytes >= MAX_HEADER_BYTES)
        return qd_fail(err, QD_INVALID_REQUEST, "a part of the form has over %d bytes of headers", MAX_HEADER_BYTES);
    if (!end)
        return QD_OK;

    *end = '\0';
    *used = (size_t)(end - data) + strlen(blank_line);
    reader->section = CONTENT;
    return begin_part(reader, data, err);
}

qd_status qd_multipart_feed(qd_multipart *reader, const char *data, size_t bytes, qd_error *err)
{
    if (reader->section == EPILOGUE)
        return QD_OK;
    qd_bytes *unread = &reader->unread;
    qd_bytes_append(unread, data, bytes);
    QD_TRY(qd_bytes_status(unread, err));

    char *at = unread->items;
    size_t used;
    do {
        used = 0;
        QD_TRY(reader->section == HEADERS ? read_headers(reader, at, unread->count, &used, err)
                                          : read_content(reader, at, unread->count, &used, err));
        at += used;
        unread->count -= used;
    } while (used > 0 && unread->count > 0);
    memmove(unread->items, at, unread->count);
    return QD_OK;
}

qd_status qd_multipart_finish(const qd_multipart *reader, qd_error *err)
{
    if (reader->section == EPILOGUE)
        return QD_OK;
    return qd_fail(err, QD_INVALID_REQUEST, "the form ends before its closing boundary: it is cut short or malformed");
}
