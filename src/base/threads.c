/* A loop costs what it takes to move cache lines between cores. So all that a helper needs to start on a loop, and all
 * that the caller needs to know of it, lies in one line of the helper's own. */
#include "base/threads.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <uv.h>

#include "base/allowance.h"
#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"
#include "base/numbers.h"

/* Long enough to bridge the serial steps between two loops of one inference; short enough that an idle pool sleeps. */
static const double spin_ms = 0.3;

enum {
    SPINS_PER_CLOCK_READING = 256
};

typedef enum phase {
    SPINNING,
    ASLEEP,
    OFFERED, /* The caller may take the offer back, so it never waits for a helper that has not begun. */
    HELPING,
    AWAITED, /* Helping, and the caller has gone to sleep. */
    DISMISSED,
} phase;

/* One thread's part in a loop. */
typedef struct share {
    alignas(QD_ALIGNMENT) atomic_size_t next;
    size_t end;
    qd_task *task;
    void *context;
    qd_allowance *allowance;
    struct share *neighbour; /* The shares of a loop form a ring. */
    _Atomic phase phase;
} share;

typedef struct helper {
    share share;
    alignas(QD_ALIGNMENT) atomic_bool is_hired;
    alignas(QD_ALIGNMENT) size_t number;
    uv_sem_t called;
    uv_sem_t finished;
    uv_thread_t thread;
} helper;

struct qd_threads {
    size_t helper_count;
    atomic_size_t callers;
    helper helpers[];
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool change_phase(share *part, phase from, phase to)
{
    return part->phase == from && atomic_compare_exchange_strong(&part->phase, &from, to);
}

/* Most waits end before the clock is first read. */
static bool spin_while(const share *part, phase current)
{
    double deadline_ms = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READING; i++) {
            if (part->phase != current)
                return true;
            relax();
        }
        if (deadline_ms == 0)
            deadline_ms = qd_clock_ms() + spin_ms;
        else if (qd_clock_ms() > deadline_ms)
            return false;
    }
}

/* Whoever ends the phase `asleep` posts the semaphore. */
static void wait_while(share *part, phase current, phase asleep, uv_sem_t *alarm)
{
    if (!spin_while(part, current) && change_phase(part, current, asleep))
        uv_sem_wait(alarm);
}

/* Looking first leaves a finished share's line with its owner. */
static bool take_index(share *part, size_t *index)
{
    if (atomic_load_explicit(&part->next, memory_order_relaxed) >= part->end)
        return false;
    *index = atomic_fetch_add_explicit(&part->next, 1, memory_order_relaxed);
    return *index < part->end;
}

static void drain_ring(share *own, size_t thread)
{
    share *part = own;
    do {
        for (size_t index; take_index(part, &index) && !qd_must_stop();)
            part->task(part->context, index, thread);
        part = part->neighbour;
    } while (part != own);
}

/* Helpers */

static void help(void *argument)
{
    helper *self = argument;
    while (self->share.phase != DISMISSED) {
        if (change_phase(&self->share, OFFERED, HELPING)) {
            qd_allowance_adopt(self->share.allowance);
            drain_ring(&self->share, self->number);
            if (atomic_exchange(&self->share.phase, SPINNING) == AWAITED)
                uv_sem_post(&self->finished);
        }
        wait_while(&self->share, SPINNING, ASLEEP, &self->called);
    }
}

static void call(helper *idle, phase news)
{
    if (atomic_exchange(&idle->share.phase, news) == ASLEEP)
        uv_sem_post(&idle->called);
}

/* Gives one of libuv's codes. */
static int start_helper(helper *fresh)
{
    int code = uv_sem_init(&fresh->called, 0);
    if (code != 0)
        return code;
    code = uv_sem_init(&fresh->finished, 0);
    if (code == 0) {
        code = uv_thread_create(&fresh->thread, help, fresh);
        if (code == 0)
            return 0;
        uv_sem_destroy(&fresh->finished);
    }
    uv_sem_destroy(&fresh->called);
    return code;
}

