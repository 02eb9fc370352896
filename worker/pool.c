#include "worker/pool.h"

#include <math.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "worker/attempt.h"
#include "worker/janitor.h"

enum {
    /* Wake-ups make the pool prompt; the timer keeps the leases, and tries again after the store has failed. */
    POLL_INTERVAL_MS = 1000
};

struct qd_pool {
    qd_workplace place;
    qd_attempt **slots; /* NULL where one is free. */
    size_t slot_count;
    qd_status trouble; /* With the last claim, so that what lasts is logged once. */
    qd_janitor janitor;
    qd_job_times times;
    uv_timer_t timer;
    uv_async_t wake;
    pthread_mutex_t wake_lock; /* Keeps other threads off `wake` once it is closing. */
    bool stopping;
};

static void tend_attempts(qd_pool *pool)
{
    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->slots[i])
            qd_attempt_tend(pool->slots[i]);
}

static void reap(qd_pool *pool)
{
    qd_records *records = pool->place.store->records;
    qd_id job;
    qd_error err;
    while (records->queue->reap(records, &job, &err) == QD_OK)
        qd_log_job(QD_LOG_WARNING, job.text, "attempt lost: its lease ran out");
}

static void fill_slots(qd_pool *pool)
{
    for (size_t i = 0; i < pool->slot_count && !pool->stopping; i++) {
        if (pool->slots[i])
            continue;
        qd_error err;
        qd_status status = qd_attempt_start(&pool->place, i, &pool->slots[i], &err);
        if (status != QD_OK && status != QD_NOT_FOUND && status != pool->trouble)
            qd_log(QD_LOG_ERROR, "cannot claim a job: %s", err.message);
        pool->trouble = status;
        if (status != QD_OK)
            return;
    }
}

/* Until then the timer keeps the lease of a result that is still being stored. */
static void close_timer_if_idle(qd_pool *pool)
{
    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->slots[i])
            return;
    uv_close((uv_handle_t *)&pool->timer, NULL);
}

static void on_attempt_over(void *context)
{
    qd_pool *pool = context;
    for (size_t i = 0; i < pool->slot_count; i++) {
        if (pool->slots[i] && qd_attempt_is_over(pool->slots[i])) {
            qd_attempt_destroy(pool->slots[i]);
            pool->slots[i] = NULL;
        }
    }
    if (pool->stopping)
        close_timer_if_idle(pool);
    else
        fill_slots(pool);
}

/* Renewing comes before reaping, so a pool that was held up keeps the jobs that no other has taken. */
static void on_timer(uv_timer_t *timer)
{
    qd_pool *pool = timer->data;
    tend_attempts(pool);
    reap(pool);
    fill_slots(pool);
    qd_janitor_call(&pool->janitor);
}

static void on_wake(uv_async_t *wake)
{
    tend_attempts(wake->data);
    fill_slots(wake->data);
}

static int64_t whole_ms(double seconds)
{
    const double for_ever_s = 1e12;
    return (int64_t)ceil(QD_MIN(seconds, for_ever_s) * 1e3);
}

static qd_status start(qd_pool *pool, qd_error *err)
{
    pool->slots = QD_NEW_ARRAY(qd_attempt *, pool->slot_count);
    if (!pool->slots)
        return qd_fail_memory(err);
    int code = uv_async_init(pool->place.loop, &pool->wake, on_wake);
    if (code != 0)
        return qd_fail(err, QD_IO_ERROR, "cannot start the workers: %s", uv_strerror(code));
    uv_timer_init(pool->place.loop, &pool->timer);
    pool->wake.data = pool;
    pool->timer.data = pool;
    int64_t interval_ms = QD_CLAMP(pool->place.lease_ms / QD_RENEWALS_PER_LEASE, 1, POLL_INTERVAL_MS);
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
                  .lease_ms = whole_ms(options.lease_s), .times = &created->times, .on_over = on_attempt_over,
                  .context = created},
        .janitor = {loop, store, isinf(options.retention_s) ? 0 : whole_ms(options.retention_s)},
        .times = qd_job_times_empty(),
        .slot_count = options.workers,
        .wake_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    qd_status status = start(created, err);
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
    pthread_mutex_lock(&pool->wake_lock);
    if (!pool->stopping)
        uv_async_send(&pool->wake);
    pthread_mutex_unlock(&pool->wake_lock);
}

void qd_pool_stop(qd_pool *pool)
{
    pthread_mutex_lock(&pool->wake_lock);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->wake_lock);
    uv_close((uv_handle_t *)&pool->wake, NULL);

    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->slots[i])
            qd_attempt_interrupt(pool->slots[i]);
    qd_janitor_stop(&pool->janitor);
    close_timer_if_idle(pool);
}

void qd_pool_destroy(qd_pool *pool)
{
    if (!pool)
        return;
    qd_free(pool->slots);
    qd_free(pool);
}
