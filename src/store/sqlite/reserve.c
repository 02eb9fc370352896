#include "store/sqlite/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"

enum {
    FULL_BYTES = 8 << 20, /* Twice what a checkpoint may have to add to the database. */
    DISK_SHARE = 8,       /* Of a tiny disk it takes no more than one part in this many. */
};

qd_status qd_disk_reserve_open(qd_disk_reserve *reserve, const char *database, qd_error *err)
{
    char path[PATH_MAX];
    *reserve = (qd_disk_reserve){.descriptor = -1};
    QD_TRY(qd_path_format(path, err, "%s-reserve", database));
    reserve->descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    struct stat file;
    struct statvfs disk;
    if (reserve->descriptor < 0 || fstat(reserve->descriptor, &file) != 0 || fstatvfs(reserve->descriptor, &disk) != 0)
        return qd_fail_errno(err, "cannot write %s", path);

    reserve->full_bytes = (int64_t)QD_MIN(disk.f_blocks * disk.f_frsize / DISK_SHARE, (uint64_t)FULL_BYTES);
    /* A copy of the folder may have made the file sparse. */
    reserve->bytes = QD_MIN(file.st_size, file.st_blocks * S_BLKSIZE);
    return QD_OK;
}

void qd_disk_reserve_close(qd_disk_reserve *reserve)
{
    if (reserve->descriptor >= 0)
        close(reserve->descriptor);
    reserve->descriptor = -1;
}

/* A file system that does not tell its size is taken to have room. */
static bool has_room(const qd_disk_reserve *reserve, int64_t bytes)
{
    struct statvfs disk;
    return fstatvfs(reserve->descriptor, &disk) != 0 || disk.f_blocks == 0 ||
           disk.f_bavail * disk.f_frsize >= (uint64_t)bytes;
}

bool qd_disk_reserve_is_needed(const qd_disk_reserve *reserve)
{
    return !has_room(reserve, QD_TRANSACTION_BYTES);
}

void qd_disk_reserve_spend(qd_disk_reserve *reserve)
{
    int64_t rest = QD_MAX(reserve->bytes - QD_TRANSACTION_BYTES, 0);
    if (ftruncate(reserve->descriptor, rest) == 0)
        reserve->bytes = rest;
}

bool qd_disk_reserve_fill(qd_disk_reserve *reserve)
{
    int64_t missing = QD_MAX(reserve->full_bytes - reserve->bytes, 0);
    if (!has_room(reserve, missing + QD_TRANSACTION_BYTES))
        return false;
    if (missing == 0)
        return true;
    int failure = posix_fallocate(reserve->descriptor, 0, reserve->full_bytes);
    if (!failure)
        reserve->bytes = reserve->full_bytes;
    /* Where none can be set aside, the service does without. */
    return failure != ENOSPC && failure != EDQUOT;
}
