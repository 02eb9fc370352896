/* The files that file URIs name. Each is first pinned by a descriptor that can neither read nor write; the system then
 * says where that is, and the policy judges the answer. So no link can be swapped in between the check and the use,
 * and no device or pipe is ever opened.
 * What may pass, such as a full disk, is QD_UNAVAILABLE; a refusal is QD_FORBIDDEN; the rest is QD_URI_FAILED. */
#ifndef QD_NET_URI_LOCAL_H
#define QD_NET_URI_LOCAL_H

#include "archive/region.h"
#include "net/uri/policy.h"

/* Opens a regular file for reading. Close the region even on failure. */
qd_status qd_local_open(const qd_uri_policy *policy, const qd_uri *uri, qd_region *file, qd_error *err);

/* Whether qd_local_begin would be allowed. Nothing more is asked, since another machine may be the one to write. */
qd_status qd_local_check(const qd_uri_policy *policy, const qd_uri *uri, qd_error *err);

/* A file that appears under its name whole or not at all. Where the file system can, it has no name until then, so
 * that a process which is killed leaves nothing. */
typedef struct qd_local_draft {
    int folder;
    int descriptor;
    char name[NAME_MAX + 1];
    char temporary[48];
    bool has_temporary; /* Whether that name is in the folder. */
} qd_local_draft;

/* Makes the folders that are missing. Deinit the draft even on failure. */
qd_status qd_local_begin(qd_local_draft *draft, const qd_uri_policy *policy, const qd_uri *uri, qd_error *err);
qd_status qd_local_append(qd_local_draft *draft, const void *data, size_t bytes, qd_error *err);

/* Committing is quick once the file has been synced. It replaces what has the name, also a link, which is not followed.
 */
qd_status qd_local_sync(qd_local_draft *draft, qd_error *err);
qd_status qd_local_commit(qd_local_draft *draft, qd_error *err);
void qd_local_deinit(qd_local_draft *draft);

#endif
