#include "api/http/interjection.h"

#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static enum MHD_Result append_header(void *message, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    qd_bytes_append_text(message, name);
    qd_bytes_append_text(message, ": ");
    qd_bytes_append_text(message, value);
    qd_bytes_append_text(message, "\r\n");
    return MHD_YES;
}

static void compose(const qd_request *request, qd_bytes *message)
{
    char start[128];
    snprintf(start, sizeof start, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %" PRIu64 "\r\n",
             request->http_status, MHD_get_reason_phrase_for(request->http_status), request->response_bytes);
    qd_bytes_append_text(message, start);
    MHD_get_response_headers(request->response, append_header, message);
    qd_bytes_append_text(message, "\r\n");
    if (strcmp(request->method, "HEAD") != 0)
        qd_bytes_append(message, request->response_body, request->response_bytes);
}

static ssize_t transmit(struct MHD_Connection *connection, const qd_bytes *message)
{
    const union MHD_ConnectionInfo *secured = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (secured)
        return gnutls_record_send(secured->tls_session, message->items, message->count);
    return send(qd_socket_of(connection), message->items, message->count, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool qd_interject(const qd_request *request)
{
    qd_bytes message = {0};
    compose(request, &message);
    bool is_sent = !message.failed && transmit(request->connection, &message) == (ssize_t)message.count;
    qd_bytes_deinit(&message);
    return is_sent;
}
