#include "worker/pool.h"

#include <math.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "worker/attempt.h"
#include "worker/janitor.h"
#include "worker/reaper.h"

enum {
    /* Wake-ups make the pool prompt; the timer keeps the leases, and tries again after the store has failed. */
    POLL_INTERVAL_MS = 1000,
    LOOKOUT_MS = 60000,
};

/* The crew: these, and then two for each slot. */
enum {
    CLAIMER,
    LOOKOUT,
    REAPER,
    JANITOR,
    FIRST_SLOT_AIDE,
};

/* One try at a claim. The claimer has it while it is busy. */
typedef struct bid {
    bool doubts_blobs; /* Then it asks them first, to leave the jobs to workers that can reach them. */
    qd_attempt *attempt;
    qd_status status;
} bid;

struct qd_pool {
    qd_workplace place;
    qd_crew *crew;
    qd_attempt **attempts; /* One for each slot; NULL where that is free. */
    size_t slot_count;
    bid bid;
    bool is_claim_due;
    bool has_met_outage; /* Since the last bid. */
    uint64_t heard;      /* The lookout's. */
    qd_reaper reaper;
    qd_janitor janitor;
    qd_job_times times;
    uv_timer_t timer;
    bool is_stopping;
};

static bool is_claiming(qd_pool *pool)
{
    return qd_aide_is_busy(qd_crew_aide(pool->crew, CLAIMER));
}

/* `slot_count` if there is none. */
static size_t free_slot(const qd_pool *pool)
{
    size_t number = 0;
    while (number < pool->slot_count && pool->attempts[number])
        number++;
    return number;
}

/* Until then the timer keeps the lease of a result that is still being stored. */
static void leave_loop_if_done(qd_pool *pool)
{
    if (is_claiming(pool))
        return;
    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->attempts[i] && !qd_attempt_is_over(pool->attempts[i]))
            return;
    uv_close((uv_handle_t *)&pool->timer, NULL);
    qd_crew_dismiss(pool->crew);
}

/* Claiming */

static qd_status make_bid(qd_pool *pool, qd_error *err)
{
    qd_blobs *blobs = pool->place.store->blobs;
    if (pool->bid.doubts_blobs)
        QD_TRY(blobs->ping(blobs, err));
    pool->bid.doubts_blobs = false;
    return qd_attempt_claim(&pool->place, &pool->bid.attempt, err);
}

static void claim(void *context)
{
    qd_pool *pool = context;
    qd_error err;
    qd_status status = make_bid(pool, &err);
    if (status != QD_OK && status != QD_NOT_FOUND && status != pool->bid.status)
        qd_log(QD_LOG_ERROR, "cannot claim a job: %s", err.message);
    pool->bid.status = status;
}

static void begin_attempt(qd_pool *pool, qd_attempt *attempt)
{
    size_t number = free_slot(pool);
    size_t aide = FIRST_SLOT_AIDE + 2 * number;
    pool->attempts[number] = attempt;
    qd_attempt_begin(attempt, (qd_slot){number, qd_crew_aide(pool->crew, aide), qd_crew_aide(pool->crew, aide + 1)});
    if (pool->is_stopping)
        qd_attempt_interrupt(attempt);
}

static void fill_slots(void *context);

static void after_claiming(void *context)
{
    qd_pool *pool = context;
    if (pool->bid.status == QD_OK)
        begin_attempt(pool, pool->bid.attempt);
    if (pool->is_stopping)
        leave_loop_if_done(pool);
    else if (pool->bid.status == QD_OK || pool->is_claim_due)
        fill_slots(pool);
}

static void fill_slots(void *context)
{
    qd_pool *pool = context;
    /* A claim that is under way may have missed the job that this call is for. */
    pool->is_claim_due = is_claiming(pool);
    if (pool->is_claim_due || pool->is_stopping || free_slot(pool) == pool->slot_count)
        return;
    pool->bid.doubts_blobs |= pool->has_met_outage;
    pool->has_met_outage = false;
    qd_aide_ask(qd_crew_aide(pool->crew, CLAIMER), claim, after_claiming, pool);
}

/* Word of the jobs that other processes queue */

static void look_out(void *context)
{
    qd_pool *pool = context;
    qd_records *records = pool->place.store->records;
    records->queue->await(records, &pool->heard, LOOKOUT_MS);
}

