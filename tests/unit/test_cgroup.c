/* The limits of control groups, read from folders that imitate the kernel's. */
#include <libgen.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "store/path.h"
#include "testing.h"

static qd_error err;
static qd_local_path folder;

static int set_up(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    assert_ok(qd_local_path_join(&folder, temporary ? temporary : "/tmp", "quantd-cgroup-XXXXXX", &err));
    assert_non_null(mkdtemp(folder.text));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    qd_local_path_remove(&folder);
    return 0;
}

static void put(const char *name, const char *text)
{
    qd_local_path path;
    assert_ok(qd_local_path_join(&path, folder.text, name, &err));
    qd_local_path parent = path;
    assert_ok(qd_make_folders(dirname(parent.text), &err));
    assert_ok(qd_file_write(path.text, text, strlen(text), QD_NO_SYNC, &err));
}

static void assert_limits(size_t cores, size_t memory_bytes)
{
    qd_local_path membership;
    assert_ok(qd_local_path_join(&membership, folder.text, "membership", &err));
    qd_cgroup_limits limits = qd_cgroup_read_limits(membership.text, folder.text);
    assert_int_equal(limits.cores, cores);
    assert_int_equal(limits.memory_bytes, memory_bytes);
}

static void a_unit_has_the_tightest_limits_of_itself_and_its_slices(void **state)
{
    (void)state;
    put("membership", "1:name=systemd:/other.slice\n0::/system.slice/quantd.service\n");
    put("other.slice/memory.max", "1\n");
    put("system.slice/quantd.service/cpu.max", "max 100000\n");
    put("system.slice/quantd.service/memory.max", "max\n");
    assert_limits(SIZE_MAX, SIZE_MAX);

    put("system.slice/quantd.service/cpu.max", "250000 100000\n");
    put("system.slice/quantd.service/memory.max", "8000\n");
    assert_limits(3, 8000);

    put("system.slice/cpu.max", "800000 100000\n");
    put("system.slice/memory.max", "4000\n");
    assert_limits(3, 4000);
}

static void a_container_has_its_limits_at_the_top_whatever_its_group_is_called(void **state)
{
    (void)state;
    put("cpu.max", "50000 100000\n");
    put("memory.max", "1000\n");
    assert_limits(1, 1000);
    put("membership", "0::/\n");
    assert_limits(1, 1000);
    put("membership", "0::/the/name/on/the/host\n");
    assert_limits(1, 1000);
}

static void version_1_is_read_too(void **state)
{
    (void)state;
    put("membership", "4:memory:/docker/1\n1:cpu:/docker/1\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("memory/memory.limit_in_bytes", "2000\n");
    assert_limits(SIZE_MAX, 2000);
    put("cpu/cpu.cfs_quota_us", "200000\n");
    assert_limits(2, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_unit_has_the_tightest_limits_of_itself_and_its_slices, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_container_has_its_limits_at_the_top_whatever_its_group_is_called, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(version_1_is_read_too, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
