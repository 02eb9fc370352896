#include "cli/host.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/log.h"
#include "base/numbers.h"
#include "engine/devices.h"
#include "worker/courier.h"
#include "worker/signature.h"

enum {
    CORES_PER_WORKER = 4,
    DEFAULT_LEASE_S = 30,
    LONGEST_STOP_S = 20, /* Kubernetes allows 30 by default. */
};

static const int stop_signals[] = {SIGTERM, SIGINT};

typedef struct host {
    qd_host_parts parts;
    qd_courier *courier; /* NULL if no callback is allowed. Those in the store are then left to others. */
    const qd_guest *guest;
    uv_signal_t watchers[QD_COUNT(stop_signals)];
    size_t watcher_count;
    uv_signal_t hangup_watcher; /* Set up if it has `data`. */
    bool is_stopping;
} host;

qd_host_settings qd_host_defaults(void)
{
    return (qd_host_settings){
        .store = QD_DEFAULT_STORE,
        .pool.workers = QD_MAX(qd_cpu_count() / CORES_PER_WORKER, 1),
        .pool.lease_s = DEFAULT_LEASE_S,
        .pool.retention_s = INFINITY,
        .pool.limits = QD_DEFAULT_JOB_LIMITS,
        .uris = QD_DEFAULT_URI_SETTINGS,
    };
}

void qd_host_settings_deinit(qd_host_settings *settings)
{
    qd_uri_policy_deinit(&settings->uris.policy);
}

qd_status qd_host_check(const qd_host_settings *settings, qd_error *err)
{
    if (settings->pool.lease_s < 0.1)
        return qd_fail(err, QD_INVALID_REQUEST, "--lease must be at least 100ms");
    if (settings->pool.retention_s == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "--retention must be more than 0: leave it out to keep jobs for ever");
    return qd_storage_check(&settings->store, err);
}

/* Closes every handle that holds the loop, so that it returns once the job processes are gone. With the watchers
 * closed, a second signal ends the process at once. */
static void begin_stop(host *self)
{
    self->is_stopping = true;
    self->guest->begin_stop(self->guest->context);
    if (self->parts.pool)
        qd_pool_stop(self->parts.pool);
    for (size_t i = 0; i < self->watcher_count; i++)
        uv_close((uv_handle_t *)&self->watchers[i], NULL);
}

/* A server that hangs must not hold the process. Ending it here is as safe as a crash. */
static void *end_a_late_stop(void *unused)
{
    (void)unused;
    sleep(LONGEST_STOP_S);
    qd_log(QD_LOG_WARNING, "leaving without the store's answer, after %d seconds", LONGEST_STOP_S);
    _exit(EXIT_SUCCESS);
}

