/* Accounts and allowances. */
#include "base/allowance.h"
#include "base/huge_pages.h"
#include "base/memory.h"
#include "base/threads.h"
#include "testing.h"

static const size_t mib = 1 << 20;

static qd_account *open_account(qd_account_terms terms)
{
    qd_account *account = NULL;
    qd_error err;
    assert_ok(qd_account_create(terms, &account, &err));
    return account;
}

static void both_allocators_are_held_to_the_limit(void **state)
{
    (void)state;
    qd_allowance allowance = {.account =
                                  open_account((qd_account_terms){3 * mib, "--some-memory", .refusal = QD_TOO_LARGE})};
    qd_allowance_begin(&allowance);
    void *plain = qd_alloc(mib, 1);
    void *huge = qd_huge_alloc(mib, 1);
    assert_true(plain && huge);
    assert_null(qd_huge_alloc(mib, 1));
    assert_null(qd_alloc(mib, 1));
    qd_error err;
    assert_fails(qd_allowance_end(&allowance, qd_fail_memory(&err), &err), QD_TOO_LARGE, "--some-memory is 3MiB");

    assert_in_range(qd_account_bytes(allowance.account), 2 * mib, 3 * mib);
    qd_free(plain);
    qd_huge_free(huge);
    assert_int_equal(qd_account_bytes(allowance.account), 0);
    qd_account_release(allowance.account);
}

static bool free_the_block(void *context)
{
    void **block = context;
    bool was_there = *block != NULL;
    qd_free(*block);
    *block = NULL;
    return was_there;
}

static void a_parent_makes_room_and_outlasts_its_creator(void **state)
{
    (void)state;
    void *idle = NULL;
    qd_account *all = open_account((qd_account_terms){3 * mib, "--all", QD_UNAVAILABLE, NULL, free_the_block, &idle});
    qd_allowance allowance = {.account =
                                  open_account((qd_account_terms){8 * mib, "--one", QD_TOO_LARGE, .parent = all})};
    qd_allowance_begin(&allowance);
    idle = qd_alloc(2, mib);
    assert_null(qd_alloc(8, mib));
    assert_non_null(idle);
    void *needed = qd_alloc(2, mib);
    assert_true(needed && !idle);
    assert_null(qd_alloc(2, mib));
    assert_int_equal(qd_account_bytes(allowance.account), qd_account_bytes(all));
    qd_error err;
    assert_int_equal(qd_allowance_end(&allowance, qd_fail_memory(&err), &err), QD_UNAVAILABLE);

    qd_account_release(all);
    qd_account_release(allowance.account);
    qd_free(needed);
}

/* Neither task ends until both have allocated, so one of them is a helper's. */
static void allocate_together(void *context, size_t index, size_t thread)
{
    (void)thread;
    void *_Atomic *blocks = context;
    blocks[index] = qd_alloc(mib, 1);
    while (!blocks[1 - index])
        continue;
}

static void helpers_charge_the_account_of_their_caller(void **state)
{
    (void)state;
    qd_threads *threads;
    qd_error err;
    assert_ok(qd_threads_create(2, &threads, &err));
    qd_allowance allowance = {.account = open_account((qd_account_terms){.most_bytes = SIZE_MAX})};
    void *_Atomic blocks[2] = {0};
    qd_allowance_begin(&allowance);
    qd_parallel_for(threads, 2, allocate_together, blocks);
    assert_ok(qd_allowance_end(&allowance, QD_OK, &err));
    assert_true(qd_account_bytes(allowance.account) > 2 * mib);
    qd_free(blocks[0]);
    qd_free(blocks[1]);
    qd_account_release(allowance.account);
    qd_threads_destroy(threads);
}

static void count_task(void *context, size_t index, size_t thread)
{
    (void)index;
    (void)thread;
    ++*(atomic_size_t *)context;
}

static void loops_are_cut_short_only_inside_operators(void **state)
{
    (void)state;
    qd_threads *threads;
    qd_error err;
    assert_ok(qd_threads_create(2, &threads, &err));
    qd_allowance allowance = {.seconds = 0.001};
    atomic_size_t tasks = 0;
    qd_allowance_begin(&allowance);
    qd_allowance_open_operator();
    qd_parallel_for(threads, SIZE_MAX / 4, count_task, &tasks);
    tasks = 0;
    qd_parallel_for(threads, 10, count_task, &tasks);
    assert_int_equal(tasks, 0);
    assert_int_equal(qd_allowance_close_operator(QD_OK, &err), QD_TIME_LIMIT);

    qd_parallel_for(threads, 10, count_task, &tasks);
    assert_int_equal(tasks, 10);
    assert_int_equal(qd_allowance_end(&allowance, QD_OK, &err), QD_TIME_LIMIT);
    qd_threads_destroy(threads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_allocators_are_held_to_the_limit),
        cmocka_unit_test(a_parent_makes_room_and_outlasts_its_creator),
        cmocka_unit_test(helpers_charge_the_account_of_their_caller),
        cmocka_unit_test(loops_are_cut_short_only_inside_operators),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
