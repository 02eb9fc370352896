/* What keeps a web page from using a service that has no tokens, through the browser of somebody who can reach it.
 * These checks read headers that a page cannot forge. Other clients may send what they like, and lose nothing by it. */
#ifndef QD_API_HTTP_BROWSERS_H
#define QD_API_HTTP_BROWSERS_H

#include "api/http/request.h"

/* Refuses a request that a page of another origin has made, unless it only follows a link. */
qd_status qd_check_origin(const qd_request *request, qd_error *err);

/* Refuses a Host that anybody could register and then point at this machine, whereupon their page would be of our own
 * origin (DNS rebinding). `listen` is the HOST:PORT that the operator wrote, whose host passes. */
qd_status qd_check_host(const qd_request *request, const char *listen, qd_error *err);

#endif
