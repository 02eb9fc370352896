#include "base/buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/poison.h"

enum {
    /* A read may map this much round the page that it needs. */
    HUGE_PAGE_BYTES = 2 << 20
};

_Static_assert(sizeof(qd_buffer) <= QD_ALIGNMENT, "heap bytes start one alignment unit after their header");

qd_buffer *qd_buffer_create(size_t bytes)
{
    size_t total;
    qd_buffer *buffer = qd_checked_add(bytes, (size_t)QD_ALIGNMENT, &total) ? qd_alloc(total, 1) : NULL;
    if (buffer)
        *buffer = (qd_buffer){.data = (uint8_t *)buffer + QD_ALIGNMENT, .bytes = bytes, .references = 1};
    return buffer;
}

/* What a mapping has past its end, in its last page. */
static size_t slack_bytes(const qd_buffer *buffer)
{
    return qd_round_up(buffer->bytes, (size_t)sysconf(_SC_PAGESIZE)) - buffer->bytes;
}

static qd_status map_descriptor(int descriptor, const char *path, qd_buffer *buffer, qd_error *err)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return qd_fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(facts.st_mode))
        return qd_fail(err, QD_IO_ERROR, "cannot read %s: it is not a regular file", path);
    if (facts.st_size == 0)
        return QD_OK; /* mmap refuses a length of 0, and the empty heap buffer serves. */

    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return qd_fail_errno(err, "cannot map %s", path);
    buffer->data = data;
    buffer->bytes = (size_t)facts.st_size;
    buffer->mapped = true;
    QD_POISON(buffer->data + buffer->bytes, slack_bytes(buffer));
    return QD_OK;
}

qd_status qd_buffer_map_descriptor(int descriptor, const char *label, qd_buffer **buffer, qd_error *err)
{
    qd_buffer *created = qd_buffer_create(0);
    qd_status status = created ? map_descriptor(descriptor, label, created, err) : qd_fail_memory(err);
    if (status == QD_OK)
        *buffer = created;
    else
        qd_buffer_release(created);
    return status;
}

qd_status qd_buffer_map(const char *path, qd_buffer **buffer, qd_error *err)
{
    /* Without O_NONBLOCK, a named pipe would block here instead of being refused. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return qd_fail_errno(err, "cannot open %s", path);
    qd_status status = qd_buffer_map_descriptor(descriptor, path, buffer, err);
    close(descriptor);
    return status;
}

qd_buffer *qd_buffer_map_zeros(size_t bytes)
{
    qd_buffer *buffer = qd_buffer_create(0);
    void *zeros = buffer ? mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (zeros == MAP_FAILED) {
        qd_buffer_release(buffer);
        return NULL;
    }
    buffer->data = zeros;
    buffer->bytes = bytes;
    buffer->mapped = true;
    return buffer;
}

void qd_buffer_evict(const qd_buffer *buffer, const void *start, size_t bytes)
{
    if (!buffer || !buffer->mapped)
        return;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t offset = (size_t)((const uint8_t *)start - buffer->data);
    size_t first = (offset - QD_MIN(offset, HUGE_PAGE_BYTES)) / page * page;
    size_t end = QD_MIN(offset + bytes + HUGE_PAGE_BYTES, buffer->bytes);
    madvise(buffer->data + first, end - first, MADV_DONTNEED);
}

qd_buffer *qd_buffer_retain(qd_buffer *buffer)
{
    if (buffer)
        atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

void qd_buffer_release(qd_buffer *buffer)
{
    if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) > 1)
        return;
    if (buffer->mapped) {
        QD_UNPOISON(buffer->data + buffer->bytes, slack_bytes(buffer));
        munmap(buffer->data, buffer->bytes);
    }
    qd_free(buffer);
}
