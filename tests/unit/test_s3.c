/* The parts of the S3 client that send nothing. tests/python/test_s3.py has the rest. */
#include "net/s3/address.h"
#include "net/s3/upload.h"
#include "testing.h"

static qd_error err;

static void assert_address(const char *endpoint, const char *bucket, const char *key, const char *url)
{
    qd_arena arena = {0};
    qd_s3_address address;
    qd_s3_settings settings = {.endpoint = endpoint, .is_aws = true};
    assert_ok(qd_s3_address_find(&settings, bucket, key, &arena, &address, &err));
    assert_string_equal(qd_arena_printf(&arena, "%s%s%s", address.scheme, address.host, address.path), url);
    qd_arena_deinit(&arena);
}

static void test_aws_has_the_bucket_in_the_host_if_its_certificate_allows(void **state)
{
    (void)state;
    assert_address("https://s3.test", "plain-1", "a b/c", "https://plain-1.s3.test/a%20b/c");
    assert_address("https://s3.test", "plain-1", "", "https://plain-1.s3.test/");
    assert_address("https://s3.test", "with.dot", "a", "https://s3.test/with.dot/a");
    assert_address("https://s3.test", "Old_Style", "", "https://s3.test/Old_Style");
}

static void test_any_object_fits_ten_thousand_parts(void **state)
{
    (void)state;
    const uint64_t usual = 64 << 20;
    assert_int_equal(qd_s3_part_bytes(10000 * usual, 0), usual);
    const uint64_t sizes[] = {10000 * usual + 1, UINT64_C(5) << 40};
    for (size_t i = 0; i < QD_COUNT(sizes); i++)
        assert_int_equal(qd_ceil_div(sizes[i], qd_s3_part_bytes(sizes[i], 0)), 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_aws_has_the_bucket_in_the_host_if_its_certificate_allows),
        cmocka_unit_test(test_any_object_fits_ten_thousand_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
