#include "base/cgroup.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/numbers.h"

/* The `index`th number on a file's first line; 0 if there is none, as where cgroups say "max". */
static long read_number(const char *folder, const char *name, int index)
{
    char path[PATH_MAX];
    qd_error unused;
    FILE *file = qd_path_format(path, &unused, "%s/%s", folder, name) == QD_OK ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    char line[64];
    char *at = fgets(line, sizeof line, file);
    fclose(file);

    long number = 0;
    for (int i = 0; at && i <= index; i++)
        number = strtol(at, &at, 10);
    return number;
}

static void tighten(qd_cgroup_limits *limits, long quota, long period, long memory_bytes)
{
    if (quota > 0 && period > 0)
        limits->cores = QD_MIN(limits->cores, qd_ceil_div((size_t)quota, (size_t)period));
    if (memory_bytes > 0)
        limits->memory_bytes = QD_MIN(limits->memory_bytes, (size_t)memory_bytes);
}

static void tighten_by_v1(qd_cgroup_limits *limits, const char *mount)
{
    tighten(limits, read_number(mount, "cpu/cpu.cfs_quota_us", 0), read_number(mount, "cpu/cpu.cfs_period_us", 0),
            read_number(mount, "memory/memory.limit_in_bytes", 0));
}

static void tighten_by_v2(qd_cgroup_limits *limits, const char *group)
{
    tighten(limits, read_number(group, "cpu.max", 0), read_number(group, "cpu.max", 1),
            read_number(group, "memory.max", 0));
}

/* The group in the v2 hierarchy is on a line like "0::/system.slice/quantd.service". */
static bool find_group(const char *membership, const char *mount, char group[PATH_MAX])
{
    static const char mark[] = "0::/";
    FILE *file = fopen(membership, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, mark, strlen(mark)) == 0;
    fclose(file);
    if (!found)
        return false;
    line[strcspn(line, "\n")] = '\0';
    qd_error unused;
    return qd_path_format(group, &unused, "%s/%s", mount, line + strlen(mark)) == QD_OK;
}

qd_cgroup_limits qd_cgroup_read_limits(const char *membership, const char *mount)
{
    qd_cgroup_limits limits = {SIZE_MAX, SIZE_MAX};
    tighten_by_v1(&limits, mount);
    tighten_by_v2(&limits, mount);

    char group[PATH_MAX];
    if (!find_group(membership, mount, group))
        return limits;
    char *below_mount = group + strlen(mount);
    for (char *last = strrchr(below_mount, '/'); last; last = strrchr(below_mount, '/')) {
        tighten_by_v2(&limits, group);
        *last = '\0';
    }
    return limits;
}
