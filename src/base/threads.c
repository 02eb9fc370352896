#include "base/threads.h"

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <uv.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"
#include "base/numbers.h"

/* Long enough to bridge the serial steps between two loops of one inference; short enough that an idle pool sleeps. */
static const double spin_ms = 0.3;

/* A thread, and its share of the current loop. Each has a cache line to itself. */
typedef struct member {
    alignas(QD_ALIGNMENT) atomic_size_t next;
    size_t end;
    qd_threads *pool;
    uv_thread_t thread;
} member;

struct qd_threads {
    size_t count;
    member *members; /* The first is whichever thread called qd_parallel_for. */
    uv_mutex_t lock;
    uv_cond_t wake;
    atomic_bool stopping;

    alignas(QD_ALIGNMENT) atomic_size_t epoch; /* Odd while a loop is open to helpers. */
    qd_task *task;
    void *context;

    alignas(QD_ALIGNMENT) atomic_bool busy;
    atomic_size_t helping;
    atomic_size_t sleeping;
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void drain_shares(qd_threads *pool, size_t thread)
{
    for (size_t i = 0; i < pool->count; i++) {
        member *owner = &pool->members[(thread + i) % pool->count];
        size_t index;
        while ((index = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed)) < owner->end)
            pool->task(pool->context, index, thread);
    }
}

static bool has_news(const qd_threads *pool, size_t seen_epoch)
{
    return pool->epoch != seen_epoch || pool->stopping;
}

static void await_news(qd_threads *pool, size_t seen_epoch)
{
    double deadline = qd_clock_ms() + spin_ms;
    do {
        for (int i = 0; i < 64; i++) {
            if (has_news(pool, seen_epoch))
                return;
            relax();
        }
    } while (qd_clock_ms() < deadline);

    uv_mutex_lock(&pool->lock);
    pool->sleeping++;
    while (!has_news(pool, seen_epoch))
        uv_cond_wait(&pool->wake, &pool->lock);
    pool->sleeping--;
    uv_mutex_unlock(&pool->lock);
}

/* A helper signs in and only then looks whether the loop is still open, and the caller closes the loop and only then
 * counts those signed in. So the caller never waits for a thread that is still asleep. */
static void help(void *argument)
{
    member *self = argument;
    qd_threads *pool = self->pool;
    while (!pool->stopping) {
        size_t epoch = pool->epoch;
        if (epoch % 2 == 1) {
            pool->helping++;
            if (pool->epoch == epoch)
                drain_shares(pool, (size_t)(self - pool->members));
            pool->helping--;
        }
        await_news(pool, epoch);
    }
}

static void wake_sleepers(qd_threads *pool)
{
    uv_mutex_lock(&pool->lock);
    uv_cond_broadcast(&pool->wake);
    uv_mutex_unlock(&pool->lock);
}

static qd_threads *create_empty(size_t capacity)
{
    qd_threads *pool = QD_NEW(qd_threads);
    member *members = QD_NEW_ARRAY(member, capacity);
    if (pool && members && uv_mutex_init(&pool->lock) == 0) {
        if (uv_cond_init(&pool->wake) == 0) {
            pool->members = members;
            pool->count = 1;
            return pool;
        }
        uv_mutex_destroy(&pool->lock);
    }
    qd_free(members);
    qd_free(pool);
    return NULL;
}

qd_status qd_threads_create(size_t count, qd_threads **threads, qd_error *err)
{
    if (count > QD_MAX_THREADS)
        return qd_fail(err, QD_INVALID_REQUEST, "%zu threads are too many; the most is %d", count, QD_MAX_THREADS);
    if (count == 0)
        count = QD_MIN(qd_cpu_count(), (size_t)QD_MAX_THREADS);
    qd_threads *pool = create_empty(count);
    if (!pool)
        return qd_fail_memory(err);

    for (; pool->count < count; pool->count++) {
        member *helper = &pool->members[pool->count];
        helper->pool = pool;
        int code = uv_thread_create(&helper->thread, help, helper);
        if (code != 0) {
            qd_threads_destroy(pool);
            return qd_fail(err, QD_OUT_OF_MEMORY, "cannot start a thread: %s", uv_strerror(code));
        }
    }
    *threads = pool;
    return QD_OK;
}

void qd_threads_destroy(qd_threads *threads)
{
    if (!threads)
        return;
    threads->stopping = true;
    wake_sleepers(threads);
    for (size_t i = 1; i < threads->count; i++)
        uv_thread_join(&threads->members[i].thread);
    uv_cond_destroy(&threads->wake);
    uv_mutex_destroy(&threads->lock);
    qd_free(threads->members);
    qd_free(threads);
}

size_t qd_threads_count(const qd_threads *threads)
{
    return threads ? threads->count : 1;
}

/* A helper that lost its core in mid-task needs ours to finish, so the wait yields before long. */
static void await_helpers(const qd_threads *pool)
{
    for (size_t spins = 0; pool->helping > 0; spins++) {
        if (spins < 20000)
            relax();
        else
            sched_yield();
    }
}

void qd_parallel_for(qd_threads *threads, size_t count, qd_task *task, void *context)
{
    if (count < 2 || qd_threads_count(threads) == 1 || atomic_exchange(&threads->busy, true)) {
        for (size_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }

    threads->task = task;
    threads->context = context;
    for (size_t i = 0; i < threads->count; i++) {
        atomic_store_explicit(&threads->members[i].next, count * i / threads->count, memory_order_relaxed);
        threads->members[i].end = count * (i + 1) / threads->count;
    }
    threads->epoch++;
    if (threads->sleeping > 0)
        wake_sleepers(threads);

    drain_shares(threads, 0);
    threads->epoch++;
    await_helpers(threads);
    threads->busy = false;
}

typedef struct range_loop {
    size_t count;
    size_t grain;
    qd_range_task *task;
    void *context;
} range_loop;

static void run_range(void *context, size_t index, size_t thread)
{
    (void)thread;
    const range_loop *loop = context;
    size_t begin = index * loop->grain;
    loop->task(loop->context, begin, begin + QD_MIN(loop->grain, loop->count - begin));
}

void qd_parallel_ranges(qd_threads *threads, size_t count, size_t grain, qd_range_task *task, void *context)
{
    range_loop loop = {count, grain, task, context};
    qd_parallel_for(threads, qd_ceil_div(count, grain), run_range, &loop);
}
