#include "api/metrics/trace.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>

#include "api/metrics/traffic.h"
#include "base/clock.h"
#include "base/log.h"

enum {
    STATUS_UNANSWERED = 499 /* By nginx's convention. */
};

static uint64_t id_prefix;

static void choose_id_prefix(void)
{
    if (getrandom(&id_prefix, sizeof id_prefix, GRND_NONBLOCK) != sizeof id_prefix)
        id_prefix = (uint64_t)qd_timestamp_now();
}

/* Chance tells the processes apart, and a count their requests, so that an id costs no system call. */
static void make_id(qd_trace *trace)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t serial;
    pthread_once(&once, choose_id_prefix);
    snprintf(trace->id, sizeof trace->id, "%016" PRIx64 "-%" PRIu64, id_prefix, ++serial);
}

static bool take_id(qd_trace *trace, const char *offered)
{
    if (!offered || !offered[0] || strlen(offered) >= sizeof trace->id)
        return false;
    for (const char *at = offered; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.:/+=", *at))
            return false;
    snprintf(trace->id, sizeof trace->id, "%s", offered);
    return true;
}

void qd_trace_begin(qd_trace *trace, const qd_request *request)
{
    *trace = (qd_trace){.begun_ms = qd_clock_ms()};
    snprintf(trace->method, sizeof trace->method, "%s", request->method);
    /* A client that escapes its '?' by mistake has its query in the path. */
    snprintf(trace->path, sizeof trace->path, "%.*s", (int)strcspn(request->path, "?"), request->path);
    if (!take_id(trace, qd_request_header(request, QD_REQUEST_ID_HEADER)))
        make_id(trace);
    qd_log_set_request(trace->id);
    qd_traffic_enter(request->service->traffic);
}

void qd_trace_sign(const qd_trace *trace, qd_request *request)
{
    MHD_add_response_header(request->response, QD_REQUEST_ID_HEADER, trace->id);
}

static qd_log_level level_of(const qd_route *route, unsigned http_status)
{
    if (route && (route->is_probe || (route->is_frequent && http_status < MHD_HTTP_BAD_REQUEST)))
        return QD_LOG_DEBUG;
    return http_status < MHD_HTTP_INTERNAL_SERVER_ERROR ? QD_LOG_INFO : QD_LOG_WARNING;
}

void qd_trace_end(const qd_trace *trace, const qd_request *request, const qd_route *route, qd_status failure)
{
    unsigned http_status = request->http_status ? request->http_status : STATUS_UNANSWERED;
    double elapsed_ms = qd_clock_ms() - trace->begun_ms;
    qd_traffic_leave(request->service->traffic, route, http_status, elapsed_ms / 1000);

    /* A path that is no route's could be anything, such as a URL with a password; and an error's detail may quote the
     * query. So neither is logged. */
    const qd_log_field fields[] = {
        {"method", .text = trace->method},
        {"route", .text = route ? route->pattern : QD_UNMATCHED_ROUTE},
        {"path", .text = route ? trace->path : NULL},
        {"status", .number = &(double){http_status}},
        {"code", .text = failure == QD_OK ? NULL : qd_status_code(failure)},
        {"request_bytes", .number = &(double){(double)trace->received_bytes}},
        {"response_bytes", .number = &(double){(double)request->response_bytes}},
        {"duration_ms", .number = &(double){round(elapsed_ms * 1000) / 1000}},
        {0},
    };
    qd_log_fields(level_of(route, http_status), "request", fields);
    qd_log_set_request(NULL);
}
