/* The running of `quantd serve`: the HTTP front end and its inference, as the guest of a host. */
#ifndef QD_CLI_SERVICE_H
#define QD_CLI_SERVICE_H

#include "api/server.h"
#include "cli/host.h"

typedef struct qd_service_settings {
    qd_host_settings host;
    qd_server_options server; /* What must be opened, such as its store, is filled in as the service starts. */
    const char *token_file;   /* May be NULL. */
    qd_tls_files tls;         /* Both, or neither. */
} qd_service_settings;

/* Prints where it listens once it is ready, and runs until SIGTERM or SIGINT. */
qd_status qd_service_run(const qd_service_settings *settings, qd_error *err);

#endif
