#include "worker/process.h"

#include <math.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/json_text.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/units.h"
#include "worker/protocol.h"

enum {
    READ_BYTES = 64 * 1024
};

struct qd_process {
    uv_process_t handle;
    uv_pipe_t pipe;
    uv_timer_t deadline;
    double most_seconds;
    bool is_overdue;
    bool is_unheard;  /* A message was lost for lack of memory. */
    int open_handles; /* The exit and the end of the pipe come in either order. */
    qd_process_listener listener;
    QD_LIST(char) unread; /* The start of a line. */
    qd_error how;
};

/* /proc/self/exe stays this very program when an upgrade replaces its file. A chroot may have no /proc; the path
 * that the process was started by serves then, since the working directory never changes. */
static const char *executable(void)
{
    static const char self[] = "/proc/self/exe";
    return access(self, X_OK) == 0 ? self : (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

static void on_closed(uv_handle_t *handle)
{
    qd_process *process = handle->data;
    if (--process->open_handles > 0)
        return;
    if (process->is_unheard && !process->is_overdue)
        qd_error_set(&process->how, QD_OUT_OF_MEMORY, "the worker had no memory for a message of the job's");
    if (process->listener.on_end)
        process->listener.on_end(process->listener.context, &process->how);
    qd_free(process->unread.items);
    qd_free(process);
}

static void on_process_exit(uv_process_t *handle, int64_t exit_status, int signal_number)
{
    qd_process *process = handle->data;
    if (process->is_overdue)
        qd_error_set(&process->how, QD_TIME_LIMIT, "the job ran for longer than --job-time allows (%s)",
                     qd_format_duration(process->most_seconds).text);
    else if (signal_number)
        qd_error_set(&process->how, QD_WORKER_CRASHED, "the job's process was ended by signal %d (%s)%s", signal_number,
                     strsignal(signal_number), signal_number == SIGKILL ? ", perhaps for lack of memory" : "");
    else
        qd_error_set(&process->how, QD_WORKER_CRASHED, "the job's process exited with status %d and no result",
                     (int)exit_status);
    uv_close((uv_handle_t *)&process->deadline, on_closed);
    uv_close((uv_handle_t *)handle, on_closed);
}

static void on_deadline(uv_timer_t *deadline)
{
    qd_process *process = deadline->data;
    process->is_overdue = true;
    qd_process_kill(process);
}

static void set_deadline(uv_loop_t *loop, qd_process *process, double seconds)
{
    uv_timer_init(loop, &process->deadline);
    process->deadline.data = process;
    process->open_handles++;
    process->most_seconds = seconds;
    uv_update_time(loop); /* The loop's clock has stood still while the process was started. */
    if (seconds > 0)
        uv_timer_start(&process->deadline, on_deadline, (uint64_t)ceil(1000 * seconds), 0);
}

/* An empty buffer makes libuv report an error to on_read. */
static void offer_room(uv_handle_t *pipe, size_t suggested_bytes, uv_buf_t *room)
{
    (void)suggested_bytes;
    qd_process *process = pipe->data;
    bool reserved = qd_list_reserve(&process->unread, READ_BYTES);
    *room = reserved ? uv_buf_init(process->unread.items + process->unread.count, READ_BYTES) : uv_buf_init(NULL, 0);
}

static void deliver_lines(qd_process *process)
{
    char *line = process->unread.items;
    char *end = line + process->unread.count;
    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        json_t *message = NULL;
        qd_error err;
        qd_status status = qd_json_load(line, (size_t)(newline - line), 0, &message, &err);
        process->is_unheard |= status == QD_OUT_OF_MEMORY;
        if (status == QD_OK)
            process->listener.on_message(process->listener.context, message);
        json_decref(message);
    }
    process->unread.count = (size_t)(end - line);
    memmove(process->unread.items, line, process->unread.count);
}

static void on_read(uv_stream_t *pipe, ssize_t bytes, const uv_buf_t *room)
{
    (void)room;
    qd_process *process = pipe->data;
    if (bytes < 0) {
        process->is_unheard |= bytes == UV_ENOBUFS;
        uv_close((uv_handle_t *)pipe, on_closed);
        return;
    }
    process->unread.count += (size_t)bytes;
    deliver_lines(process);
}

static int spawn(uv_loop_t *loop, qd_process *process, const char *folder)
{
    /* The service's standard output is for its one line, so whatever the job prints goes to the log. */
    uv_stdio_container_t streams[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [QD_PIPE_DESCRIPTOR] = {.flags = UV_CREATE_PIPE | UV_WRITABLE_PIPE,
                                .data.stream = (uv_stream_t *)&process->pipe},
    };
    char *arguments[] = {"quantd", QD_JOB_COMMAND, (char *)folder, NULL};
    const uv_process_options_t options = {
        .file = executable(),
        .args = arguments,
        .stdio = streams,
        .stdio_count = QD_COUNT(streams),
        .exit_cb = on_process_exit,
    };
    uv_pipe_init(loop, &process->pipe, 0);
    int code = uv_spawn(loop, &process->handle, &options);
    process->pipe.data = process;
    process->handle.data = process;
    process->open_handles = 2;
    return code;
}

qd_status qd_process_start(uv_loop_t *loop, const char *folder, double most_seconds, qd_process_listener listener,
                           qd_process **process, qd_error *err)
{
    qd_process *started = QD_NEW(qd_process);
    if (!started)
        return qd_fail_memory(err);
    int code = spawn(loop, started, folder);
    if (code != 0) {
        uv_close((uv_handle_t *)&started->pipe, on_closed);
        uv_close((uv_handle_t *)&started->handle, on_closed);
        return qd_fail(err, QD_WORKER_CRASHED, "cannot start the job's process: %s", uv_strerror(code));
    }
    started->listener = listener;
    set_deadline(loop, started, most_seconds);
    if (uv_read_start((uv_stream_t *)&started->pipe, offer_room, on_read) != 0)
        uv_close((uv_handle_t *)&started->pipe, on_closed);
    *process = started;
    return QD_OK;
}

int qd_process_id(const qd_process *process)
{
    return process->handle.pid;
}

void qd_process_kill(qd_process *process)
{
    /* Once it has exited, its id may be another process's. */
    if (!uv_is_closing((uv_handle_t *)&process->handle))
        uv_process_kill(&process->handle, SIGKILL);
}
