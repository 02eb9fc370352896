#include "api/http/request.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_settings.h"

bool qd_request_is_v2(const qd_request *request)
{
    return strcmp(request->path, "/v2") == 0 || strncmp(request->path, "/v2/", strlen("/v2/")) == 0;
}

const char *qd_request_header(const qd_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *qd_request_query(const qd_request *request, const char *key)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, key);
}

int qd_socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

bool qd_request_has_hung_up(const qd_request *request)
{
    struct pollfd peer = {
        .fd = qd_socket_of(request->connection),
        .events = POLLRDHUP,
    };
    return poll(&peer, 1, 0) > 0;
}

bool qd_request_should_end(const qd_request *request)
{
    return request->service->stopping || qd_request_has_hung_up(request);
}

bool qd_parse_whole(const char *text, int64_t *number)
{
    errno = 0;
    *number = strtoll(text, NULL, 10);
    return errno == 0 && text[0] && !text[strspn(text, "0123456789")];
}

bool qd_words_have(const char *words, const char *word)
{
    while (*words) {
        size_t bytes = strcspn(words, ",");
        if (bytes == strlen(word) && strncmp(words, word, bytes) == 0)
            return true;
        words += bytes;
        words += strspn(words, ", ");
    }
    return false;
}

qd_status qd_check_keys(json_t *object, const char *what, const char *words, qd_error *err)
{
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member))
        if (!qd_words_have(words, json_object_iter_key(member)))
            return qd_fail(err, QD_INVALID_REQUEST, "%s has the unknown key '%.100s'; it takes: %s", what,
                           json_object_iter_key(member), words);
    return QD_OK;
}

qd_status qd_request_json(const qd_request *request, const char *words, json_t **object, qd_error *err)
{
    const qd_bytes *content = &request->body.content;
    QD_TRY(qd_json_parse_settings(content->items, content->count, "the body", QD_INVALID_REQUEST, object, err));
    qd_status status = qd_check_keys(*object, "the body", words, err);
    if (status != QD_OK)
        json_decref(*object);
    return status;
}
