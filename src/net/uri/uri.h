/* URIs in a normal form, in which two that name one place are spelled alike, and one that lies under another starts
 * with it. A URI that servers might read in different ways has no normal form.
 * A query may be a credential, so no message quotes one, nor anything of a URI that could not be read. */
#ifndef QD_NET_URI_URI_H
#define QD_NET_URI_URI_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum {
    QD_URI_BYTES = 8192
};

typedef enum qd_scheme {
    QD_SCHEME_FILE,
    QD_SCHEME_S3,
    QD_SCHEME_HTTP,
    QD_SCHEME_HTTPS,
} qd_scheme;

/* SCHEME://HOST[:PORT]/PATH[?QUERY], in ASCII. */
typedef struct qd_uri {
    qd_scheme scheme;
    size_t host_at;
    size_t path_at;  /* There is always a path, which starts with a slash. */
    size_t query_at; /* Where the '?' is, or else the end. */
    char text[QD_URI_BYTES];
} qd_uri;

/* What has no normal form is QD_INVALID_REQUEST, here and in the next two. */
qd_status qd_uri_parse(const char *text, qd_uri *uri, qd_error *err);

/* Where a redirect's Location leads from `base`, which is not `uri`. */
qd_status qd_uri_resolve(const qd_uri *base, const char *reference, qd_uri *uri, qd_error *err);

/* `base`, which is not `uri`, with the last `cut_bytes` of its path replaced by `ending`, in which only a slash has a
 * meaning. The query stays. */
qd_status qd_uri_with_ending(const qd_uri *base, size_t cut_bytes, const char *ending, qd_uri *uri, qd_error *err);

/* The length of what follows the last slash of its path. */
size_t qd_uri_name_bytes(const qd_uri *uri);

bool qd_uri_path_ends_with(const qd_uri *uri, const char *ending);

/* The path with its escapes undone: a file's, or a slash and an object's key. */
qd_status qd_uri_decode_path(const qd_uri *uri, char path[PATH_MAX], qd_error *err);

static inline bool qd_uri_is_http(const qd_uri *uri)
{
    return uri->scheme == QD_SCHEME_HTTP || uri->scheme == QD_SCHEME_HTTPS;
}

typedef struct qd_uri_label {
    char text[200];
} qd_uri_label;

/* For messages: with no query, and cut if it is long. */
qd_uri_label qd_uri_label_of(const qd_uri *uri);

#endif
