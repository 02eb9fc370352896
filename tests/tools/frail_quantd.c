/* Linked with quantd's own objects, this makes an executable whose allocations and writes fail as a test says, those of
 * its libraries too. The test keeps a plan for each part of the service in the file that FAULT_SCRIPT names. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

#include "tests/tools/faults.h"
#include "worker/protocol.h"

typedef struct script {
    fault_plan requests; /* For the threads of connections. */
    fault_plan pool;     /* For the service's other threads. */
    fault_plan job;
    _Atomic time_t skipped_s; /* How far the calendar is ahead. */
} script;

static script *shared;

/* glibc gives a constructor the arguments of main. */
__attribute__((constructor)) static void follow_script(int argc, char **argv)
{
    const char *path = getenv("FAULT_SCRIPT");
    int descriptor = path ? open(path, O_RDWR) : -1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (shared == MAP_FAILED) {
        perror("FAULT_SCRIPT");
        exit(EXIT_FAILURE);
    }
    close(descriptor);
    signal(SIGUSR1, SIG_IGN); /* Until the loop runs. */
    faults = argc > 1 && strcmp(argv[1], QD_JOB_COMMAND) == 0 ? &shared->job : &shared->pool;
}

/* Defines a function of the C library, for every library in the process. */
#define REPLACE(type, name, ...)                   \
    type frail_##name(__VA_ARGS__) __asm__(#name); \
    type frail_##name(__VA_ARGS__)

/* Defines what the linker's --wrap calls instead, from our own code only. */
#define WRAP(type, name, ...)                                \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);  \
    type frail_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type frail_##name(__VA_ARGS__)

/* Only a connection's thread receives. */
REPLACE(ssize_t, recv, int socket, void *data, size_t bytes, int flags)
{
    thread_faults = &shared->requests;
    return syscall(SYS_recvfrom, socket, data, bytes, flags, NULL, NULL);
}

/* Time. The service tries again and clears up by timers, which SIGUSR1 brings forward. */

WRAP(int, clock_gettime, clockid_t clock, struct timespec *now)
{
    int result = real_clock_gettime(clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += shared->skipped_s;
    return result;
}

static void hasten(uv_handle_t *handle, void *context)
{
    (void)context;
    uv_timer_t *timer = (uv_timer_t *)handle;
    uint64_t interval_ms = handle->type == UV_TIMER && uv_is_active(handle) ? uv_timer_get_repeat(timer) : 0;
    if (interval_ms == 0)
        return;
    uv_timer_set_repeat(timer, 1);
    uv_timer_again(timer);
    uv_timer_set_repeat(timer, interval_ms);
}

static void on_signal(uv_signal_t *watcher, int number)
{
    (void)number;
    uv_walk(watcher->loop, hasten, NULL);
}

WRAP(int, uv_run, uv_loop_t *loop, uv_run_mode mode)
{
    uv_signal_t watcher;
    uv_signal_init(loop, &watcher);
    uv_signal_start(&watcher, on_signal, SIGUSR1);
    uv_unref((uv_handle_t *)&watcher);
    real_uv_run(loop, mode);
    uv_close((uv_handle_t *)&watcher, NULL);
    return real_uv_run(loop, mode);
}

/* Allocations. They go on to LeakSanitizer or AddressSanitizer, which reports any leak as the process ends. */

void *watched_malloc(size_t bytes) __asm__("__interceptor_malloc");
void *watched_calloc(size_t count, size_t item_bytes) __asm__("__interceptor_calloc");
void *watched_realloc(void *memory, size_t bytes) __asm__("__interceptor_realloc");

REPLACE(void *, malloc, size_t bytes)
{
    return allocation_fails() ? NULL : watched_malloc(bytes);
}

REPLACE(void *, calloc, size_t count, size_t item_bytes)
{
    return allocation_fails() ? NULL : watched_calloc(count, item_bytes);
}

REPLACE(void *, realloc, void *memory, size_t bytes)
{
    return allocation_fails() ? NULL : watched_realloc(memory, bytes);
}

/* The sanitizer calls this as each thread starts, and gives up if it fails. */
REPLACE(int, pthread_getattr_np, pthread_t thread, pthread_attr_t *attributes)
{
    fault_plan *plan = thread_faults;
    thread_faults = &(fault_plan){0};
    int (*real)(pthread_t, pthread_attr_t *) = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int result = real(thread, attributes);
    thread_faults = plan;
    return result;
}

/* Writes */

REPLACE(ssize_t, write, int descriptor, const void *data, size_t bytes)
{
    struct stat facts;
    bool is_file = fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
    return is_file && write_fails() ? -1 : syscall(SYS_write, descriptor, data, bytes);
}

REPLACE(ssize_t, pwrite64, int descriptor, const void *data, size_t bytes, off_t offset)
{
    return write_fails() ? -1 : syscall(SYS_pwrite64, descriptor, data, bytes, offset);
}

REPLACE(int, ftruncate64, int descriptor, off_t bytes)
{
    return write_fails() ? -1 : (int)syscall(SYS_ftruncate, descriptor, bytes);
}

/* No test cuts the power, so none waits for the disk. */
REPLACE(int, fsync, int descriptor)
{
    (void)descriptor;
    return write_fails() ? -1 : 0;
}

REPLACE(int, fdatasync, int descriptor)
{
    return frail_fsync(descriptor);
}

WRAP(int, rename, const char *source, const char *target)
{
    return write_fails() ? -1 : real_rename(source, target);
}

WRAP(int, mkdir, const char *path, mode_t mode)
{
    return write_fails() ? -1 : real_mkdir(path, mode);
}

WRAP(int, open64, const char *path, int flags, ...)
{
    if (!(flags & O_CREAT) && (flags & O_TMPFILE) != O_TMPFILE)
        return real_open64(path, flags);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return write_fails() ? -1 : real_open64(path, flags, mode);
}

/* A stream's own system calls are made inside the C library, out of reach. */
WRAP(FILE *, fopen64, const char *path, const char *mode)
{
    return mode[0] != 'r' && write_fails() ? NULL : real_fopen64(path, mode);
}

WRAP(size_t, fwrite, const void *items, size_t item_bytes, size_t count, FILE *stream)
{
    bool spills = __fpending(stream) + item_bytes * count > __fbufsize(stream);
    return fileno(stream) > STDERR_FILENO && spills && write_fails() ? 0
                                                                     : real_fwrite(items, item_bytes, count, stream);
}

WRAP(int, fflush, FILE *stream)
{
    return fileno(stream) > STDERR_FILENO && write_fails() ? EOF : real_fflush(stream);
}
