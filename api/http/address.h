/* The address that the service listens on. */
#ifndef QD_API_HTTP_ADDRESS_H
#define QD_API_HTTP_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

#include "base/error.h"

#define QD_DEFAULT_ADDRESS "127.0.0.1:8080"

typedef union qd_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} qd_address;

/* Reads HOST:PORT, [IPV6]:PORT, or :PORT for every IPv4 interface. A host name is looked up. */
qd_status qd_address_parse(const char *text, qd_address *address, qd_error *err);

bool qd_address_is_loopback(const qd_address *address);

typedef struct qd_address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
} qd_address_text;

qd_address_text qd_address_format(const qd_address *address);

/* Opens a listening socket. A port of 0 becomes the one that the system chose. */
qd_status qd_address_listen(qd_address *address, int *listener, qd_error *err);

/* Where this machine reaches whatever listens on the address: a wildcard becomes loopback. */
qd_address qd_address_from_within(qd_address address);

#endif