/* The thread takes no signals, so that ignore_hangups holds for it too. */
static void bound_the_stop(void)
{
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pthread_t thread;
    if (pthread_create(&thread, NULL, end_a_late_stop, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void on_stop_signal(uv_signal_t *watcher, int number)
{
    qd_log(QD_LOG_INFO, "stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    host *self = watcher->data;
    if (self->parts.store->is_shared)
        bound_the_stop();
    begin_stop(self);
}

static void on_hangup(uv_signal_t *watcher, int number)
{
    (void)number;
    const host *self = watcher->data;
    if (!self->is_stopping)
        self->guest->reload(self->guest->context);
}

static qd_status watch(host *self, uv_signal_t *watcher, uv_signal_cb on_signal, int number, qd_error *err)
{
    int code = uv_signal_init(self->parts.loop, watcher);
    if (code != 0)
        return qd_fail(err, QD_IO_ERROR, "cannot watch for signals: %s", uv_strerror(code));
    watcher->data = self;
    uv_signal_start(watcher, on_signal, number);
    return QD_OK;
}

static qd_status watch_signals(host *self, qd_error *err)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* A write past `ulimit -f` then fails, instead of ending the service. */
    /* This watcher outlasts the loop's run, so that SIGHUP does not cut short the requests that are draining. */
    QD_TRY(watch(self, &self->hangup_watcher, on_hangup, SIGHUP, err));
    uv_unref((uv_handle_t *)&self->hangup_watcher);
    for (; self->watcher_count < QD_COUNT(stop_signals); self->watcher_count++)
        QD_TRY(
            watch(self, &self->watchers[self->watcher_count], on_stop_signal, stop_signals[self->watcher_count], err));
    return QD_OK;
}

/* Closing the watcher makes the signal fatal again, so it is blocked first. The other threads have ended. */
static void ignore_hangups(host *self)
{
    if (!self->hangup_watcher.data)
        return;
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &hangup, NULL);
    uv_close((uv_handle_t *)&self->hangup_watcher, NULL);
    signal(SIGHUP, SIG_IGN);
    uv_run(self->parts.loop, UV_RUN_DEFAULT);
}

static qd_pool_options pool_options(const qd_host_settings *settings, bool has_gpu)
{
    qd_pool_options options = settings->pool;
    size_t share = QD_CLAMP(qd_cpu_count() / QD_MAX(options.workers, 1), 1, QD_MAX_THREADS);
    options.job_threads = settings->compute.threads ? settings->compute.threads : share;
    options.device = settings->compute.device;
    options.has_gpu = has_gpu;
    options.exports = (qd_export_terms){&settings->uris.policy, settings->uris.output_retry_s};
    qd_complete_job_limits(&options);
    return options;
}

static qd_status check_secret_file(const char *path, qd_error *err)
{
    qd_secret secret;
    return path ? qd_secret_read(path, &secret, err) : QD_OK;
}

static qd_status start_courier(host *self, const qd_uri_settings *uris, qd_error *err)
{
    if (!uris->policy.allows_http)
        return QD_OK;
    if (!uris->secret_file)
        qd_log(QD_LOG_INFO,
               "with no --callback-secret-file, callbacks are signed with the key of GET /callback-secret");
    const qd_courier_options options = {self->parts.store->records, &uris->policy, uris->secret_file,
                                        uris->callback_retry_s};
    return qd_courier_create(options, &self->courier, err);
}

static qd_status start(host *self, const qd_host_settings *settings, qd_error *err)
{
    qd_host_parts *parts = &self->parts;
    QD_TRY(watch_signals(self, err));
    QD_TRY(check_secret_file(settings->uris.secret_file, err));
    const qd_store_location *location = &settings->store;
    QD_TRY(location->database ? qd_store_open_shared(location, &parts->store, err)
                              : qd_store_open(location->folder, &parts->store, err));
    /* Archives are unpacked there. In a container, /tmp is often small, and in memory. */
    if (setenv("TMPDIR", parts->store->scratch.text, false) != 0)
        return qd_fail_memory(err);
    QD_TRY(qd_choose_device(settings->compute.device, 0, &parts->device, err));
    QD_TRY(qd_pool_create(parts->loop, parts->store, pool_options(settings, parts->device != NULL), &parts->pool, err));
    QD_TRY(start_courier(self, &settings->uris, err));
    return self->guest->start(self->guest->context, parts, err);
}

qd_status qd_host_run(const qd_host_settings *settings, const qd_guest *guest, qd_error *err)
{
    host self = {.parts.loop = uv_default_loop(), .guest = guest};
    if (!self.parts.loop)
        return qd_fail(err, QD_IO_ERROR, "cannot start the event loop");
    qd_status status = start(&self, settings, err);
    if (status != QD_OK)
        begin_stop(&self);
    uv_run(self.parts.loop, UV_RUN_DEFAULT);

    guest->finish(guest->context);
    qd_device_close(self.parts.device);
    qd_store_hang_up(self.parts.store);
    qd_pool_destroy(self.parts.pool);
    qd_courier_destroy(self.courier);
    qd_store_close(self.parts.store);
    ignore_hangups(&self);
    uv_loop_close(self.parts.loop);
    return status;
}
