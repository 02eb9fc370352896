#include "cli/service.h"

#include <stdio.h>

#include "base/log.h"

typedef struct service {
    const qd_service_settings *settings;
    qd_server_options options;
    qd_server *server;
} service;

static qd_status choose_address(qd_service_settings *settings, qd_error *err)
{
    qd_address *address = &settings->server.address;
    QD_TRY_IN(qd_address_parse(settings->listen, address, err), err, "--listen");
    if (settings->token_file || settings->no_auth)
        return QD_OK;
    settings->server.local_listen = settings->listen;
    if (qd_address_is_loopback(address))
        return QD_OK;
    return qd_fail(err, QD_INVALID_REQUEST,
                   "%s is not a loopback address, so other machines can reach it: give --token-file FILE, or --no-auth "
                   "to let everybody in",
                   settings->listen);
}

qd_status qd_service_check(qd_service_settings *settings, qd_error *err)
{
    if (!settings->tls.certificate != !settings->tls.key)
        return qd_fail(err, QD_INVALID_REQUEST, "--tls-cert and --tls-key go together: give both, or neither");
    if (settings->token_file && settings->no_auth)
        return qd_fail(err, QD_INVALID_REQUEST, "--token-file and --no-auth contradict each other: give one");
    QD_TRY(qd_host_check(&settings->host, err));
    return settings->listen ? choose_address(settings, err) : QD_OK;
}

static qd_status start_front_end(service *self, qd_error *err)
{
    const qd_host_settings *host = &self->settings->host;
    qd_scheduler_options *inference = &self->options.inference;
    qd_complete_inference_limits(&inference->limits, &host->pool);
    QD_TRY(qd_threads_create(host->compute.threads, &inference->threads, err));
    QD_TRY(qd_server_create(&self->options, &self->server, err));
    qd_log(QD_LOG_INFO, "quantd %s started: data %s, workers %zu, threads %zu, device %s, tokens %s", QD_VERSION,
           host->store.folder, host->pool.workers, qd_threads_count(inference->threads),
           qd_device_name(inference->device), self->options.tokens ? "required" : "not required");
    return QD_OK;
}

static qd_status start_worker(service *self, qd_error *err)
{
    const qd_host_settings *host = &self->settings->host;
    if (self->settings->listen)
        QD_TRY(qd_server_create(&self->options, &self->server, err));
    qd_log(QD_LOG_INFO, "quantd %s started as a worker: data %s, workers %zu, device %s", QD_VERSION,
           host->store.folder, host->pool.workers, qd_device_name(self->options.inference.device));
    return QD_OK;
}

static qd_status start(void *context, const qd_host_parts *parts, qd_error *err)
{
    service *self = context;
    qd_server_options *options = &self->options;
    options->store = parts->store;
    options->pool = parts->pool;
    options->uris = &self->settings->host.uris.policy;
    options->has_secret_file = self->settings->host.uris.secret_file != NULL;
    options->inference.device = parts->device;
    QD_TRY(options->is_for_worker ? start_worker(self, err) : start_front_end(self, err));
    if (!self->server)
        return QD_OK;
    printf("listening on %s://%s\n", options->tls ? "https" : "http",
           qd_address_format(qd_server_address(self->server)).text);
    fflush(stdout);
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
