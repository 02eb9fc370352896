#include "api/metrics/process.h"

#include <dirent.h>
#include <sys/resource.h>
#include <uv.h>

#include "base/cpu.h"

static double seconds_of(struct timeval span)
{
    return (double)span.tv_sec + (double)span.tv_usec / 1e6;
}

static void expose_time(qd_exposition *out)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0)
        return;
    qd_expose_family(out, "process_cpu_seconds_total", "counter", "CPU time of the service, without its jobs.");
    qd_expose_sample(out, QD_NO_LABELS, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
}

static void expose_memory(qd_exposition *out)
{
    size_t bytes;
    if (uv_resident_set_memory(&bytes) == 0)
        qd_expose_gauge(out, "process_resident_memory_bytes", "Memory of the service, without its jobs.",
                        (double)bytes);
    qd_expose_gauge(out, "quantd_memory_capacity_bytes", "Memory of the machine, or the container's limit.",
                    (double)qd_memory_capacity());
}

static void expose_descriptors(qd_exposition *out)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        qd_expose_gauge(out, "process_max_fds", "The limit on open descriptors.", (double)limit.rlim_cur);

    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    int count = -1; /* The listing has one of its own. */
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        count += entry->d_name[0] != '.';
    closedir(listing);
    qd_expose_gauge(out, "process_open_fds", "Open descriptors.", count);
}

void qd_expose_process(qd_exposition *out)
{
    expose_time(out);
    expose_memory(out);
    expose_descriptors(out);
}
