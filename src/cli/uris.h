/* The flags that say where a service may read, write and call back, and on what terms. */
#ifndef QD_CLI_URIS_H
#define QD_CLI_URIS_H

#include "net/uri/policy.h"

typedef struct qd_uri_settings {
    qd_uri_policy policy;    /* Parsing the options fills it, so deinit it even if that fails. */
    const char *secret_file; /* May be NULL. */
    double output_retry_s;
    double callback_retry_s;
} qd_uri_settings;

#define QD_DEFAULT_URI_SETTINGS ((qd_uri_settings){.output_retry_s = 30, .callback_retry_s = 24 * 60 * 60})

/* clang-format off */
#define QD_URI_OPTIONS(settings)                                                                                       \
    {"--allow-uri", "PREFIX", "a place to read from, write to or call back; repeatable (default: none)",               \
     .parse = qd_uri_policy_add, .target = &(settings)->policy},                                                       \
    {"--callback-secret-file", "FILE", "the key that signs callbacks (default: that of GET /callback-secret)",         \
     .text = &(settings)->secret_file},                                                                                \
    {"--callback-retry", "DURATION", "for how long to try a callback again (default: 1d)",                             \
     .seconds = &(settings)->callback_retry_s},                                                                        \
    {"--output-retry", "DURATION", "for how long to try each file of an output_uri again (default: 30s)",              \
     .seconds = &(settings)->output_retry_s}
/* clang-format on */

#endif
