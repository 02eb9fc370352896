/* How an object is cut into parts. */
#ifndef QD_NET_S3_UPLOAD_H
#define QD_NET_S3_UPLOAD_H

#include <stdint.h>

/* The size of all parts but the last: the one that qd_s3_terms wishes, or more if 10,000 of those would not do. */
uint64_t qd_s3_part_bytes(uint64_t object_bytes, uint64_t wished_bytes);

#endif
