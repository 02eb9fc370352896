/* The limits that control groups put on a process: those of its container, or of its systemd unit and the slices above.
 */
#ifndef QD_BASE_CGROUP_H
#define QD_BASE_CGROUP_H

#include <stddef.h>

/* Each is SIZE_MAX where there is no limit. */
typedef struct qd_cgroup_limits {
    size_t cores; /* Rounded up. */
    size_t memory_bytes;
} qd_cgroup_limits;

/* `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. With cgroup v2, the tightest
 * limit of the process's group and those above it counts. With v1, only those at the top do, which are a container's.
 * What cannot be read is no limit. */
qd_cgroup_limits qd_cgroup_read_limits(const char *membership, const char *mount);

#endif
