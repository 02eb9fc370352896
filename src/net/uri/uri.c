#include "net/uri/uri.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define UNRESERVED LETTERS DIGITS "-._~"
#define SEGMENT_CHARACTERS UNRESERVED "!$&'()*+,;=:@"

enum {
    HIGHEST_PORT = 65535
};

static const struct {
    const char *name;
    long port; /* The default; 0 if it has no ports. */
} schemes[] = {
    [QD_SCHEME_FILE] = {"file", 0},
    [QD_SCHEME_S3] = {"s3", 0},
    [QD_SCHEME_HTTP] = {"http", 80},
    [QD_SCHEME_HTTPS] = {"https", 443},
};

typedef struct parser {
    const char *next;
    qd_uri *uri; /* Its text is zeroed past `length`. */
    size_t length;
    bool is_full;
} parser;

static qd_status refuse(qd_error *err, const char *reason)
{
    return qd_fail(err, QD_INVALID_REQUEST, "%s", reason);
}

static qd_status refuse_length(qd_error *err)
{
    return qd_fail(err, QD_INVALID_REQUEST, "a URI must have fewer than %d characters", QD_URI_BYTES);
}

static bool is_among(int byte, const char *set)
{
    return byte != '\0' && strchr(set, byte);
}

/* The byte that "%XX" stands for; -1 if the text does not start so. */
static int escaped_byte(const char *text)
{
    if (text[0] != '%' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return -1;
    return (int)strtol((const char[]){text[1], text[2], '\0'}, NULL, 16);
}

/* Undoes one level of escapes in place, and says whether there were any. */
static bool decode(char *text)
{
    const char *from = text;
    while (*from) {
        int byte = escaped_byte(from);
        *text++ = (char)(byte > 0 ? byte : *from);
        from += byte > 0 ? strlen("%XX") : 1;
    }
    *text = '\0';
    return text != from;
}

/* Writing */

static void put(parser *p, int byte)
{
    p->is_full |= p->length == QD_URI_BYTES - 1;
    if (!p->is_full)
        p->uri->text[p->length++] = (char)byte;
}

static void put_text(parser *p, const char *text)
{
    while (*text)
        put(p, *text++);
}

static void put_escaped_unless(parser *p, bool is_plain, unsigned char byte)
{
    char spelling[sizeof "%XX"];
    snprintf(spelling, sizeof spelling, is_plain ? "%c" : "%%%02X", byte);
    put_text(p, spelling);
}

static void cut_to(parser *p, size_t length)
{
    memset(p->uri->text + length, 0, p->length - length);
    p->length = length;
}

/* Up to the path */

static qd_status read_scheme(parser *p, qd_error *err)
{
    for (qd_scheme scheme = 0; scheme < QD_COUNT(schemes); scheme++) {
        size_t length = strlen(schemes[scheme].name);
        if (strncasecmp(p->next, schemes[scheme].name, length) == 0 && strncmp(p->next + length, ":/", 2) == 0) {
            p->uri->scheme = scheme;
            p->next += length + strlen(":");
            put_text(p, schemes[scheme].name);
            put_text(p, "://");
            return QD_OK;
        }
    }
    return refuse(err, "a URI must start with s3://, https://, http:// or file:///");
}

static qd_status read_ipv6_address(parser *p, qd_error *err)
{
    char text[INET6_ADDRSTRLEN];
    struct in6_addr address;
    size_t length = strcspn(++p->next, "]");
    snprintf(text, sizeof text, "%.*s", (int)QD_MIN(length, sizeof text), p->next);
    if (length >= sizeof text || !p->next[length] || inet_pton(AF_INET6, text, &address) != 1)
        return refuse(err, "a host in brackets must be an IPv6 address");
    p->next += length + 1;
    put(p, '[');
    put_text(p, inet_ntop(AF_INET6, &address, text, sizeof text));
    put(p, ']');
    return QD_OK;
}

static qd_status read_host(parser *p, qd_error *err)
{
    if (*p->next == '[' && qd_uri_is_http(p->uri))
        return read_ipv6_address(p, err);
    if (!is_among(*p->next, LETTERS DIGITS))
        return refuse(err, "a host or bucket must follow the two slashes");
    while (is_among(*p->next, LETTERS DIGITS "-._"))
        put(p, tolower((unsigned char)*p->next++));
    return QD_OK;
}

static qd_status read_port(parser *p, qd_error *err)
{
    long usual = schemes[p->uri->scheme].port;
    if (*p->next != ':' || usual == 0)
        return QD_OK;
    size_t digits = strspn(++p->next, DIGITS);
    long port = digits > 0 ? strtol(p->next, NULL, 10) : usual;
    p->next += digits;
    if (port < 1 || port > HIGHEST_PORT)
        return refuse(err, "a port must be from 1 to 65535");
    char text[32];
    snprintf(text, sizeof text, ":%ld", port);
    if (port != usual)
        put_text(p, text);
    return QD_OK;
}

/* file:/PATH, file:///PATH and file://localhost/PATH are all one. */
static qd_status skip_file_authority(parser *p, qd_error *err)
{
    if (strncasecmp(p->next, "//localhost/", strlen("//localhost/")) == 0)
        p->next += strlen("//localhost");
    else if (p->next[1] == '/' && p->next[2] != '/')
        return refuse(err, "a file URI has no host, and so three slashes: file:///PATH");
    return QD_OK;
}

static qd_status read_authority(parser *p, qd_error *err)
{
    if (p->uri->scheme == QD_SCHEME_FILE)
        return skip_file_authority(p, err);
    if (p->next[1] != '/')
        return refuse(err, "two slashes must follow the scheme");
    p->next += strlen("//");
    if (memchr(p->next, '@', strcspn(p->next, "/?")))
        return refuse(err, "a URI must have no user or password");
    QD_TRY(read_host(p, err));
    QD_TRY(read_port(p, err));
    if (*p->next && !is_among(*p->next, "/?"))
        return refuse(err, "a host or bucket has only letters, digits, '-', '.' and '_', and a port only digits");
    return QD_OK;
}

/* The path and the query */

/* A server may tell "%3D" from "=", so in http a delimiter stays as it was written. A file's name or a key is bytes. */
static qd_status read_path_byte(parser *p, qd_error *err)
{
    bool is_http = qd_uri_is_http(p->uri);
    bool is_escaped = *p->next == '%';
    int byte = is_escaped ? escaped_byte(p->next) : (unsigned char)*p->next;
    if (byte < 0)
        return refuse(err, "two hex digits must follow a '%' in a path: for the sign itself, write %25");
    if (iscntrl(byte))
        return refuse(err, "a path must have no control character");
    if (byte == '/' && !is_http)
        return refuse(err, "a slash in the path of a file or an object must not be escaped");
    p->next += is_escaped ? strlen("%XX") : 1;
    put_escaped_unless(p, is_among(byte, is_http && is_escaped ? UNRESERVED : SEGMENT_CHARACTERS), (unsigned char)byte);
    return QD_OK;
}

/* Reads a slash and what follows it, and applies that if it is "." or "..". */
static qd_status read_segment(parser *p, qd_error *err)
{
    size_t start = p->length;
    put(p, *p->next++);
    while (*p->next && !is_among(*p->next, "/?"))
        QD_TRY(read_path_byte(p, err));

    const char *text = p->uri->text;
    bool climbs = strcmp(text + start, "/..") == 0;
    bool stays = strcmp(text + start, "/.") == 0 || (p->uri->scheme == QD_SCHEME_FILE && p->length == start + 1);
    if (!climbs && !stays)
        return QD_OK;
    const char *parent = climbs ? memrchr(text + p->uri->path_at, '/', start - p->uri->path_at) : NULL;
    cut_to(p, parent ? (size_t)(parent - text) : start);
    if (*p->next != '/')
        put(p, '/');
    return QD_OK;
}

/* Some servers decode a path twice, or before they split it, take a backslash for a slash, or drop what follows a
 * semicolon. Any of these might find a ".." where the standard sees none. */
static bool hides_a_parent(const char *path)
{
    char plain[QD_URI_BYTES];
    snprintf(plain, sizeof plain, "%s", path);
    while (decode(plain))
        continue;
    for (const char *dots = strstr(plain, ".."); dots; dots = strstr(dots + 1, ".."))
        if (is_among(dots[-1], "/\\") && (!dots[2] || is_among(dots[2], "/\\;?# %")))
            return true;
    return false;
}

static qd_status read_path(parser *p, qd_error *err)
{
    if (*p->next != '/')
        put(p, '/');
    while (*p->next == '/')
        QD_TRY(read_segment(p, err));
    if (p->uri->scheme != QD_SCHEME_FILE && hides_a_parent(p->uri->text + p->uri->path_at))
        return refuse(err, "a path must have nothing that a server could take for '..'");
    return QD_OK;
}

/* It may be signed, so only what cannot be sent is changed. */
static qd_status read_query(parser *p, qd_error *err)
{
    if (*p->next && !qd_uri_is_http(p->uri))
        return refuse(err, "only http and https take a query: for a '?' in a name, write %3F");
    for (; *p->next; p->next++)
        put_escaped_unless(p, isgraph((unsigned char)*p->next), (unsigned char)*p->next);
    return QD_OK;
}

qd_status qd_uri_parse(const char *text, qd_uri *uri, qd_error *err)
{
    *uri = (qd_uri){0};
    parser p = {.next = text, .uri = uri};
    QD_TRY(read_scheme(&p, err));
    if (strchr(text, '#'))
        return refuse(err, "a URI must have no fragment: for a '#' in a name, write %23");
    uri->host_at = p.length;
    QD_TRY(read_authority(&p, err));
    uri->path_at = p.length;
    QD_TRY(read_path(&p, err));
    uri->query_at = p.length;
    QD_TRY(read_query(&p, err));
    return p.is_full ? refuse_length(err) : QD_OK;
}

/* One URI from another */

/* How much of the base comes before a reference, by section 5.2.2 of RFC 3986. */
static size_t inherited_bytes(const qd_uri *base, const char *reference)
{
    if (reference[strcspn(reference, ":/?#")] == ':')
        return 0;
    if (reference[0] == '/')
        return reference[1] == '/' ? base->host_at - strlen("//") : base->path_at;
    if (reference[0] == '?')
        return base->query_at;
    if (reference[0] == '\0' || reference[0] == '#')
        return strlen(base->text);
    return base->query_at - qd_uri_name_bytes(base);
}

qd_status qd_uri_resolve(const qd_uri *base, const char *reference, qd_uri *uri, qd_error *err)
{
    char text[QD_URI_BYTES];
    int length = snprintf(text, sizeof text, "%.*s%.*s", (int)inherited_bytes(base, reference), base->text,
                          (int)strcspn(reference, "#"), reference);
    return length < QD_URI_BYTES ? qd_uri_parse(text, uri, err) : refuse_length(err);
}

qd_status qd_uri_with_ending(const qd_uri *base, size_t cut_bytes, const char *ending, qd_uri *uri, qd_error *err)
{
    qd_uri draft = {0};
    parser p = {.uri = &draft, .length = base->query_at - cut_bytes};
    memcpy(draft.text, base->text, p.length);
    for (; *ending; ending++)
        put_escaped_unless(&p, is_among(*ending, UNRESERVED "/"), (unsigned char)*ending);
    put_text(&p, base->text + base->query_at);
    return p.is_full ? refuse_length(err) : qd_uri_parse(draft.text, uri, err);
}

/* Its parts */

size_t qd_uri_name_bytes(const qd_uri *uri)
{
    const char *slash = memrchr(uri->text, '/', uri->query_at);
    return uri->query_at - (size_t)(slash + 1 - uri->text);
}

bool qd_uri_path_ends_with(const qd_uri *uri, const char *ending)
{
    size_t length = strlen(ending);
    return length <= uri->query_at - uri->path_at && memcmp(uri->text + uri->query_at - length, ending, length) == 0;
}

qd_status qd_uri_decode_path(const qd_uri *uri, char path[PATH_MAX], qd_error *err)
{
    if (snprintf(path, PATH_MAX, "%.*s", (int)(uri->query_at - uri->path_at), uri->text + uri->path_at) >= PATH_MAX)
        return qd_fail(err, QD_URI_FAILED, "the path is too long");
    decode(path);
    return QD_OK;
}

qd_uri_label qd_uri_label_of(const qd_uri *uri)
{
    qd_uri_label label;
    size_t shown = QD_MIN(uri->query_at, sizeof label.text - sizeof "...");
    snprintf(label.text, sizeof label.text, "%.*s%s", (int)shown, uri->text, shown < uri->query_at ? "..." : "");
    return label;
}
