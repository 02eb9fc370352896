/* The flags that say where the store is. */
#ifndef QD_CLI_STORAGE_H
#define QD_CLI_STORAGE_H

#include "cli/options.h"
#include "store/store.h"

#define QD_DEFAULT_STORE ((qd_store_location){.folder = "./quantd-data", .cache_bytes = (size_t)10 << 30})

/* clang-format off */
#define QD_SHARED_STORE_OPTIONS(location)                                                                              \
    {"--database", "URL", "with --blobs: the records are in PostgreSQL, at postgresql://USER@HOST/DATABASE",           \
     .text = &(location)->database},                                                                                   \
    {"--blobs", "URL", "with --database: the files are in S3, at s3://BUCKET/PREFIX; reads the AWS_* variables",       \
     .text = &(location)->blobs}
/* clang-format on */

/* Refuses what the table of options lets through. The message quotes no URL, since one may have a password. */
qd_status qd_storage_check(const qd_store_location *location, qd_error *err);

/* Likewise, for a command that has no use for a data folder alone. */
qd_status qd_storage_check_shared(const qd_store_location *location, qd_error *err);

#endif
