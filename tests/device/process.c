/* The test device itself: it runs the GPU's kernels, compiled for the host. The environment sets its troubles.
 *
 *     QUANTD_TEST_DEVICE_MEMORY=BYTES    all that it has
 *     QUANTD_TEST_DEVICE_SKIPS=WORK      it does nothing for that kind of work, and says nothing
 *     QUANTD_TEST_DEVICE_FAILS=N         it refuses every request from the Nth on, as a GPU does after a fault
 *     QUANTD_TEST_DEVICE_SHORTAGE=N      it refuses the Nth allocation alone
 *     QUANTD_TEST_DEVICE_FILL=BYTE       what new memory holds (default: 255, which is NaN as floats)
 *     QUANTD_TEST_DEVICE_LOG=FILE        it adds a line there for each request: the verb or work, and the bytes or
 * count */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/device/library.h"
#include "tests/device/protocol.h"

typedef struct block {
    char *start;
    size_t bytes;
} block;

static QD_LIST(block) blocks;
static size_t held_bytes;

static size_t setting(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static qd_status allocate(size_t bytes, void **address, qd_error *err)
{
    static size_t allocations;
    bool is_short = ++allocations == setting("QUANTD_TEST_DEVICE_SHORTAGE", 0);
    if (is_short || bytes > setting("QUANTD_TEST_DEVICE_MEMORY", (size_t)8 << 30) - held_bytes)
        return qd_fail(err, QD_OUT_OF_MEMORY, "out of device memory for %zu bytes", bytes);
    if (posix_memalign(address, QD_DEVICE_ALIGNMENT, bytes) != 0 || !qd_list_push(&blocks, (block){*address, bytes}))
        abort();
    memset(*address, (int)setting("QUANTD_TEST_DEVICE_FILL", UINT8_MAX), bytes);
    held_bytes += bytes;
    return QD_OK;
}

/* A range outside all blocks is a fault of the code under test, and ends the process. */
static block *block_of(const char *address, size_t bytes)
{
    for (block *each = blocks.items; each < blocks.items + blocks.count; each++)
        if (address >= each->start && address + bytes <= each->start + each->bytes)
            return each;
    abort();
}

static void release(void *address)
{
    block *found = block_of(address, 1);
    held_bytes -= found->bytes;
    free(address);
    *found = blocks.items[--blocks.count];
}

/* Backwards, since a kernel may not count on the order that a loop would give. */
#define RUN_KERNEL(name)                  \
    case QD_WORK_##name:                  \
        for (size_t i = count; i-- > 0;)  \
            qd_##name##_at(arguments, i); \
        return QD_OK;
#define RUN_CALL(name)   \
    case QD_WORK_##name: \
        return imitate_##name(arguments, err);

static qd_status launch(qd_work work, const void *arguments, size_t count, qd_error *err)
{
    const char *skipped = getenv("QUANTD_TEST_DEVICE_SKIPS");
    if (skipped && strcmp(skipped, qd_work_name(work)) == 0)
        return QD_OK;
    switch (work) {
        QD_EACH_KERNEL(RUN_KERNEL)
        QD_EACH_LIBRARY_CALL(RUN_CALL)
    default:
        return qd_fail(err, QD_UNAVAILABLE, "there is no work number %d", work);
    }
}

static void note(const request *asked)
{
    static const char *const verbs[] = {"allocate", "release", "upload", "download"};
    const char *path = getenv("QUANTD_TEST_DEVICE_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log)
        return;
    bool is_launch = asked->verb == LAUNCH;
    fprintf(log, "%s %zu\n", is_launch ? qd_work_name(asked->work) : verbs[asked->verb],
            is_launch ? asked->count : asked->bytes);
    fclose(log);
}

static bool serve(const request *asked, bool has_failed)
{
    static _Alignas(max_align_t) char arguments[4096]; /* As much as CUDA lets every kernel have. */
    answer answered = {0};
    if (asked->verb == UPLOAD || asked->verb == DOWNLOAD)
        block_of(asked->address, asked->bytes);
    if (asked->verb == UPLOAD && !receive_all(STDIN_FILENO, asked->address, asked->bytes))
        return false;
    if (asked->verb == LAUNCH &&
        (asked->bytes > sizeof arguments || !receive_all(STDIN_FILENO, arguments, asked->bytes)))
        return false;

    if (asked->verb == RELEASE)
        release(asked->address);
    else if (has_failed)
        qd_error_set(&answered.error, QD_UNAVAILABLE, "an illegal memory access was simulated");
    else if (asked->verb == ALLOCATE)
        allocate(asked->bytes, &answered.address, &answered.error);
    else if (asked->verb == LAUNCH)
        launch(asked->work, arguments, asked->count, &answered.error);

    bool sends_bytes = asked->verb == DOWNLOAD && !has_failed;
    return send_all(STDIN_FILENO, &answered, sizeof answered) &&
           (!sends_bytes || send_all(STDIN_FILENO, asked->address, asked->bytes));
}

int main(void)
{
    size_t first_failure = setting("QUANTD_TEST_DEVICE_FAILS", SIZE_MAX);
    request asked;
    for (size_t number = 1; receive_all(STDIN_FILENO, &asked, sizeof asked); number++) {
        note(&asked);
        if (!serve(&asked, number >= first_failure))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