static void post_lookout(void *context)
{
    qd_pool *pool = context;
    fill_slots(pool);
    if (!pool->is_stopping)
        qd_aide_ask(qd_crew_aide(pool->crew, LOOKOUT), look_out, post_lookout, pool);
}

/* Events */

static void on_attempt_over(void *context)
{
    qd_pool *pool = context;
    if (pool->is_stopping) {
        leave_loop_if_done(pool);
        return;
    }
    for (size_t i = 0; i < pool->slot_count; i++) {
        if (pool->attempts[i] && qd_attempt_is_over(pool->attempts[i])) {
            pool->has_met_outage |= qd_attempt_met_outage(pool->attempts[i]);
            qd_attempt_destroy(pool->attempts[i]);
            pool->attempts[i] = NULL;
        }
    }
    fill_slots(pool);
}

static void on_wake(void *context)
{
    qd_pool *pool = context;
    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->attempts[i])
            qd_attempt_tend(pool->attempts[i]);
    fill_slots(pool);
}

static void on_timer(uv_timer_t *timer)
{
    qd_pool *pool = timer->data;
    on_wake(pool);
    if (pool->is_stopping)
        return;
    if (pool->slot_count > 0 && !qd_aide_is_busy(qd_crew_aide(pool->crew, LOOKOUT)))
        post_lookout(pool);
    qd_reaper_call(&pool->reaper);
    qd_janitor_call(&pool->janitor);
}

/* The pool */

static int64_t whole_ms(double seconds)
{
    const double for_ever_s = 1e12;
    return (int64_t)ceil(QD_MIN(seconds, for_ever_s) * 1e3);
}

static qd_status start(qd_pool *pool, double retention_s, qd_error *err)
{
    const qd_workplace *place = &pool->place;
    pool->attempts = QD_NEW_ARRAY(qd_attempt *, pool->slot_count);
    if (!pool->attempts)
        return qd_fail_memory(err);
    QD_TRY(qd_crew_create(place->loop, FIRST_SLOT_AIDE + 2 * pool->slot_count, on_wake, pool, &pool->crew, err));
    pool->reaper = qd_reaper_make(place->store, qd_crew_aide(pool->crew, REAPER), place->lease_ms, fill_slots, pool);
    pool->janitor = (qd_janitor){place->store, qd_crew_aide(pool->crew, JANITOR),
                                 .retention_ms = isinf(retention_s) ? 0 : whole_ms(retention_s)};
    uv_timer_init(place->loop, &pool->timer);
    pool->timer.data = pool;
    int64_t interval_ms = QD_CLAMP(place->lease_ms / QD_RENEWALS_PER_LEASE, 1, POLL_INTERVAL_MS);
    uv_timer_start(&pool->timer, on_timer, 0, (uint64_t)interval_ms);
    return QD_OK;
}

qd_status qd_pool_create(uv_loop_t *loop, qd_store *store, qd_pool_options options, qd_pool **pool, qd_error *err)
{
    qd_pool *created = QD_NEW(qd_pool);
    if (!created)
        return qd_fail_memory(err);
    *created = (qd_pool){
        .place = {loop, store, options.job_threads, options.device, options.limits,
                  .lease_ms = whole_ms(options.lease_s), .takes_gpu_jobs = options.has_gpu || !store->is_shared,
                  .exports = options.exports, .times = &created->times, .on_over = on_attempt_over, .context = created},
        .times = qd_job_times_empty(),
        .slot_count = options.workers,
    };
    qd_status status = start(created, options.retention_s, err);
    if (status == QD_OK)
        *pool = created;
    else
        qd_pool_destroy(created);
    return status;
}

const qd_job_times *qd_pool_times(const qd_pool *pool)
{
    return &pool->times;
}

void qd_pool_wake(qd_pool *pool)
{
    qd_crew_wake(pool->crew);
}

void qd_pool_stop(qd_pool *pool)
{
    qd_records *records = pool->place.store->records;
    pool->is_stopping = true;
    records->queue->interrupt(records);
    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->attempts[i])
            qd_attempt_interrupt(pool->attempts[i]);
    leave_loop_if_done(pool);
}

void qd_pool_destroy(qd_pool *pool)
{
    if (!pool)
        return;
    qd_crew_destroy(pool->crew);
    for (size_t i = 0; pool->attempts && i < pool->slot_count; i++)
        qd_attempt_destroy(pool->attempts[i]);
    qd_free(pool->attempts);
    qd_free(pool);
}
