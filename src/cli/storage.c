#include "cli/storage.h"

#include <string.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

qd_status qd_storage_check(const qd_store_location *location, qd_error *err)
{
    if (location->database && !location->blobs)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "--database needs --blobs: other machines could not read the files in this one's data folder");
    if (location->blobs && !location->database)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "--blobs needs --database: the records of a bucket's files belong in PostgreSQL");
    if (!location->database)
        return QD_OK;
    if (!starts_with(location->database, "postgresql://") && !starts_with(location->database, "postgres://"))
        return qd_fail(err, QD_INVALID_REQUEST, "--database must have the form postgresql://USER@HOST/DATABASE");
    if (!starts_with(location->blobs, "s3://"))
        return qd_fail(err, QD_INVALID_REQUEST, "--blobs must have the form s3://BUCKET/PREFIX");
    return QD_OK;
}

qd_status qd_storage_check_shared(const qd_store_location *location, qd_error *err)
{
    if (!location->database && !location->blobs)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "--database and --blobs are missing: give those that the front ends have");
    return qd_storage_check(location, err);
}
