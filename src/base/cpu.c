#include "base/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/numbers.h"

/* The `index`th number on a file's first line; 0 if there is none, as where cgroups say "max". */
static long read_number(const char *path, int index)
{
    char line[64];
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *at = fgets(line, sizeof line, file);
    fclose(file);

    long number = 0;
    for (int i = 0; at && i <= index; i++)
        number = strtol(at, &at, 10);
    return number;
}

/* libuv 1.44 counts only the affinity mask, so the quota is read here: cgroup v2 first, then v1. */
static size_t quota_cores(void)
{
    long quota = read_number("/sys/fs/cgroup/cpu.max", 0);
    long period = read_number("/sys/fs/cgroup/cpu.max", 1);
    if (quota <= 0) {
        quota = read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
        period = read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? qd_ceil_div((size_t)quota, (size_t)period) : SIZE_MAX;
}

size_t qd_cpu_count(void)
{
    size_t visible = uv_available_parallelism();
    size_t quota = quota_cores();
    return QD_MIN(visible, quota);
}

/* libuv 1.44 knows only cgroup v1, where no limit reads as a huge one. */
size_t qd_memory_capacity(void)
{
    long limit = read_number("/sys/fs/cgroup/memory.max", 0);
    if (limit <= 0)
        limit = read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", 0);
    size_t installed = uv_get_total_memory();
    return limit > 0 ? QD_MIN(installed, (size_t)limit) : installed;
}

void qd_cpu_name(char *name, size_t capacity)
{
    uv_cpu_info_t *cpus = NULL;
    int count = 0;
    bool known = uv_cpu_info(&cpus, &count) == 0 && count > 0;
    snprintf(name, capacity, "%s", known ? cpus[0].model : "unknown");
    if (known)
        uv_free_cpu_info(cpus, count);
}
