/* What the unit tests of the core share: cmocka, seeded random numbers, and memory that notices overruns. */
#ifndef QD_TESTS_UNIT_TESTING_H
#define QD_TESTS_UNIT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "kernels/isa.h"
#include "kernels/kernels.h"

/* Calls that these two judge report to a record called `err`. */
#define assert_ok(call)                  \
    do {                                 \
        if ((call) != QD_OK)             \
            fail_msg("%s", err.message); \
    } while (0)

#define assert_fails(call, status, words)                        \
    do {                                                         \
        assert_int_equal(call, status);                          \
        if (!strstr(err.message, words))                         \
            fail_msg("'%s' is not in '%s'", words, err.message); \
    } while (0)

/* Random numbers */

static uint64_t random_state;

/* QUANTD_TEST_SEED tries other numbers than the usual ones. */
static inline void seed_random(void)
{
    const char *chosen = getenv("QUANTD_TEST_SEED");
    random_state = chosen ? strtoull(chosen, NULL, 0) : 1;
    print_message("QUANTD_TEST_SEED=%" PRIu64 "\n", random_state);
}

static inline uint32_t random_bits(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

static inline size_t random_below(size_t end)
{
    return (size_t)((uint64_t)random_bits() * end >> 32);
}

static inline bool random_flag(void)
{
    return random_below(2) == 1;
}

/* Both ends are included. */
static inline int random_int(int low, int high)
{
    return low + (int)random_below((size_t)(high - low) + 1);
}

static inline float random_float(float low, float high)
{
    return low + (high - low) * (float)random_bits() * 0x1p-32F;
}

/* One in four is an end of the range of int8 or uint8. */
static inline uint8_t random_code(void)
{
    static const uint8_t ends[] = {0, 127, 128, 255};
    return random_below(4) == 0 ? ends[random_below(4)] : (uint8_t)random_bits();
}

/* Spoils one to three bytes: a bit of each in even rounds, and any of their bits in odd ones. */
static inline void mutate(uint8_t *data, size_t bytes, size_t round)
{
    for (size_t edit = 0; edit <= round % 3; edit++) {
        size_t at = random_below(bytes);
        data[at] ^= (uint8_t)(round % 2 ? random_bits() : 1U << random_below(8));
    }
}

static inline qd_coding random_coding(float scale)
{
    return (qd_coding){scale, random_code(), 0, UINT8_MAX, qd_sign_flip(random_flag())};
}

/* Fenced memory. A block ends at a page that cannot be touched, which also stops vector loads that a sanitizer does
 * not see; so it is aligned as far as its size is. It starts out as UNTOUCHED bytes, and more of them come before it.
 */

enum {
    UNTOUCHED = 0xa5,
    GUARD_BYTES = 64,
};

static struct {
    uint8_t *pages;
    size_t mapped_bytes;
    uint8_t *block;
} fences[64];
static size_t fence_count;

static inline void *fenced(size_t count, size_t item_bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = count * item_bytes;
    size_t room = qd_round_up(GUARD_BYTES + bytes, page);
    uint8_t *pages = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + room, page, PROT_NONE) != 0 || fence_count == QD_COUNT(fences))
        abort();
    uint8_t *block = pages + room - bytes;
    memset(block - GUARD_BYTES, UNTOUCHED, GUARD_BYTES + bytes);
    fences[fence_count].pages = pages;
    fences[fence_count].mapped_bytes = room + page;
    fences[fence_count++].block = block;
    return block;
}

static inline uint8_t *fenced_codes(size_t count)
{
    uint8_t *codes = fenced(count, 1);
    for (size_t i = 0; i < count; i++)
        codes[i] = random_code();
    return codes;
}

static inline float *fenced_floats(size_t count, float low, float high)
{
    float *values = fenced(count, sizeof(float));
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(low, high);
    return values;
}

/* The elements from the start of a matrix to the end of its last row. */
static inline size_t extent(size_t rows, size_t stride, size_t columns)
{
    return rows == 0 ? 0 : (rows - 1) * stride + columns;
}

static inline void release_fenced(void)
{
    while (fence_count > 0) {
        fence_count--;
        for (size_t i = 1; i <= GUARD_BYTES; i++)
            assert_int_equal(*(fences[fence_count].block - i), UNTOUCHED);
        munmap(fences[fence_count].pages, fences[fence_count].mapped_bytes);
    }
}

/* Instruction sets */

static const char *tier_under_test;

/* Begins a test that `run_for_each_tier` runs. It is skipped if this CPU lacks the tier, unless that was asked for. */
static inline const qd_kernels *select_tier(void)
{
    qd_error err;
    release_fenced();
    qd_status status = qd_isa_select(tier_under_test, &err);
    if (status == QD_UNSUPPORTED && !getenv("QUANTD_TEST_TIER"))
        skip();
    assert_ok(status);
    return qd_active_kernels();
}

static inline int run_for_tier(const char *tier, const struct CMUnitTest *tests, size_t count)
{
    tier_under_test = tier;
    print_message("Tier %s\n", tier);
    seed_random();
    return _cmocka_run_group_tests(tier, tests, count, NULL, NULL);
}

/* Or for the one that QUANTD_TEST_TIER names. */
static inline int run_for_each_tier(const struct CMUnitTest *tests, size_t count)
{
    const char *chosen = getenv("QUANTD_TEST_TIER");
    if (chosen)
        return run_for_tier(chosen, tests, count);
    int failures = 0;
    for (size_t i = 0; qd_isa_at(i); i++)
        failures += run_for_tier(qd_isa_at(i), tests, count);
    return failures;
}

#endif
