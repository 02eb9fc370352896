/* The places that the service may read from, write to and call back: the prefixes of --allow-uri.
 * Zeroed, a policy allows nothing. Once it is complete it is safe from any thread. Each refusal is QD_FORBIDDEN, and
 * names the flag. */
#ifndef QD_NET_URI_POLICY_H
#define QD_NET_URI_POLICY_H

#include "base/arena.h"
#include "base/memory.h"
#include "net/uri/uri.h"

typedef struct qd_uri_policy {
    QD_LIST(const char *) prefixes; /* In normal form. */
    QD_LIST(const char *) roots;    /* The paths of the file prefixes, as their links led when they were added. */
    bool allows_http;               /* Whether any prefix is http or https. */
    qd_arena arena;
} qd_uri_policy;

/* For the tables of options: adds one prefix, or several with white space between them. */
qd_status qd_uri_policy_add(const char *prefixes, void *policy, qd_error *err);
void qd_uri_policy_deinit(qd_uri_policy *policy);

/* Admitting is the other two in turn. Use the URI that it gives, and not the text. */
qd_status qd_uri_policy_admit(const qd_uri_policy *policy, const char *text, qd_uri *uri, qd_error *err);
qd_status qd_uri_policy_parse(const char *text, qd_uri *uri, qd_error *err);
qd_status qd_uri_policy_check(const qd_uri_policy *policy, const qd_uri *uri, qd_error *err);

/* Admits the Location of an answer from `from`. It never leads out of http and https. */
qd_status qd_uri_policy_follow(const qd_uri_policy *policy, const qd_uri *from, const char *location, qd_uri *to,
                               qd_error *err);

/* For where a file URI that has been admitted turns out to lead: an absolute path with no links in it. */
qd_status qd_uri_policy_check_path(const qd_uri_policy *policy, const char *path, qd_error *err);

#endif