qd_status qd_threads_create(size_t count, qd_threads **threads, qd_error *err)
{
    if (count > QD_MAX_THREADS)
        return qd_fail(err, QD_INVALID_REQUEST, "%zu threads are too many; the most is %d", count, QD_MAX_THREADS);
    if (count == 0)
        count = QD_MIN(qd_cpu_count(), (size_t)QD_MAX_THREADS);
    qd_threads *pool = qd_alloc_zeroed(1, sizeof *pool + (count - 1) * sizeof(helper));
    if (!pool)
        return qd_fail_memory(err);

    for (; pool->helper_count < count - 1; pool->helper_count++) {
        helper *fresh = &pool->helpers[pool->helper_count];
        fresh->number = pool->helper_count + 1;
        int code = start_helper(fresh);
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
    for (size_t i = 0; threads && i < threads->helper_count; i++) {
        helper *idle = &threads->helpers[i];
        call(idle, DISMISSED);
        uv_thread_join(&idle->thread);
        uv_sem_destroy(&idle->finished);
        uv_sem_destroy(&idle->called);
    }
    qd_free(threads);
}

size_t qd_threads_count(const qd_threads *threads)
{
    return threads ? threads->helper_count + 1 : 1;
}

void qd_threads_set_callers(qd_threads *threads, size_t callers)
{
    if (threads)
        atomic_store_explicit(&threads->callers, callers, memory_order_relaxed);
}

/* Loops */

/* Hires this caller's fair part of the helpers that have a core to run on, and returns how many that is. */
static size_t hire(qd_threads *pool, size_t wanted, helper **team)
{
    size_t callers = atomic_load_explicit(&pool->callers, memory_order_relaxed);
    callers = QD_CLAMP(callers, 1, pool->helper_count + 1);
    size_t usable = pool->helper_count + 1 - callers;
    wanted = QD_MIN(wanted, qd_ceil_div(usable, callers));
    size_t hired = 0;
    for (helper *next = pool->helpers; next < pool->helpers + usable && hired < wanted; next++)
        if (!next->is_hired && !atomic_exchange(&next->is_hired, true))
            team[hired++] = next;
    return hired;
}

static void run_with_team(helper *const *team, size_t hired, size_t count, qd_task *task, void *context)
{
    share own = {.end = qd_ceil_div(count, hired + 1), .task = task, .context = context, .neighbour = &team[0]->share};
    for (size_t i = 0, begin = own.end; i < hired; i++) {
        share *part = &team[i]->share;
        size_t end = begin + qd_ceil_div(count - begin, hired - i);
        atomic_store_explicit(&part->next, begin, memory_order_relaxed);
        part->end = end;
        part->task = task;
        part->context = context;
        part->allowance = qd_allowance_current();
        part->neighbour = i + 1 < hired ? &team[i + 1]->share : &own;
        begin = end;
    }
    for (size_t i = 0; i < hired; i++)
        call(team[i], OFFERED);

    drain_ring(&own, 0);

    for (size_t i = 0; i < hired; i++)
        if (!change_phase(&team[i]->share, OFFERED, SPINNING))
            wait_while(&team[i]->share, HELPING, AWAITED, &team[i]->finished);
    /* Not sooner: a helper looks at the others' shares until it is done. */
    for (size_t i = 0; i < hired; i++)
        atomic_store_explicit(&team[i]->is_hired, false, memory_order_release);
}

void qd_parallel_for(qd_threads *threads, size_t count, qd_task *task, void *context)
{
    /* Its tasks might follow indices that an earlier loop has left unwritten. */
    if (qd_has_stopped())
        return;
    helper *team[QD_MAX_THREADS];
    size_t hired = threads && count > 1 ? hire(threads, count - 1, team) : 0;
    if (hired > 0) {
        run_with_team(team, hired, count, task, context);
        return;
    }
    for (size_t index = 0; index < count && !qd_must_stop(); index++)
        task(context, index, 0);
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
