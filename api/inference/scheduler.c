#include "api/inference/scheduler.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/clock.h"

enum {
    SLICE_MS = 20,
    /* Runs that have lost their seats still hold their memory, so there is a bound for each model. */
    RUNS_PER_THREAD = 2,
    /* Larger inputs keep the kernels busy by themselves, and a batch of them would only outgrow the caches. */
    MOST_MERGED_INPUT_BYTES = 1 << 20,
    MOST_MERGED_OUTPUT_BYTES = 64 << 20,
};

static const qd_bounds batch_bounds = {{1, 2, 4, 8, 16, 32, 64, 128}};

typedef struct ticket {
    qd_errand errand; /* First, so that the errand is the ticket. */
    qd_scheduler *scheduler;
    qd_runner *runner;
    size_t samples; /* 0 if it must run alone. */
    size_t input_bytes;

    TAILQ_ENTRY(ticket) link;
    pthread_cond_t news;
    bool has_begun;
    bool is_answered; /* By the one that took it along. */
    atomic_bool is_seated;
    double seated_ms; /* 0 while it is in line. */
    qd_desk *desk;
} ticket;

TAILQ_HEAD(ticket_list, ticket);

struct qd_scheduler {
    qd_scheduler_options options;
    pthread_mutex_t lock;
    struct ticket_list waiting;
    struct ticket_list seated; /* The one that has sat the longest comes first. */
    size_t seated_count;
    atomic_size_t requests;
    qd_histogram batch_sizes;
};

void qd_runner_deinit(qd_runner *runner)
{
    for (size_t i = 0; i < runner->idle_desks.count; i++)
        qd_desk_destroy(runner->idle_desks.items[i]);
    qd_free(runner->idle_desks.items);
    qd_program_destroy(runner->terms.program);
    qd_charge_refund(runner->mapped_weights);
}

qd_status qd_scheduler_create(qd_scheduler_options options, qd_scheduler **scheduler, qd_error *err)
{
    qd_scheduler *created = QD_NEW(qd_scheduler);
    if (!created)
        return qd_fail_memory(err);
    *created =
        (qd_scheduler){.options = options, .lock = PTHREAD_MUTEX_INITIALIZER, .batch_sizes.bounds = &batch_bounds};
    TAILQ_INIT(&created->waiting);
    TAILQ_INIT(&created->seated);
    *scheduler = created;
    return QD_OK;
}

void qd_scheduler_destroy(qd_scheduler *scheduler)
{
    qd_free(scheduler);
}

qd_scheduler_load qd_scheduler_load_of(const qd_scheduler *scheduler)
{
    return (qd_scheduler_load){scheduler->requests, &scheduler->batch_sizes};
}

/* Batches. From here to "Running", the lock is held. */

/* Chains the requests that can join the leader, up to `most` in all, and returns how many that makes. The chain is
 * left without an end. */
static size_t chain_companions(ticket *leader, size_t most)
{
    const qd_runner *runner = leader->runner;
    qd_errand *last = &leader->errand;
    size_t count = 1;
    size_t samples = leader->samples;
    size_t bytes = leader->input_bytes;
    for (ticket *next = TAILQ_NEXT(leader, link); next && count < most; next = TAILQ_NEXT(next, link)) {
        if (next->runner != runner || next->has_begun || next->samples == 0 ||
            !qd_errands_match(&leader->errand, &next->errand, qd_program_graph(runner->terms.program)))
            continue;
        samples += next->samples;
        bytes += next->input_bytes;
        if (samples > QD_MOST_SAMPLES || bytes > MOST_MERGED_INPUT_BYTES ||
            (double)bytes * runner->growth > MOST_MERGED_OUTPUT_BYTES)
            break;
        last->companion = &next->errand;
        last = last->companion;
        count++;
    }
    return count;
}

/* A session keeps bindings for only so many shapes, so a batch that is not full is cut to a power of two.
 * Returns its size. */
static size_t form_batch(qd_scheduler *self, ticket *leader)
{
    size_t kept = chain_companions(leader, self->options.max_batch);
    while (kept < self->options.max_batch && (kept & (kept - 1)) != 0)
        kept--;
    qd_errand *last = &leader->errand;
    for (size_t i = 1; i < kept; i++) {
        last = last->companion;
        TAILQ_REMOVE(&self->waiting, (ticket *)last, link);
    }
    last->companion = NULL;
    return kept;
}

/* Seats */

/* The one that ran last has the warmest memory. */
static qd_desk *pop_idle_desk(qd_runner *runner)
{
    return runner->idle_desks.count > 0 ? runner->idle_desks.items[--runner->idle_desks.count] : NULL;
}

static void begin(qd_scheduler *self, ticket *leader)
{
    qd_runner *runner = leader->runner;
    leader->has_begun = true;
    runner->runs++;
    leader->desk = pop_idle_desk(runner);
    size_t size = leader->samples > 0 ? form_batch(self, leader) : 1;
    qd_histogram_add(&self->batch_sizes, (double)size);
}

