/* What every long-running command has: the store, the pool that runs its jobs, their flags, and the signals.
 * A command adds its own part, such as the HTTP front end, as a guest. */
#ifndef QD_CLI_HOST_H
#define QD_CLI_HOST_H

#include "base/log.h"
#include "cli/limits.h"
#include "cli/options.h"
#include "cli/storage.h"
#include "cli/uris.h"
#include "device/device.h"
#include "worker/pool.h"

enum {
    QD_MAX_WORKERS = 256
};

typedef struct qd_host_settings {
    qd_store_location store;
    qd_compute_options compute;
    qd_pool_options pool; /* Its threads and its device are taken from `compute`. */
    qd_uri_settings uris;
    qd_log_options log;
} qd_host_settings;

qd_host_settings qd_host_defaults(void);
void qd_host_settings_deinit(qd_host_settings *settings);

/* Refuses settings that the table of options lets through. */
qd_status qd_host_check(const qd_host_settings *settings, qd_error *err);

/* clang-format off */
#define QD_HOST_OPTIONS(settings)                                                                                      \
    {"--data", "DIR", "the store; with --database, only scratch files and a cache (default: ./quantd-data)",           \
     .text = &(settings)->store.folder},                                                                               \
    QD_SHARED_STORE_OPTIONS(&(settings)->store),                                                                       \
    {"--blob-cache", "SIZE", "how much of the bucket to keep in the data folder (default: 10GiB)",                     \
     .bytes = &(settings)->store.cache_bytes},                                                                         \
    {"--workers", "N", "jobs at a time (default: one for every four cores)",                                           \
     .count = &(settings)->pool.workers, .most = QD_MAX_WORKERS},                                                      \
    {"--lease", "DURATION", "after how long a silent worker's job goes to another (default: 30s)",                     \
     .seconds = &(settings)->pool.lease_s},                                                                            \
    {"--retention", "DURATION", "how long to keep ended jobs, and files that only they have (default: for ever)",      \
     .seconds = &(settings)->pool.retention_s},                                                                        \
    {"--log-format", "text|json", "the form of the lines on standard error (default: text)",                           \
     .parse = qd_log_parse_format, .target = &(settings)->log},                                                        \
    {"--log-level", "LEVEL", "the least that is logged: debug, info, warning or error (default: info)",                \
     .parse = qd_log_parse_level, .target = &(settings)->log},                                                         \
    QD_URI_OPTIONS(&(settings)->uris),                                                                                 \
    QD_JOB_LIMIT_OPTIONS(&(settings)->pool.limits),                                                                    \
    QD_COMPUTE_OPTIONS(&(settings)->compute)
/* clang-format on */

/* The host owns these, and they last until the guest has finished. */
typedef struct qd_host_parts {
    uv_loop_t *loop;
    qd_store *store;
    qd_pool *pool;
    qd_device *device; /* NULL for the CPU. */
} qd_host_parts;

/* All are called on the main thread. The last two are called once each, also after a failed start. */
typedef struct qd_guest {
    void *context;
    qd_status (*start)(void *context, const qd_host_parts *parts, qd_error *err);
    void (*reload)(void *context);     /* On SIGHUP, until the stop. */
    void (*begin_stop)(void *context); /* Closes what it has on the loop. Must not block. */
    void (*finish)(void *context);     /* The job processes are gone. May block. */
} qd_guest;

/* Runs until SIGTERM or SIGINT. Call it on the main thread. */
qd_status qd_host_run(const qd_host_settings *settings, const qd_guest *guest, qd_error *err);

#endif
