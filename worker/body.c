#include "worker/body.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/allowance.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/log.h"
#include "quant/job.h"
#include "quant/judge/verdict.h"
#include "store/path.h"
#include "store/types.h"
#include "worker/protocol.h"

enum {
    NICENESS = 10,              /* Above the service's. */
    PROGRESS_INTERVAL_MS = 250, /* Each message costs the pool a write to the disk. */
};

static qd_status follow_parent(json_int_t parent, qd_error *err)
{
    /* A terminal or a service manager signals every process at once. Stopping is left to the pool, which then knows
     * that it was orderly. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return qd_fail_errno(err, "cannot tie the job to its service");
    return getppid() == parent ? QD_OK : qd_fail(err, QD_UNAVAILABLE, "the service that ordered this job is gone");
}

/* Puts the job behind inference for the cores, and first in line if the system must kill for memory. */
static void give_way(void)
{
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
}

static qd_status send_line(const char *line, qd_error *err)
{
    bool sent = qd_write_all(QD_PIPE_DESCRIPTOR, line, strlen(line)) && qd_write_all(QD_PIPE_DESCRIPTOR, "\n", 1);
    return sent ? QD_OK : qd_fail_errno(err, "cannot reach the service");
}

/* Takes over the message, which may be NULL for lack of memory. */
static qd_status send_message(json_t *message, qd_error *err)
{
    char *line = qd_json_dump(message, JSON_COMPACT);
    json_decref(message);
    qd_status status = line ? send_line(line, err) : qd_fail_memory(err);
    free(line);
    return status;
}

static qd_status send_failure(const qd_error *cause, qd_error *err)
{
    json_t *message =
        json_pack("{s:s, s:o}", "code", qd_status_code(cause->status), "detail", qd_json_text(cause->message));
    qd_status status = send_message(message, err);
    if (status != QD_OUT_OF_MEMORY)
        return status;
    return send_line("{\"code\": \"out_of_memory\", \"detail\": \"the job ran out of memory\"}", err);
}

typedef struct last_progress {
    const char *stage;
    double sent_ms;
} last_progress;

static void send_progress(void *context, const char *stage, double fraction)
{
    last_progress *last = context;
    double now_ms = qd_clock_ms();
    if (strcmp(stage, last->stage) == 0 && now_ms - last->sent_ms < PROGRESS_INTERVAL_MS)
        return;
    *last = (last_progress){stage, now_ms};
    qd_log(QD_LOG_DEBUG, "stage %s, %.0f%% done", stage, 100 * fraction);
    qd_error ignored;
    send_message(json_pack("{s:s, s:f}", "stage", stage, "progress", fraction), &ignored);
}

static qd_status send_result(const char *path, const json_t *report, qd_error *err)
{
    qd_digest digest;
    QD_TRY(qd_digest_file(path, &digest, err));
    /* Gigabytes take long to reach the disk. Here a stop can end that wait, unlike in the porter that stores them. */
    QD_TRY(qd_sync_file(path, err));
    struct stat facts;
    if (stat(path, &facts) != 0)
        return qd_fail_errno(err, "cannot read %s", path);

    char *text = qd_json_dump(report, QD_JSON_FLAGS | JSON_COMPACT);
    json_t *message =
        json_pack("{s:s, s:I, s:s}", "id", digest.hex, "bytes", (json_int_t)facts.st_size, "report", text);
    free(text);
    qd_error shortfall;
    if (qd_report_verdict(report, &shortfall) != QD_OK)
        message = qd_json_with_member(message, "shortfall", qd_json_text(shortfall.message));
    return send_message(message, err);
}

static qd_job_file input_of(const json_t *order, const char *name)
{
    const json_t *input = json_object_get(order, name);
    return (qd_job_file){
        .path = json_string_value(json_object_get(input, "path")),
        .id = json_string_value(json_object_get(input, "id")),
    };
}

static size_t count_of(const json_t *order, const char *key)
{
    return (size_t)json_integer_value(json_object_get(order, key));
}

/* In a container, the kernel might end the whole service for one job's memory. So the allocator refuses it first. */
static qd_status run_within_limits(const qd_job_spec *spec, const json_t *order, json_t **report, qd_error *err)
{
    qd_allowance allowance = {.loop_trips = count_of(order, "loop_trips")};
    const qd_account_terms terms = {count_of(order, "memory"), "--job-memory", .refusal = QD_OUT_OF_MEMORY};
    if (terms.most_bytes > 0)
        QD_TRY(qd_account_create(terms, &allowance.account, err));
    qd_allowance_begin(&allowance);
    qd_status status = qd_allowance_end(&allowance, qd_job_run(spec, report, err), err);
    qd_account_release(allowance.account);
    return status;
}

static qd_status run_job(const char *folder, const json_t *order, qd_error *err)
{
    qd_local_path result;
    QD_TRY(qd_local_path_join(&result, folder, QD_RESULT_FILE, err));
    last_progress last = {.stage = ""};
    qd_job_spec spec = {
        .model = input_of(order, "model"),
        .calibration = input_of(order, "calibration"),
        .validation = input_of(order, "validation"),
        .config = json_object_get(order, "config"),
        .output_path = result.text,
        .device = json_string_value(json_object_get(order, "device")),
        .device_turn = count_of(order, "slot"),
        .progress = send_progress,
        .progress_context = &last,
    };
    QD_TRY(qd_threads_create(count_of(order, "threads"), &spec.threads, err));

    json_t *report = NULL;
    qd_status status = run_within_limits(&spec, order, &report, err);
    qd_threads_destroy(spec.threads);
    if (status == QD_OK)
        status = send_result(result.text, report, err);
    json_decref(report);
    return status;
}

static void log_as_ordered(const json_t *log)
{
    static qd_id job; /* It outlasts the order, for the process's last words. */
    const char *id = json_string_value(json_object_get(log, "job"));
    job = qd_id_from(id ? id : "");
    qd_log_configure((qd_log_options){
        .format = (qd_log_format)json_integer_value(json_object_get(log, "format")),
        .level = (qd_log_level)json_integer_value(json_object_get(log, "level")),
        .job_id = job.text,
    });
}

static qd_status carry_out(const char *folder, const json_t *order, qd_error *err)
{
    log_as_ordered(json_object_get(order, "log"));
    QD_TRY(follow_parent(json_integer_value(json_object_get(order, "parent")), err));
    give_way();
    /* Started through /proc/self/exe, the process would be listed as "exe". */
    prctl(PR_SET_NAME, "quantd");

    qd_error cause;
    return run_job(folder, order, &cause) == QD_OK ? QD_OK : send_failure(&cause, err);
}

static qd_status read_order(const char *folder, json_t **order, qd_error *err)
{
    qd_local_path path;
    QD_TRY(qd_local_path_join(&path, folder, QD_ORDER_FILE, err));
    qd_buffer *file;
    QD_TRY(qd_buffer_map(path.text, &file, err));
    qd_status status = qd_json_load((const char *)file->data, file->bytes, 0, order, err);
    qd_buffer_release(file);
    return status;
}

qd_status qd_worker_run_order(const char *folder, qd_error *err)
{
    /* libcurl's sockets are inherited, and would stay open after the service has closed them. */
    closefrom(QD_PIPE_DESCRIPTOR + 1);
    json_t *order;
    QD_TRY_IN(read_order(folder, &order, err), err, "cannot read the order");
    qd_status status = carry_out(folder, order, err);
    json_decref(order);
    return status;
}
