/* Credentials, and a keyring that renews temporary ones before they expire. Safe from any thread. */
#ifndef QD_NET_S3_CREDENTIALS_H
#define QD_NET_S3_CREDENTIALS_H

#include <pthread.h>

#include "base/timestamp.h"
#include "net/http.h"
#include "net/s3/settings.h"

enum {
    QD_S3_MOST_TOKEN_BYTES = 16 * 1024
};

typedef struct qd_s3_credentials {
    char key_id[256];
    char secret[256];
    char token[QD_S3_MOST_TOKEN_BYTES]; /* May be empty. */
    qd_timestamp expires_at;
} qd_s3_credentials;

/* Set the settings and the lock, and zero the rest, to start. */
typedef struct qd_s3_keyring {
    const qd_s3_settings *settings;
    pthread_mutex_t lock;
    qd_s3_credentials current;
    qd_timestamp renew_at;
} qd_s3_keyring;

/* It may ask the issuer, once and with these options; QD_UNAVAILABLE if that is worth another try. While the old
 * credentials last, a failure to renew them is only logged. */
qd_status qd_s3_keyring_get(qd_s3_keyring *keyring, qd_http_options options, qd_s3_credentials *credentials,
                            qd_error *err);

/* For when the server finds that they have expired. False if there is no way to get others. */
bool qd_s3_keyring_discard(qd_s3_keyring *keyring);

#endif
