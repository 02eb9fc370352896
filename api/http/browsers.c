#include "api/http/browsers.h"

#include <string.h>

static bool has_header(const qd_request *request, const char *name, const char *expected)
{
    const char *value = qd_request_header(request, name);
    return value && strcasecmp(value, expected) == 0;
}

/* The page that led here can neither read the answer nor change anything by it. */
static bool follows_link(const qd_request *request)
{
    return strcmp(request->method, "GET") == 0 && has_header(request, "Sec-Fetch-Mode", "navigate") &&
           has_header(request, "Sec-Fetch-Dest", "document");
}

/* The scheme is not compared, since a proxy may have taken off TLS. */
static bool is_own_origin(const qd_request *request, const char *origin)
{
    const char *separator = strstr(origin, "://");
    if (!separator)
        return false;
    const char *host = separator + strlen("://");
    return has_header(request, MHD_HTTP_HEADER_HOST, host) || has_header(request, "X-Forwarded-Host", host);
}

/* The browser's own verdict holds even behind a proxy that rewrites Host. It gives none over plain HTTP to another
 * machine, but there it still names the origin of whatever could change or read something. */
static bool is_from_elsewhere(const qd_request *request)
{
    const char *site = qd_request_header(request, "Sec-Fetch-Site");
    if (site)
        return strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0 && !follows_link(request);
    const char *origin = qd_request_header(request, MHD_HTTP_HEADER_ORIGIN);
    return origin && !is_own_origin(request, origin);
}

qd_status qd_check_origin(const qd_request *request, qd_error *err)
{
    if (!is_from_elsewhere(request))
        return QD_OK;
    return qd_fail(err, QD_FORBIDDEN,
                   "a page of another origin may not use a service that has no tokens: serve both from one origin, or "
                   "call it from outside the browser");
}

static bool ends_with(const char *name, size_t bytes, const char *suffix)
{
    size_t suffix_bytes = strlen(suffix);
    return bytes >= suffix_bytes && strncasecmp(name + bytes - suffix_bytes, suffix, suffix_bytes) == 0;
}

/* Nobody can register an address, a name without a dot, or one under a reserved domain (host.docker.internal). */
static bool is_local_name(const char *name, size_t bytes)
{
    bool is_address = name[0] == '[' || strspn(name, "0123456789.") == bytes;
    return is_address || !memchr(name, '.', bytes) || ends_with(name, bytes, ".localhost") ||
           ends_with(name, bytes, ".internal");
}

qd_status qd_check_host(const qd_request *request, const char *listen, qd_error *err)
{
    const char *host = qd_request_header(request, MHD_HTTP_HEADER_HOST);
    if (!host)
        return QD_OK;
    /* Any port passes, since it may be a forwarded one. */
    size_t bytes = strcspn(host, ":");
    if (is_local_name(host, bytes) || (strncasecmp(listen, host, bytes) == 0 && listen[bytes] == ':'))
        return QD_OK;
    return qd_fail(err, QD_FORBIDDEN,
                   "this service has no tokens, so it answers only to localhost and the like, not to the Host "
                   "'%.100s': behind a proxy, start it with --token-file or --no-auth",
                   host);
}
