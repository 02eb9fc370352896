/* JSON text when memory is short. */
#include "base/json_text.h"
#include "testing.h"
#include "tests/tools/faults.h"

/* jansson allocates through base/json_text.c, and so comes here too. */
void *real_malloc(size_t bytes) __asm__("__real_malloc");
void *frail_malloc(size_t bytes) __asm__("__wrap_malloc");

void *frail_malloc(size_t bytes)
{
    return allocation_fails() ? NULL : real_malloc(bytes);
}

/* Returns false if it did not get as far as the first failure. */
static bool survive(const char *text, size_t first, size_t last)
{
    qd_error err;
    json_t *value = NULL;
    fail_allocations(first, last);
    qd_status status = qd_json_load(text, strlen(text), 0, &value, &err);
    char *again = qd_json_dump(value, JSON_COMPACT);
    bool has_failed = faults->calls >= first;
    fail_allocations(0, 0);

    assert_int_equal(status, value ? QD_OK : QD_OUT_OF_MEMORY);
    if (has_failed)
        assert_null(again);
    else
        assert_string_equal(again, text);
    free(again);
    json_decref(value);
    return has_failed;
}

/* Between them, the lengths make a buffer grow at each kind of byte: inside a token, at its end and just after it. */
static void any_allocation_may_fail(void **state)
{
    (void)state;
    static const char digits[] = "1234567890123456789012345678901234567890123456789012345678901234567890";
    for (int length = 1; length < (int)sizeof digits; length++) {
        char text[256];
        snprintf(text, sizeof text, "[%.*s,{\"%.*s\\n\xc3\xa9\":true}]", length % 18 + 1, digits, length, digits);
        size_t number = 1;
        while (survive(text, number, number) && survive(text, number, SIZE_MAX))
            number++;
        assert_true(number > 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
