/* JSON text when memory is short. */
#include "base/json_settings.h"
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

typedef struct saved_settings {
    const char *text;
    size_t bytes;
    qd_status status;
    const char *outcome; /* The object, or words of the refusal. */
} saved_settings;

#define SAVED(text) text, sizeof(text) - 1

/* Likewise. */
static bool survive_settings(const saved_settings *saved, size_t first, size_t last)
{
    qd_error err;
    json_t *object = NULL;
    fail_allocations(first, last);
    qd_status status = qd_json_parse_settings(saved->text, saved->bytes, "it", QD_INVALID_CONFIG, &object, &err);
    bool has_failed = faults->calls >= first;
    fail_allocations(0, 0);

    assert_int_equal(status, has_failed ? QD_OUT_OF_MEMORY : saved->status);
    assert_true((status == QD_OK) == (object != NULL));
    char *again = qd_json_dump(object, JSON_COMPACT);
    if (!has_failed)
        assert_non_null(strstr(again ? again : err.message, saved->outcome));
    free(again);
    json_decref(object);
    return has_failed;
}

static void any_allocation_for_settings_may_fail(void **state)
{
    (void)state;
    static const saved_settings cases[] = {
        {SAVED("\xff\xfe{\0\"\0K\0\"\0:\0\r\0\n\0[\0]\0}\0"), QD_OK, "{\"k\":[]}"},
        {SAVED("{\"Layers\": [{\"Match\": \"T\xfcr\"}]}"), QD_OK, "{\"layers\":[{\"match\":\"T\xc3\xbcr\"}]}"},
        /* So many keys that an object's table grows. */
        {SAVED("{\"A\":1,\"B\":2,\"C\":3,\"D\":4,\"E\":5,\"F\":6,\"G\":7,\"H\":8,\"I\":9}"), QD_OK, "\"h\":8,\"i\":9}"},
        {SAVED("{\"budget\": {\"k\": 1, \"K\": 2}}"), QD_INVALID_CONFIG, "twice"},
        {SAVED("\xef\xbb\xbf{\"k\": 1,\n}"), QD_INVALID_CONFIG, "comma"},
    };
    for (const saved_settings *saved = cases; saved < cases + QD_COUNT(cases); saved++) {
        size_t number = 1;
        while (survive_settings(saved, number, number) && survive_settings(saved, number, SIZE_MAX))
            number++;
        assert_true(number > 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_for_settings_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
