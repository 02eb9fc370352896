/* Checks local files against their ids, and remembers the sound ones, so that a file is not hashed for every use.
 * Safe from any thread. */
#ifndef QD_STORE_INTEGRITY_H
#define QD_STORE_INTEGRITY_H

#include "store/blobs.h"

typedef struct qd_integrity qd_integrity;

qd_status qd_integrity_create(qd_integrity **integrity, qd_error *err);
void qd_integrity_destroy(qd_integrity *integrity);

/* QD_DAMAGED unless the file has the blob's bytes. It is hashed on its first use, after any change that the file system
 * knows of, and when the last time is a day ago. */
qd_status qd_integrity_check(qd_integrity *integrity, const qd_blob *blob, const qd_fetched *file, qd_error *err);

/* Fails with QD_DAMAGED, saying that the blob "is missing" or the like, and what mends it. */
qd_status qd_fail_damaged(const qd_blob *blob, const char *symptom, qd_error *err);

#endif
