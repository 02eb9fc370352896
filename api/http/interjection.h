/* Answering a request whose body is still coming. libmicrohttpd cannot: in mid-body it takes no reply, and before the
 * body it closes the connection, so that a client that is writing sees a reset instead of the answer. */
#ifndef QD_API_HTTP_INTERJECTION_H
#define QD_API_HTTP_INTERJECTION_H

#include "api/http/request.h"

/* Writes the request's reply, which must be short and in memory, past the library and without waiting. From then on the
 * connection is only good for reading and dropping the rest. Call it within the library's handler. */
bool qd_interject(const qd_request *request);

#endif
