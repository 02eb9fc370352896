#include "cli/service.h"

#include <stdio.h>

#include "base/log.h"
#include "engine/devices.h"

typedef struct service {
    const qd_service_settings *settings;
    qd_server_options options;
    qd_tokens *tokens;
    qd_server *server;
} service;

static void announce(const service *self)
{
    const qd_host_settings *host = &self->settings->host;
    const qd_scheduler_options *inference = &self->options.inference;
    qd_log(QD_LOG_INFO, "quantd %s started: data %s, workers %zu, threads %zu, device %s, tokens %s", QD_VERSION,
           host->data, host->pool.workers, qd_threads_count(inference->threads), qd_device_name(inference->device),
           self->tokens ? "required" : "not required");
    printf("listening on http://%s\n", qd_address_format(qd_server_address(self->server)).text);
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

qd_status qd_service_run(const qd_service_settings *settings, qd_error *err)
{
    service self = {.settings = settings, .options = settings->server};
    if (settings->token_file)
        QD_TRY(qd_tokens_load(settings->token_file, &self.tokens, err));
    self.options.tokens = self.tokens;
    const qd_guest guest = {.context = &self, .start = start, .begin_stop = begin_stop, .finish = finish};
    qd_status status = qd_host_run(&settings->host, &guest, err);
    qd_tokens_destroy(self.tokens);
    return status;
}
