#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

qd_status qd_path_format(char path[PATH_MAX], qd_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length >= PATH_MAX)
        return qd_fail(err, QD_IO_ERROR, "the path %.80s... is too long", path);
    return length > 0 ? QD_OK : qd_fail(err, QD_IO_ERROR, "a path is empty");
}

bool qd_is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A name for an open descriptor is a stream even if that leads to a regular file, which a shell may be holding. */
bool qd_is_stream(const char *path)
{
    if (starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/fd/"))
        return true;
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

/* Unlike mkstemp, this gives the file the permissions that the umask asks for. */
static FILE *open_temporary(qd_new_file *file)
{
    static atomic_uint serial;
    const char *slash = strrchr(file->path, '/');
    int folder_bytes = slash ? (int)(slash - file->path) + 1 : 0;
    for (;;) {
        if (snprintf(file->temporary, PATH_MAX, "%.*s.quantd-%d-%u.tmp", folder_bytes, file->path, (int)getpid(),
                     atomic_fetch_add(&serial, 1)) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        FILE *stream = fopen(file->temporary, "wxe");
        if (stream || errno != EEXIST)
            return stream;
    }
}

qd_status qd_file_begin(qd_new_file *file, const char *path, qd_error *err)
{
    *file = (qd_new_file){0};
    bool direct = qd_is_stream(path);
    /* A link is kept, and what it leads to is replaced. */
    if (direct || !realpath(path, file->path))
        QD_TRY(qd_path_format(file->path, err, "%s", path));
    if (qd_is_folder(path))
        return qd_fail(err, QD_IO_ERROR, "cannot write %s: it is a folder", path);

    file->stream = direct ? fopen(path, "ae") : open_temporary(file);
    return file->stream ? QD_OK : qd_fail_errno(err, "cannot write %s", path);
}

void qd_file_append(qd_new_file *file, const void *data, size_t bytes)
{
    if (!file->failure && bytes > 0 && fwrite(data, 1, bytes, file->stream) != bytes)
        file->failure = errno ? errno : EIO;
}

qd_status qd_file_flush(qd_new_file *file, qd_error *err)
{
    errno = file->failure;
    if (file->failure || (file->stream && fflush(file->stream) != 0))
        return qd_fail_errno(err, "cannot write %s", file->path);
    return QD_OK;
}

/* On false, errno has the cause. */
static bool close_stream(qd_new_file *file, bool sync)
{
    if (!file->failure && (fflush(file->stream) != 0 || (sync && fsync(fileno(file->stream)) != 0)))
        file->failure = errno;
    if (fclose(file->stream) != 0 && !file->failure)
        file->failure = errno;
    file->stream = NULL;
    errno = file->failure;
    return !file->failure;
}

qd_status qd_file_commit(qd_new_file *file, qd_durability durability, qd_error *err)
{
    bool replaces = file->temporary[0];
    bool sync = replaces && durability == QD_SYNC;
    if (close_stream(file, sync) && (!replaces || rename(file->temporary, file->path) == 0))
        return sync ? qd_sync_parent(file->path, err) : QD_OK;

    qd_status status = qd_fail_errno(err, "cannot write %s", file->path);
    if (replaces)
        unlink(file->temporary);
    return status;
}

void qd_file_abandon(qd_new_file *file)
{
    if (!file->stream)
        return;
    close_stream(file, false);
    if (file->temporary[0])
        unlink(file->temporary);
}

qd_status qd_file_write(const char *path, const void *data, size_t bytes, qd_durability durability, qd_error *err)
{
    qd_new_file file;
    QD_TRY(qd_file_begin(&file, path, err));
    qd_file_append(&file, data, bytes);
    return qd_file_commit(&file, durability, err);
}

qd_status qd_file_check_writable(const char *path, qd_error *err)
{
    /* Opening and closing a named pipe would tell its reader that the data has ended. */
    if (qd_is_stream(path))
        return access(path, W_OK) == 0 ? QD_OK : qd_fail_errno(err, "cannot write %s", path);
    qd_new_file file;
    QD_TRY(qd_file_begin(&file, path, err));
    qd_file_abandon(&file);
    return QD_OK;
}

bool qd_file_same(const char *path, const char *other)
{
    struct stat first;
    struct stat second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool qd_write_all(int descriptor, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(descriptor, (const char *)data + done, bytes - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static qd_status make_folder(const char *path, qd_error *err)
{
    if (qd_is_folder(path) || mkdir(path, 0777) == 0 || (errno == EEXIST && qd_is_folder(path)))
        return QD_OK;
    return qd_fail_errno(err, "cannot make the folder %s", path);
}

qd_status qd_make_folders(const char *path, qd_error *err)
{
    char partial[PATH_MAX];
    QD_TRY(qd_path_format(partial, err, "%s", path));
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        QD_TRY(make_folder(partial, err));
        *slash = '/';
    }
    return make_folder(partial, err);
}

qd_status qd_sync_file(const char *path, qd_error *err)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return qd_fail_errno(err, "cannot open %s", path);
    qd_status status = fsync(descriptor) == 0 ? QD_OK : qd_fail_errno(err, "cannot sync %s", path);
    close(descriptor);
    return status;
}

qd_status qd_sync_parent(const char *path, qd_error *err)
{
    char copy[PATH_MAX];
    QD_TRY(qd_path_format(copy, err, "%s", path));
    const char *folder = dirname(copy);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return qd_fail_errno(err, "cannot open the folder %s", folder);
    qd_status status = fsync(descriptor) == 0 ? QD_OK : qd_fail_errno(err, "cannot sync the folder %s", folder);
    close(descriptor);
    return status;
}
