/* What all the operations of a client share. */
#ifndef QD_NET_S3_CLIENT_H
#define QD_NET_S3_CLIENT_H

#include "net/s3/credentials.h"
#include "net/s3/s3.h"

enum {
    QD_S3_MOST_IDLE = 8
};

struct qd_s3 {
    qd_arena arena;
    qd_s3_settings settings;
    qd_s3_keyring keyring;

    pthread_mutex_t lock;
    qd_http *idle[QD_S3_MOST_IDLE]; /* Kept for their open connections. */
    size_t idle_count;
};

/* Its options are still to be set. */
qd_status qd_s3_borrow_http(qd_s3 *s3, qd_http **http, qd_error *err);
void qd_s3_return_http(qd_s3 *s3, qd_http *http);

#endif