static void seat(qd_scheduler *self, ticket *chosen)
{
    if (!chosen->has_begun)
        begin(self, chosen);
    TAILQ_REMOVE(&self->waiting, chosen, link);
    TAILQ_INSERT_TAIL(&self->seated, chosen, link);
    self->seated_count++;
    chosen->seated_ms = qd_clock_ms();
    chosen->is_seated = true;
    pthread_cond_signal(&chosen->news);
}

static void unseat(qd_scheduler *self, ticket *holder)
{
    TAILQ_REMOVE(&self->seated, holder, link);
    self->seated_count--;
    holder->is_seated = false;
}

static bool free_a_seat(qd_scheduler *self)
{
    if (self->seated_count < qd_threads_count(self->options.threads))
        return true;
    ticket *longest = TAILQ_FIRST(&self->seated);
    if (qd_clock_ms() - longest->seated_ms < SLICE_MS)
        return false;
    unseat(self, longest);
    return true;
}

static ticket *next_in_line(const qd_scheduler *self)
{
    size_t most_runs = RUNS_PER_THREAD * qd_threads_count(self->options.threads);
    ticket *next = TAILQ_FIRST(&self->waiting);
    while (next && !next->has_begun && next->runner->runs >= most_runs)
        next = TAILQ_NEXT(next, link);
    return next;
}

/* Whoever is first in line watches the clock for all, so a new first is woken. */
static void fill_seats(qd_scheduler *self)
{
    const ticket *was_first = TAILQ_FIRST(&self->waiting);
    for (ticket *next; (next = next_in_line(self)) && free_a_seat(self);)
        seat(self, next);
    qd_threads_set_callers(self->options.threads, self->seated_count);
    ticket *first = TAILQ_FIRST(&self->waiting);
    if (first && first != was_first)
        pthread_cond_signal(&first->news);
}

static bool waits_out_slice(qd_scheduler *self, ticket *own)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    long nanoseconds = deadline.tv_nsec + SLICE_MS * 1000000L;
    deadline = (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return pthread_cond_clockwait(&own->news, &self->lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
}

/* Running */

/* Returns once the ticket has been given a seat, which it may have lost again, or its answer. */
static void wait_in_line(ticket *own)
{
    qd_scheduler *self = own->scheduler;
    pthread_mutex_lock(&self->lock);
    own->seated_ms = 0;
    TAILQ_INSERT_TAIL(&self->waiting, own, link);
    fill_seats(self);
    while (own->seated_ms == 0 && !own->is_answered) {
        if (own != TAILQ_FIRST(&self->waiting))
            pthread_cond_wait(&own->news, &self->lock);
        else if (waits_out_slice(self, own))
            fill_seats(self);
    }
    pthread_mutex_unlock(&self->lock);
}

static void keep_seat(void *context, const qd_step_event *event)
{
    (void)event;
    ticket *own = context;
    if (!own->is_seated)
        wait_in_line(own);
}

static void lead(ticket *own)
{
    qd_error err;
    if (!own->desk && qd_desk_create(&own->runner->terms, &own->desk, &err) != QD_OK) {
        for (qd_errand *errand = &own->errand; errand; errand = errand->companion)
            errand->status = qd_fail(errand->err, err.status, "%s", err.message);
        return;
    }
    qd_session_observe(own->desk->session, keep_seat, own);
    qd_errands_run(&own->errand, own->desk);
}

static void finish(ticket *own)
{
    qd_scheduler *self = own->scheduler;
    qd_runner *runner = own->runner;
    pthread_mutex_lock(&self->lock);
    if (own->is_seated)
        unseat(self, own);
    runner->runs--;
    if (own->samples > 0 && own->errand.status == QD_OK)
        runner->growth = (double)own->errand.output_bytes / (double)own->input_bytes;
    bool is_kept = own->desk && !qd_desk_is_cluttered(own->desk) && qd_list_push(&runner->idle_desks, own->desk);
    fill_seats(self);
    for (qd_errand *errand = own->errand.companion; errand; errand = errand->companion) {
        ((ticket *)errand)->is_answered = true;
        pthread_cond_signal(&((ticket *)errand)->news);
    }
    pthread_mutex_unlock(&self->lock);
    if (!is_kept)
        qd_desk_destroy(own->desk);
}

qd_desk *qd_scheduler_take_idle_desk(qd_scheduler *scheduler, qd_runner *runner)
{
    pthread_mutex_lock(&scheduler->lock);
    qd_desk *desk = pop_idle_desk(runner);
    pthread_mutex_unlock(&scheduler->lock);
    return desk;
}

qd_status qd_scheduler_run(qd_scheduler *scheduler, qd_runner *runner, qd_errand errand)
{
    const qd_graph *graph = qd_program_graph(runner->terms.program);
    ticket own = {
        .errand = errand,
        .scheduler = scheduler,
        .runner = runner,
        .samples = qd_program_batching_obstacle(runner->terms.program) ? 0 : qd_errand_samples(&errand, graph),
        .input_bytes = qd_errand_input_bytes(&errand, graph),
        .news = PTHREAD_COND_INITIALIZER,
    };
    scheduler->requests++;
    wait_in_line(&own);
    if (own.has_begun) {
        lead(&own);
        finish(&own);
    }
    scheduler->requests--;
    pthread_cond_destroy(&own.news);
    return own.errand.status;
}
