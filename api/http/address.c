#include "api/http/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static socklen_t length_of(const qd_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && !text[digits] && strtol(text, NULL, 10) <= UINT16_MAX;
}

static qd_status look_up(const char *host, const char *port, qd_address *address, qd_error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int code = getaddrinfo(host, port, &hints, &found);
    if (code != 0)
        return qd_fail(err, QD_INVALID_REQUEST, "cannot find the host '%s': %s", host, gai_strerror(code));

    /* Where a name has both kinds, as localhost does, IPv4 is the one that every client tries. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *entry = found->ai_next; entry && chosen->ai_family != AF_INET; entry = entry->ai_next)
        if (entry->ai_family == AF_INET)
            chosen = entry;
    *address = (qd_address){0};
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return QD_OK;
}

qd_status qd_address_parse(const char *text, qd_address *address, qd_error *err)
{
    const char *colon = strrchr(text, ':');
    if (!colon || !is_port(colon + 1))
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not an address: write HOST:PORT, such as %s", text,
                       QD_DEFAULT_ADDRESS);
    int brackets = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    return look_up(host[0] ? host : "0.0.0.0", colon + 1, address, err);
}

bool qd_address_is_loopback(const qd_address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

qd_address_text qd_address_format(const qd_address *address)
{
    qd_address_text result;
    char host[INET6_ADDRSTRLEN] = "";
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        snprintf(result.text, sizeof result.text, "%s:%u", host, ntohs(address->v4.sin_port));
    } else {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        snprintf(result.text, sizeof result.text, "[%s]:%u", host, ntohs(address->v6.sin6_port));
    }
    return result;
}

static qd_status fail_to_listen(int descriptor, const qd_address *address, qd_error *err)
{
    qd_status status = qd_fail_errno(err, "cannot listen on %s", qd_address_format(address).text);
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

qd_status qd_address_listen(qd_address *address, int *listener, qd_error *err)
{
    /* Without SO_REUSEADDR, a restart would have to wait until the last run's connections have timed out. */
    const int on = 1;
    socklen_t length = length_of(address);
    int descriptor = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(descriptor, &address->any, length) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
        getsockname(descriptor, &address->any, &length) != 0)
        return fail_to_listen(descriptor, address, err);
    *listener = descriptor;
    return QD_OK;
}

qd_address qd_address_from_within(qd_address address)
{
    if (address.any.sa_family == AF_INET && address.v4.sin_addr.s_addr == htonl(INADDR_ANY))
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
        address.v6.sin6_addr = in6addr_loopback;
    return address;
}
