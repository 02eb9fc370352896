#include "net/uri/local.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static qd_status fail_with_errno(qd_error *err, const char *action)
{
    bool may_pass =
        errno == ENOSPC || errno == EDQUOT || errno == EIO || errno == ESTALE || errno == EMFILE || errno == ENOMEM;
    qd_error_set_errno(err, "cannot %s", action);
    err->status = may_pass ? QD_UNAVAILABLE : QD_URI_FAILED;
    return qd_error_failure(err);
}

typedef struct alias {
    char path[32];
} alias;

/* A path that leads to the very file of a descriptor. */
static alias alias_of(int descriptor)
{
    alias result;
    snprintf(result.path, sizeof result.path, "/proc/self/fd/%d", descriptor);
    return result;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

/* Judges the place of a descriptor, with `rest` after it: nothing, or a path that starts with a slash. */
static qd_status check_place(const qd_uri_policy *policy, int descriptor, const char *rest, qd_error *err)
{
    char real[PATH_MAX] = {0};
    if (readlink(alias_of(descriptor).path, real, sizeof real - 1) < 0)
        return fail_with_errno(err, "ask /proc where it leads");
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof whole, "%s%s", rest[0] && strcmp(real, "/") == 0 ? "" : real, rest);
    return qd_uri_policy_check_path(policy, whole, err);
}

/* The longest part of a path that leads somewhere, and what follows that. */
typedef struct foothold {
    int descriptor;
    const char *rest;
} foothold;

/* Pins and judges the path or, with `skips_last`, its folder. Judging what is missing too keeps a caller from learning
 * which files there are beyond a link. Close the descriptor even on failure. */
static qd_status gain_foothold(const qd_uri_policy *policy, const char *path, bool skips_last, foothold *hold,
                               qd_error *err)
{
    hold->rest = skips_last ? strrchr(path, '/') : path + strlen(path);
    for (;;) {
        char part[PATH_MAX];
        snprintf(part, sizeof part, "%.*s", hold->rest == path ? 1 : (int)(hold->rest - path), path);
        hold->descriptor = open(part, O_PATH | O_CLOEXEC);
        if (hold->descriptor >= 0)
            return check_place(policy, hold->descriptor, hold->rest, err);
        if (hold->rest == path || (errno != ENOENT && errno != ENOTDIR && errno != EACCES))
            return fail_with_errno(err, "find it");
        hold->rest = memrchr(path, '/', (size_t)(hold->rest - path));
    }
}

/* Reading */

static qd_status open_pinned(const foothold *hold, qd_region *file, qd_error *err)
{
    struct stat facts;
    if (hold->rest[0])
        return qd_fail(err, QD_URI_FAILED, "the service sees no such file");
    if (fstat(hold->descriptor, &facts) != 0)
        return fail_with_errno(err, "open it");
    if (!S_ISREG(facts.st_mode))
        return qd_fail(err, QD_URI_FAILED, "it is not a regular file");
    file->descriptor = open(alias_of(hold->descriptor).path, O_RDONLY | O_CLOEXEC);
    file->bytes = (uint64_t)facts.st_size;
    return file->descriptor >= 0 ? QD_OK : fail_with_errno(err, "open it");
}

qd_status qd_local_open(const qd_uri_policy *policy, const qd_uri *uri, qd_region *file, qd_error *err)
{
    *file = QD_NO_REGION;
    char path[PATH_MAX];
    QD_TRY(qd_uri_decode_path(uri, path, err));
    foothold hold;
    qd_status status = gain_foothold(policy, path, false, &hold, err);
    if (status == QD_OK)
        status = open_pinned(&hold, file, err);
    close_if_open(hold.descriptor);
    return status;
}

/* Writing */

qd_status qd_local_check(const qd_uri_policy *policy, const qd_uri *uri, qd_error *err)
{
    char path[PATH_MAX];
    QD_TRY(qd_uri_decode_path(uri, path, err));
    foothold hold;
    qd_status status = gain_foothold(policy, path, true, &hold, err);
    close_if_open(hold.descriptor);
    return status;
}

