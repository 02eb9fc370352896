#include "archive/region.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

qd_status qd_region_open(const char *path, const char *label, qd_region *region, qd_error *err)
{
    /* Without O_NONBLOCK, a named pipe would block here instead of being refused. */
    *region = (qd_region){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (region->descriptor < 0)
        return qd_fail_errno(err, "cannot open %s", label);
    struct stat facts;
    if (fstat(region->descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
        return qd_fail(err, QD_INVALID_DATA, "%s is not a regular file", label);
    region->bytes = (uint64_t)facts.st_size;
    return QD_OK;
}

void qd_region_close(qd_region *region)
{
    if (region->descriptor >= 0)
        close(region->descriptor);
    *region = QD_NO_REGION;
}

qd_status qd_region_share(const qd_region *region, uint64_t offset, uint64_t bytes, qd_region *part, qd_error *err)
{
    *part = (qd_region){fcntl(region->descriptor, F_DUPFD_CLOEXEC, 0), region->offset + offset, bytes};
    return part->descriptor >= 0 ? QD_OK : qd_fail_errno(err, "cannot read the archive");
}

qd_status qd_region_read(const qd_region *region, uint64_t offset, void *data, size_t bytes, qd_error *err)
{
    bool is_inside = offset <= region->bytes && bytes <= region->bytes - offset;
    for (size_t done = 0; done < bytes;) {
        off_t at = (off_t)(region->offset + offset + done);
        ssize_t got = is_inside ? pread(region->descriptor, (char *)data + done, bytes - done, at) : 0;
        if (got == 0)
            return qd_fail(err, QD_INVALID_DATA, "the file is truncated or corrupt: a part of it lies past its end");
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return qd_fail_errno(err, "cannot read the file");
    }
    return QD_OK;
}

qd_status qd_region_map(const qd_region *region, qd_mapping *mapping, qd_error *err)
{
    qd_buffer *created = qd_buffer_create(0);
    if (!created)
        return qd_fail_memory(err);
    /* mmap starts at a page, and refuses a length of 0. */
    if (region->bytes > 0) {
        uint64_t lead = region->offset % (uint64_t)sysconf(_SC_PAGESIZE);
        void *pages = mmap(NULL, lead + region->bytes, PROT_READ, MAP_PRIVATE, region->descriptor,
                           (off_t)(region->offset - lead));
        if (pages == MAP_FAILED) {
            qd_status status = qd_fail_errno(err, "cannot map the file");
            qd_buffer_release(created);
            return status;
        }
        created->data = pages;
        created->bytes = lead + region->bytes;
        created->mapped = true;
    }
    *mapping = (qd_mapping){created, created->data + (created->bytes - region->bytes), region->bytes};
    return QD_OK;
}
