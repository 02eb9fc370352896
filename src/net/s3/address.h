/* From a bucket and a key to what HTTP calls them. */
#ifndef QD_NET_S3_ADDRESS_H
#define QD_NET_S3_ADDRESS_H

#include "net/s3/s3.h"
#include "net/s3/settings.h"

typedef struct qd_s3_address {
    const char *scheme; /* With its "://". */
    const char *host;   /* With its port, if it has one. */
    const char *path;   /* Encoded. */
} qd_s3_address;

/* An empty key gives the address of the bucket. */
qd_status qd_s3_address_find(const qd_s3_settings *settings, const char *bucket, const char *key, qd_arena *arena,
                             qd_s3_address *address, qd_error *err);

/* Percent-encodes all but the unreserved characters and those in `spared`, in the one way that signatures allow.
 * Gives "" if the arena fails. */
const char *qd_s3_encode(qd_arena *arena, const char *text, const char *spared);

/* Undoes, in place, the encoding of a key in a listing. There a plus stands for a space. */
void qd_s3_decode(char *text);

#endif
