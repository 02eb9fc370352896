/* What the AWS_* variables say. One that is empty counts as unset. */
#ifndef QD_NET_S3_SETTINGS_H
#define QD_NET_S3_SETTINGS_H

#include "base/arena.h"

typedef enum qd_s3_identity {
    QD_S3_KEYS,         /* The credentials are in the environment. */
    QD_S3_WEB_IDENTITY, /* STS gives them, for a service account's token. */
    QD_S3_CONTAINER,    /* An agent on the node gives them. */
} qd_s3_identity;

/* Texts that are not set are NULL. */
typedef struct qd_s3_settings {
    const char *region;
    const char *endpoint; /* A URL, with no slash at its end. */
    bool is_aws;          /* Whether that is the default. */
    const char *ca_file;
    long most_attempts;

    qd_s3_identity identity;
    const char *key_id;
    const char *secret;
    const char *session_token;
    const char *issuer_url; /* Of STS or the agent. */
    const char *role;
    const char *session_name;
    const char *proof_file; /* Has the token to show the issuer. Kubernetes renews it. */
    const char *proof;      /* That token, if there is no file. */
} qd_s3_settings;

/* The texts are copied to the arena. QD_INVALID_CONFIG names the variable that is wrong or missing. */
qd_status qd_s3_settings_read(qd_arena *arena, qd_s3_settings *settings, qd_error *err);

#endif