/* Takes the first name off `*rest`. */
static qd_status take_name(qd_local_draft *draft, const char **rest, qd_error *err)
{
    size_t length = strcspn(++*rest, "/");
    if (length > NAME_MAX)
        return qd_fail(err, QD_URI_FAILED, "a name in its path is too long");
    snprintf(draft->name, sizeof draft->name, "%.*s", (int)length, *rest);
    *rest += length;
    return QD_OK;
}

static qd_status enter(qd_local_draft *draft, const char *name, qd_error *err)
{
    int inner = openat(draft->folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return fail_with_errno(err, "open its folder");
    close(draft->folder);
    draft->folder = inner;
    return QD_OK;
}

/* From the foothold on no link is followed, so the file ends up at the place that was judged. */
static qd_status descend(qd_local_draft *draft, const char *rest, qd_error *err)
{
    QD_TRY(enter(draft, ".", err));
    QD_TRY(take_name(draft, &rest, err));
    while (*rest) {
        if ((mkdirat(draft->folder, draft->name, 0777) != 0 && errno != EEXIST) || fsync(draft->folder) != 0)
            return fail_with_errno(err, "make its folder");
        QD_TRY(enter(draft, draft->name, err));
        QD_TRY(take_name(draft, &rest, err));
    }
    return QD_OK;
}

/* The name is drawn by chance, since machines that share the folder have process ids in common. */
static qd_status create(qd_local_draft *draft, qd_error *err)
{
    uint64_t chance;
    if (getentropy(&chance, sizeof chance) != 0)
        return fail_with_errno(err, "draw random numbers");
    snprintf(draft->temporary, sizeof draft->temporary, ".quantd-%016" PRIx64 ".tmp", chance);
    draft->descriptor = openat(draft->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (draft->descriptor >= 0)
        return QD_OK;
    draft->descriptor = openat(draft->folder, draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    draft->has_temporary = draft->descriptor >= 0;
    return draft->has_temporary ? QD_OK : fail_with_errno(err, "create it");
}

qd_status qd_local_begin(qd_local_draft *draft, const qd_uri_policy *policy, const qd_uri *uri, qd_error *err)
{
    *draft = (qd_local_draft){.folder = -1, .descriptor = -1};
    char path[PATH_MAX];
    QD_TRY(qd_uri_decode_path(uri, path, err));
    foothold hold;
    qd_status status = gain_foothold(policy, path, true, &hold, err);
    draft->folder = hold.descriptor;
    QD_TRY(status);
    QD_TRY(descend(draft, hold.rest, err));
    return create(draft, err);
}

qd_status qd_local_append(qd_local_draft *draft, const void *data, size_t bytes, qd_error *err)
{
    return qd_write_all(draft->descriptor, data, bytes) ? QD_OK : fail_with_errno(err, "write it");
}

qd_status qd_local_sync(qd_local_draft *draft, qd_error *err)
{
    return fsync(draft->descriptor) == 0 ? QD_OK : fail_with_errno(err, "write it");
}

qd_status qd_local_commit(qd_local_draft *draft, qd_error *err)
{
    if (!draft->has_temporary &&
        linkat(AT_FDCWD, alias_of(draft->descriptor).path, draft->folder, draft->temporary, AT_SYMLINK_FOLLOW) != 0)
        return fail_with_errno(err, "name it");
    draft->has_temporary = renameat(draft->folder, draft->temporary, draft->folder, draft->name) != 0;
    return draft->has_temporary || fsync(draft->folder) != 0 ? fail_with_errno(err, "put it in place") : QD_OK;
}

void qd_local_deinit(qd_local_draft *draft)
{
    if (draft->has_temporary)
        unlinkat(draft->folder, draft->temporary, 0);
    close_if_open(draft->descriptor);
    close_if_open(draft->folder);
}
