/* The fork-join pool. cmocka cannot fail a test from another thread, so tasks only count their faults. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/threads.h"
#include "testing.h"

enum {
    MOST_TASKS = 300,
    CALLERS = 4,
};

static qd_error err;

typedef struct ledger {
    qd_threads *pool;
    unsigned visits[MOST_TASKS];
    atomic_bool in_use[QD_MAX_THREADS];
    atomic_size_t faults;
} ledger;

static void visit(void *context, size_t index, size_t thread)
{
    ledger *book = context;
    book->faults += thread >= qd_threads_count(book->pool) || atomic_exchange(&book->in_use[thread], true);
    book->visits[index]++;
    book->in_use[thread] = false;
}

static void settle(ledger *book, size_t count)
{
    for (size_t i = 0; i < MOST_TASKS; i++)
        book->faults += book->visits[i] != (i < count);
    memset(book->visits, 0, sizeof book->visits);
}

static void *run_loops(void *context)
{
    ledger *book = context;
    for (size_t count = 0; count <= MOST_TASKS; count++) {
        qd_parallel_for(book->pool, count, visit, book);
        settle(book, count);
        if (count % 100 == 0)
            usleep(2000); /* Long enough for the helpers to fall asleep. */
    }
    return NULL;
}

static void every_index_runs_once(void **state)
{
    (void)state;
    for (size_t threads = 0; threads <= 8; threads++) {
        ledger book = {0};
        if (threads > 0)
            assert_ok(qd_threads_create(threads, &book.pool, &err));
        assert_int_equal(qd_threads_count(book.pool), QD_MAX(threads, 1));
        run_loops(&book);
        qd_threads_destroy(book.pool);
        assert_int_equal(book.faults, 0);
    }
    qd_threads *pool;
    assert_fails(qd_threads_create(QD_MAX_THREADS + 1, &pool, &err), QD_INVALID_REQUEST, "too many");
}

static void callers_can_share_a_pool(void **state)
{
    (void)state;
    qd_threads *pool = NULL;
    ledger books[CALLERS] = {0};
    pthread_t callers[CALLERS];
    assert_ok(qd_threads_create(3, &pool, &err));
    for (size_t i = 0; i < CALLERS; i++) {
        books[i].pool = pool;
        assert_int_equal(pthread_create(&callers[i], NULL, run_loops, &books[i]), 0);
    }
    for (size_t i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    qd_threads_destroy(pool);
    for (size_t i = 0; i < CALLERS; i++)
        assert_int_equal(books[i].faults, 0);
}

/* Stays until all tasks are under way at once, or for ten seconds. */
static void meet(void *context, size_t index, size_t thread)
{
    (void)index;
    atomic_uint *present = context;
    *present |= 1U << thread;
    for (int waited_ms = 0; *present < 7 && waited_ms < 10000; waited_ms++)
        usleep(1000);
}

static void sleeping_helpers_are_woken(void **state)
{
    (void)state;
    qd_threads *pool = NULL;
    atomic_uint present = 0;
    assert_ok(qd_threads_create(3, &pool, &err));
    usleep(20000);
    qd_parallel_for(pool, 3, meet, &present);
    qd_threads_destroy(pool);
    assert_int_equal(present, 7);
}

typedef struct witness {
    atomic_uint present;
    pid_t ids[3];
    clockid_t clocks[3];
} witness;

static void sign_in(void *context, size_t index, size_t thread)
{
    witness *seen = context;
    seen->ids[thread] = gettid();
    pthread_getcpuclockid(pthread_self(), &seen->clocks[thread]);
    meet(&seen->present, index, thread);
}

static bool is_blocked(pid_t id)
{
    char text[64];
    char state = 0;
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", id);
    FILE *file = fopen(text, "re");
    bool is_read = file && fscanf(file, "%*s %*s %c", &state) == 1;
    if (file)
        fclose(file);
    return is_read && state == 'S';
}

/* A thread that spins is never blocked, and one that polls gains CPU time. Neither depends on the machine's speed. */
static bool comes_to_rest(const witness *seen, size_t thread)
{
    for (int tries = 0; tries < 500; tries++) {
        struct timespec before;
        struct timespec after;
        clock_gettime(seen->clocks[thread], &before);
        usleep(20000);
        clock_gettime(seen->clocks[thread], &after);
        if (is_blocked(seen->ids[thread]) && before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec)
            return true;
    }
    return false;
}

static void an_idle_pool_takes_no_cpu_time(void **state)
{
    (void)state;
    qd_threads *pool = NULL;
    witness seen = {0};
    assert_ok(qd_threads_create(3, &pool, &err));
    qd_parallel_for(pool, 3, sign_in, &seen);
    assert_int_equal(seen.present, 7);
    assert_true(comes_to_rest(&seen, 1));
    assert_true(comes_to_rest(&seen, 2));
    qd_threads_destroy(pool);
}

static void outlast_the_caller(void *context, size_t index, size_t thread)
{
    witness *seen = context;
    sign_in(seen, index, thread);
    if (thread == 1 && comes_to_rest(seen, 0))
        seen->present = 15;
}

static void a_caller_sleeps_through_a_long_task(void **state)
{
    (void)state;
    qd_threads *pool = NULL;
    witness seen = {0};
    assert_ok(qd_threads_create(3, &pool, &err));
    qd_parallel_for(pool, 3, outlast_the_caller, &seen);
    qd_threads_destroy(pool);
    assert_int_equal(seen.present, 15);
}

static void note_thread(void *context, size_t index, size_t thread)
{
    (void)index;
    *(atomic_uint *)context |= 1U << thread;
    usleep(100);
}

static void helpers_leave_their_cores_to_other_callers(void **state)
{
    (void)state;
    qd_threads *pool = NULL;
    assert_ok(qd_threads_create(4, &pool, &err));
    for (size_t callers = 2; callers <= 5; callers++) {
        atomic_uint present = 0;
        qd_threads_set_callers(pool, callers);
        qd_parallel_for(pool, 40, note_thread, &present);
        assert_in_range(present, 1, callers < 4 ? 3 : 1);
    }
    qd_threads_destroy(pool);
}

static void visit_range(void *context, size_t begin, size_t end)
{
    ledger *book = context;
    book->faults += begin % 7 != 0 || end <= begin || end - begin > 7;
    for (size_t i = begin; i < end; i++)
        book->visits[i]++;
}

static void ranges_keep_their_grain(void **state)
{
    (void)state;
    ledger book = {0};
    assert_ok(qd_threads_create(3, &book.pool, &err));
    for (size_t count = 0; count < 50; count++) {
        qd_parallel_ranges(book.pool, count, 7, visit_range, &book);
        settle(&book, count);
    }
    qd_threads_destroy(book.pool);
    assert_int_equal(book.faults, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_runs_once),
        cmocka_unit_test(callers_can_share_a_pool),
        cmocka_unit_test(sleeping_helpers_are_woken),
        cmocka_unit_test(an_idle_pool_takes_no_cpu_time),
        cmocka_unit_test(a_caller_sleeps_through_a_long_task),
        cmocka_unit_test(helpers_leave_their_cores_to_other_callers),
        cmocka_unit_test(ranges_keep_their_grain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
