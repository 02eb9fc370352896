#include "api/metrics/traffic.h"

#include <assert.h>

#include "base/memory.h"

enum {
    FIRST_STATUS = 100,
    STATUS_COUNT = 500,
};

static const qd_bounds latencies = {{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60}};

typedef struct tally {
    const qd_route *route;
    _Atomic uint64_t answers[STATUS_COUNT];
    qd_histogram seconds;
} tally;

struct qd_traffic {
    qd_timestamp started_at;
    atomic_size_t in_progress;
    size_t count;
    tally tallies[]; /* One for each route, and last one for no route. */
};

qd_status qd_traffic_create(qd_traffic **traffic, qd_error *err)
{
    size_t route_count;
    const qd_route *routes = qd_routes(&route_count);
    qd_traffic *created = qd_alloc_zeroed(1, sizeof(qd_traffic) + (route_count + 1) * sizeof(tally));
    if (!created)
        return qd_fail_memory(err);
    created->started_at = qd_timestamp_now();
    created->count = route_count + 1;
    for (size_t i = 0; i < created->count; i++) {
        created->tallies[i].route = i < route_count ? &routes[i] : NULL;
        created->tallies[i].seconds.bounds = &latencies;
    }
    *traffic = created;
    return QD_OK;
}

void qd_traffic_destroy(qd_traffic *traffic)
{
    qd_free(traffic);
}

void qd_traffic_enter(qd_traffic *traffic)
{
    traffic->in_progress++;
}

void qd_traffic_leave(qd_traffic *traffic, const qd_route *route, unsigned http_status, double seconds)
{
    assert(http_status >= FIRST_STATUS && http_status < FIRST_STATUS + STATUS_COUNT);
    tally *own = &traffic->tallies[route ? (size_t)(route - traffic->tallies[0].route) : traffic->count - 1];
    own->answers[http_status - FIRST_STATUS]++;
    qd_histogram_add(&own->seconds, seconds);
    traffic->in_progress--;
}

static qd_labels labels_of(const qd_route *route)
{
    return qd_labels_format("method=\"%s\",route=\"%s\"", route ? route->method : "any",
                            route ? route->pattern : QD_UNMATCHED_ROUTE);
}

static void expose_answers(qd_exposition *out, const tally *own)
{
    for (int i = 0; i < STATUS_COUNT; i++)
        if (own->answers[i] > 0)
            qd_expose_sample(out, qd_labels_format("%s,status=\"%d\"", labels_of(own->route).text, FIRST_STATUS + i),
                             (double)own->answers[i]);
}

void qd_expose_traffic(qd_exposition *out, const qd_traffic *traffic)
{
    const tally *end = traffic->tallies + traffic->count;
    qd_expose_family(out, "quantd_http_requests_total", "counter", "Requests that have ended.");
    for (const tally *own = traffic->tallies; own < end; own++)
        expose_answers(out, own);

    qd_expose_family(out, "quantd_http_request_duration_seconds", "histogram",
                     "From a request's headers to the last byte of its answer.");
    for (const tally *own = traffic->tallies; own < end; own++)
        if (own->seconds.sum > 0)
            qd_expose_histogram(out, labels_of(own->route), &own->seconds);

    qd_expose_gauge(out, "quantd_http_requests_in_progress", "Requests that have begun and not ended.",
                    (double)traffic->in_progress);
    qd_expose_gauge(out, "process_start_time_seconds", "When the service started, since 1970.",
                    (double)traffic->started_at / 1000);
}
