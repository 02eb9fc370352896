/* The certificate that the service shows, which can be renewed as it runs. Safe from any thread. */
#ifndef QD_API_HTTP_TLS_H
#define QD_API_HTTP_TLS_H

#include <gnutls/gnutls.h>

#include "base/error.h"

/* TLS 1.2 and 1.3, with forward secrecy and authenticated encryption only. */
#define QD_TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-MAC-ALL:+AEAD:%SERVER_PRECEDENCE"

typedef struct qd_tls qd_tls;

/* A certificate and its key, as they were read at one time. */
typedef struct qd_identity qd_identity;

/* In PEM. The two may be one file. */
typedef struct qd_tls_files {
    const char *certificate; /* With any intermediate ones after it. */
    const char *key;
} qd_tls_files;

/* The paths must outlive it. A certificate that has expired is taken, with a warning in the log. */
qd_status qd_tls_load(qd_tls_files files, qd_tls **tls, qd_error *err);
void qd_tls_destroy(qd_tls *tls);

/* Reads the files again, for the sessions to come. After a failure the old certificate stays. */
qd_status qd_tls_reload(qd_tls *tls, qd_error *err);

/* Gives the present certificate to a session whose handshake has not begun. Release the result once that session is
 * over. NULL if memory is short. */
qd_identity *qd_tls_attach(qd_tls *tls, gnutls_session_t session);

/* Accepts NULL. */
void qd_identity_release(qd_identity *identity);

#endif
