/* The running of `quantd serve` and `quantd worker`: HTTP and inference, as the guest of a host. */
#ifndef QD_CLI_SERVICE_H
#define QD_CLI_SERVICE_H

#include "api/server.h"
#include "cli/host.h"

typedef struct qd_service_settings {
    qd_host_settings host;
    qd_server_options server; /* What must be opened, such as its store, is filled in as the service starts. */
    const char *listen;       /* NULL for no HTTP at all. */
    const char *token_file;   /* May be NULL. */
    bool no_auth;
    qd_tls_files tls; /* Both, or neither. */
} qd_service_settings;

/* clang-format off */
#define QD_ACCESS_OPTIONS(settings)                                                                                    \
    {"--token-file", "FILE", "require one of these bearer tokens, one a line", .text = &(settings)->token_file},       \
    {"--no-auth", .help = "require no token, even on an address that is not loopback", .flag = &(settings)->no_auth},  \
    {"--tls-cert", "FILE", "serve HTTPS with this certificate chain (PEM)", .text = &(settings)->tls.certificate},     \
    {"--tls-key", "FILE", "the certificate's private key (PEM)", .text = &(settings)->tls.key}
/* clang-format on */

/* Refuses settings that those options and the host's let through, and fills in the server's address. */
qd_status qd_service_check(qd_service_settings *settings, qd_error *err);

/* Prints where it listens once it is ready, and runs until SIGTERM or SIGINT. */
qd_status qd_service_run(const qd_service_settings *settings, qd_error *err);

#endif
