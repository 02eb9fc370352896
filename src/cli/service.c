#include "cli/service.h"

#include <stdio.h>

#include "base/log.h"
#include "engine/devices.h"

typedef struct service {
    const qd_service_settings *settings;
    qd_server_options options;
    qd_server *server;
} service;

static void announce(const service *self)
{
    const qd_host_settings *host = &self->settings->host;
    const qd_scheduler_options *inference = &self->options.inference;
    qd_log(QD_LOG_INFO, "quantd %s started: data %s, workers %zu, threads %zu, device %s, tokens %s", QD_VERSION,
           host->data, host->pool.workers, qd_threads_count(inference->threads), qd_device_name(inference->device),
           self->options.tokens ? "required" : "not required");
    printf("listening on %s://%s\n", self->options.tls ? "https" : "http",
           qd_address_format(qd_server_address(self->server)).text);
    fflush(stdout);
}

static qd_status start(void *context, const qd_host_parts *parts, qd_error *err)
{
    service *self = context;
    const qd_compute_options *compute = &self->settings->host.compute;
    qd_server_options *options = &self->options;
    options->store = parts->store;
    options->pool = parts->pool;
    qd_complete_inference_limits(&options->inference.limits, &self->settings->host.pool);
    QD_TRY(qd_threads_create(compute->threads, &options->inference.threads, err));
    QD_TRY(qd_choose_device(compute->device, 0, &options->inference.device, err));
    QD_TRY(qd_server_create(options, &self->server, err));
    announce(self);
    return QD_OK;
}

static void reload_tokens(qd_tokens *tokens)
{
    size_t count;
    qd_error err;
    if (qd_tokens_reload(tokens, &count, &err) == QD_OK)
        qd_log(QD_LOG_INFO, "tokens reloaded: %zu in force", count);
    else
        qd_log(QD_LOG_ERROR, "the old tokens stay in force: %s", err.message);
}

static void reload_certificate(qd_tls *tls)
{
    qd_error err;
    if (qd_tls_reload(tls, &err) == QD_OK)
        qd_log(QD_LOG_INFO, "certificate reloaded");
    else
        qd_log(QD_LOG_ERROR, "the old certificate stays in use: %s", err.message);
}

static void reload(void *context)
{
    const qd_server_options *options = &((service *)context)->options;
    if (options->tokens)
        reload_tokens(options->tokens);
    if (options->tls)
        reload_certificate(options->tls);
    if (!options->tokens && !options->tls)
        qd_log(QD_LOG_INFO, "SIGHUP: there are no tokens and no certificate to reload");
}

static void begin_stop(void *context)
{
    service *self = context;
    if (self->server)
        qd_server_begin_stop(self->server);
}

static void finish(void *context)
{
    service *self = context;
    qd_server_destroy(self->server);
    qd_threads_destroy(self->options.inference.threads);
    qd_device_close(self->options.inference.device);
}

/* The secrets come first, so that a mistake in them is found before the store is touched. */
static qd_status run(service *self, qd_error *err)
{
    const qd_service_settings *settings = self->settings;
    if (settings->token_file)
        QD_TRY(qd_tokens_load(settings->token_file, &self->options.tokens, err));
    if (settings->tls.certificate)
        QD_TRY(qd_tls_load(settings->tls, &self->options.tls, err));
    const qd_guest guest = {self, .start = start, .reload = reload, .begin_stop = begin_stop, .finish = finish};
    return qd_host_run(&settings->host, &guest, err);
}

qd_status qd_service_run(const qd_service_settings *settings, qd_error *err)
{
    service self = {.settings = settings, .options = settings->server};
    qd_status status = run(&self, err);
    qd_tls_destroy(self.options.tls);
    qd_tokens_destroy(self.options.tokens);
    return status;
}
