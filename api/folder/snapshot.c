#include "api/folder/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/spill.h"
#include "onnx/onnx.h"

enum {
    MOST_READINGS = 3
};

struct qd_stamp {
    char *path;
    struct stat facts;
};

void qd_stamps_deinit(qd_stamps *stamps)
{
    for (size_t i = 0; i < stamps->count; i++)
        qd_free(stamps->items[i].path);
    qd_free(stamps->items);
    *stamps = (qd_stamps){0};
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Tools that copy may keep a file's time of modification, but none can keep its time of change. */
static bool holds(const struct qd_stamp *stamp)
{
    const struct stat *then = &stamp->facts;
    struct stat now;
    return stat(stamp->path, &now) == 0 && now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
           now.st_size == then->st_size && is_same_time(now.st_mtim, then->st_mtim) &&
           is_same_time(now.st_ctim, then->st_ctim);
}

bool qd_stamps_hold(const qd_stamps *stamps)
{
    for (size_t i = 0; i < stamps->count; i++)
        if (!holds(&stamps->items[i]))
            return false;
    return true;
}

/* Opens `path`, which it cuts up, below `root`. It follows no link, in case one has been put on the way since the path
 * was resolved. On -1, errno has the cause. */
static int open_below(const char *root, char *path)
{
    int descriptor = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    while (descriptor >= 0 && path) {
        const char *name = strsep(&path, "/");
        int next = openat(descriptor, name, O_CLOEXEC | O_NOFOLLOW | (path ? O_PATH : O_RDONLY | O_NONBLOCK));
        close(descriptor);
        descriptor = next;
    }
    return descriptor;
}

/* The root is resolved each time, since it too may be a link that is moved from one release to the next. */
static qd_status open_within(const char *root, const char *path, int *descriptor, qd_error *err)
{
    char real_root[PATH_MAX];
    char real_path[PATH_MAX];
    if (!realpath(root, real_root) || !realpath(path, real_path))
        return qd_fail(err, errno == ENOMEM ? QD_OUT_OF_MEMORY : QD_INVALID_MODEL, "cannot open %s: %m", path);
    size_t root_bytes = strcmp(real_root, "/") == 0 ? 0 : strlen(real_root);
    if (strncmp(real_path, real_root, root_bytes) != 0 || real_path[root_bytes] != '/')
        return qd_fail(err, QD_INVALID_MODEL, "%s leads out of the folder of models; put a copy in its place", path);
    *descriptor = open_below(real_root, real_path + root_bytes + 1);
    return *descriptor >= 0 ? QD_OK : qd_fail_errno(err, "cannot open %s", path);
}

typedef struct reading {
    const char *root;
    qd_stamps *stamps;
} reading;

static qd_status stamp_file(qd_stamps *stamps, const char *path, qd_region *file, qd_error *err)
{
    struct qd_stamp stamp;
    if (fstat(file->descriptor, &stamp.facts) != 0 || !S_ISREG(stamp.facts.st_mode))
        return qd_fail(err, QD_INVALID_MODEL, "%s is not a regular file", path);
    file->bytes = (uint64_t)stamp.facts.st_size;
    stamp.path = qd_strdup(path);
    if (stamp.path && qd_list_push(stamps, stamp))
        return QD_OK;
    qd_free(stamp.path);
    return qd_fail_memory(err);
}

static qd_status open_copy(void *context, const char *path, qd_region *copy, qd_error *err)
{
    reading *self = context;
    qd_region file = QD_NO_REGION;
    qd_status status = open_within(self->root, path, &file.descriptor, err);
    if (status == QD_OK)
        status = stamp_file(self->stamps, path, &file, err);
    if (status == QD_OK)
        status = qd_spill_copy(&file, copy, err);
    qd_region_close(&file);
    return status;
}

qd_status qd_snapshot_read(const char *root, const char *path, qd_graph **graph, qd_stamps *stamps, qd_error *err)
{
    const qd_onnx_source source = {.path = path, .open = open_copy, .context = &(reading){root, stamps}};
    for (int i = 0; i < MOST_READINGS; i++) {
        qd_status status = qd_onnx_read(&source, graph, NULL, err);
        if (qd_stamps_hold(stamps))
            return status;
        if (status == QD_OK)
            qd_graph_destroy(*graph);
        qd_stamps_deinit(stamps);
    }
    return qd_fail(err, QD_UNAVAILABLE, "%s is being written: try again once that is done", path);
}
