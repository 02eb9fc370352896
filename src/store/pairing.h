/* Keeps a database and a bucket together. Two databases on one bucket would remove each other's files, and a database
 * on the wrong bucket would take all of its own for damaged. So the database has a random id, and the bucket has that
 * as its label, in the object PREFIX/STORE. */
#ifndef QD_STORE_PAIRING_H
#define QD_STORE_PAIRING_H

#include "store/records.h"

/* QD_CONFLICT unless the two belong together, or neither has a partner. It changes nothing. */
qd_status qd_pairing_check(qd_records *records, const char *bucket_url, qd_error *err);

/* Likewise, and pairs two that have no partner. Any number of processes may be at it, and die at any step. */
qd_status qd_pairing_make(qd_records *records, const char *bucket_url, qd_error *err);

#endif
