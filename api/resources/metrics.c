/* /metrics, for Prometheus. No label takes its value from a client, so the number of series is bounded. */
#include <sys/statvfs.h>

#include "api/http/reply.h"
#include "api/metrics/process.h"
#include "api/metrics/traffic.h"
#include "api/resources/handlers.h"
#include "base/log.h"
#include "kernels/isa.h"

static void expose_build(qd_exposition *out)
{
    qd_expose_family(out, "quantd_build_info", "gauge", "Always 1. The labels say what is running.");
    qd_expose_sample(out, qd_labels_format("version=\"%s\",isa=\"%s\"", QD_VERSION, qd_isa_name()), 1);
}

static void expose_connections(qd_exposition *out, struct MHD_Connection *own)
{
    struct MHD_Daemon *daemon = MHD_get_connection_info(own, MHD_CONNECTION_INFO_DAEMON)->daemon;
    qd_expose_gauge(out, "quantd_http_connections", "Open connections.",
                    MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections);
}

/* The other metrics are needed most when the store is in trouble, so that does not fail the request. */
static void expose_jobs(qd_exposition *out, qd_records *records)
{
    int64_t counts[QD_JOB_STATE_COUNT];
    qd_error err;
    bool is_up = records->jobs->count(records, counts, &err) == QD_OK;
    qd_expose_gauge(out, "quantd_records_up", "Whether the record store answered.", is_up);
    if (!is_up) {
        qd_log(QD_LOG_ERROR, "cannot count the jobs: %s", err.message);
        return;
    }
    qd_expose_gauge(out, "quantd_queue_depth", "Jobs that wait for a worker.", (double)counts[QD_JOB_QUEUED]);
    qd_expose_family(out, "quantd_jobs", "gauge", "Stored jobs, by state.");
    for (int state = 0; state < QD_JOB_STATE_COUNT; state++)
        qd_expose_sample(out, qd_labels_format("state=\"%s\"", qd_job_state_name(state)), (double)counts[state]);
}

static void expose_job_times(qd_exposition *out, const qd_job_times *times)
{
    qd_expose_family(out, "quantd_job_wait_seconds", "histogram", "From a job's submission to its first attempt.");
    qd_expose_histogram(out, QD_NO_LABELS, &times->queued);
    qd_expose_family(out, "quantd_job_duration_seconds", "histogram", "From an attempt's start to its end.");
    qd_expose_histogram(out, (qd_labels){"outcome=\"succeeded\""}, &times->succeeded);
    qd_expose_histogram(out, (qd_labels){"outcome=\"failed\""}, &times->failed);
    qd_expose_histogram(out, (qd_labels){"outcome=\"unfinished\""}, &times->unfinished);
}

static void expose_models(qd_exposition *out, qd_model_cache *models)
{
    qd_model_usage usage = qd_model_cache_usage(models);
    qd_expose_gauge(out, "quantd_loaded_models", "Models that are loaded for inference.", (double)usage.models);
    qd_expose_gauge(out, "quantd_model_memory_bytes", "Memory of loaded models, their runs and their answers.",
                    (double)usage.bytes);
    qd_expose_gauge(out, "quantd_model_memory_limit_bytes", "The value of --model-memory.", (double)usage.most_bytes);
    qd_expose_gauge(out, "quantd_inference_requests_in_progress", "Requests that are computing, or waiting to.",
                    (double)usage.load.requests);
    qd_expose_family(out, "quantd_inference_batch_size", "histogram", "The requests that are merged into each run.");
    qd_expose_histogram(out, QD_NO_LABELS, usage.load.batch_sizes);
}

static void expose_disk(qd_exposition *out, const qd_store *store)
{
    struct statvfs disk;
    if (statvfs(store->scratch.text, &disk) == 0)
        qd_expose_gauge(out, "quantd_disk_free_bytes", "Free space in the data folder.",
                        (double)disk.f_bavail * (double)disk.f_frsize);
}

qd_status qd_metrics_get(qd_request *request, qd_error *err)
{
    const qd_service *service = request->service;
    qd_exposition out = {0};
    expose_build(&out);
    qd_expose_traffic(&out, service->traffic);
    expose_connections(&out, request->connection);
    expose_jobs(&out, service->store->records);
    expose_job_times(&out, qd_pool_times(service->pool));
    if (service->models)
        expose_models(&out, service->models);
    expose_disk(&out, service->store);
    qd_expose_process(&out);
    return qd_reply_bytes(request, MHD_HTTP_OK, QD_EXPOSITION_TYPE, &out.text, err);
}
