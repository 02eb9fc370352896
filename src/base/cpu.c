#include "base/cpu.h"

#include <stdio.h>
#include <uv.h>

#include "base/cgroup.h"
#include "base/numbers.h"

/* libuv 1.44 knows no quota of cores, and of memory only the limit in cgroup v1. */
static qd_cgroup_limits own_limits(void)
{
    return qd_cgroup_read_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

size_t qd_cpu_count(void)
{
    size_t visible = uv_available_parallelism();
    size_t quota = own_limits().cores;
    return QD_MIN(visible, quota);
}

size_t qd_memory_capacity(void)
{
    size_t installed = uv_get_total_memory();
    size_t limit = own_limits().memory_bytes;
    return QD_MIN(installed, limit);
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
