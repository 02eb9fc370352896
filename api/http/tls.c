#include "api/http/tls.h"

#include <gnutls/x509.h>
#include <stdatomic.h>
#include <time.h>
#include <uv.h>

#include "base/log.h"
#include "base/memory.h"

struct qd_identity {
    atomic_size_t holders;
    gnutls_certificate_credentials_t credentials;
};

struct qd_tls {
    qd_tls_files files;
    uv_mutex_t lock; /* Guards `identity`. */
    qd_identity *identity;
};

/* What the two files hold. */
typedef struct key_pair {
    gnutls_x509_crt_t *chain;
    unsigned chain_count;
    gnutls_x509_privkey_t key;
} key_pair;

static void pair_deinit(key_pair *pair)
{
    for (unsigned i = 0; pair->chain && i < pair->chain_count; i++)
        gnutls_x509_crt_deinit(pair->chain[i]);
    gnutls_free(pair->chain);
    gnutls_x509_privkey_deinit(pair->key);
}

static qd_status read_chain(const char *path, key_pair *pair, qd_error *err)
{
    gnutls_datum_t text;
    if (gnutls_load_file(path, &text) < 0)
        return qd_fail_errno(err, "cannot read it");
    int code = gnutls_x509_crt_list_import2(&pair->chain, &pair->chain_count, &text, GNUTLS_X509_FMT_PEM, 0);
    gnutls_free(text.data);
    if (code < 0)
        return qd_fail(err, QD_INVALID_REQUEST, "it must hold a certificate in PEM form (%s)", gnutls_strerror(code));
    if (gnutls_x509_crt_get_expiration_time(pair->chain[0]) < time(NULL))
        qd_log(QD_LOG_WARNING, "the certificate %s has expired, so clients will refuse it", path);
    return QD_OK;
}

static qd_status read_key(const char *path, key_pair *pair, qd_error *err)
{
    if (gnutls_x509_privkey_init(&pair->key) < 0)
        return qd_fail_memory(err);
    gnutls_datum_t text;
    if (gnutls_load_file(path, &text) < 0)
        return qd_fail_errno(err, "cannot read it");
    int code = gnutls_x509_privkey_import2(pair->key, &text, GNUTLS_X509_FMT_PEM, NULL, 0);
    gnutls_memset(text.data, 0, text.size);
    gnutls_free(text.data);
    if (code < 0)
        return qd_fail(err, QD_INVALID_REQUEST, "it must hold a private key in PEM form, with no password");
    return QD_OK;
}

static qd_status read_credentials(qd_tls_files files, key_pair *pair, qd_identity *identity, qd_error *err)
{
    QD_TRY_IN(read_chain(files.certificate, pair, err), err, "the certificate file %s", files.certificate);
    QD_TRY_IN(read_key(files.key, pair, err), err, "the key file %s", files.key);
    if (gnutls_certificate_allocate_credentials(&identity->credentials) < 0)
        return qd_fail_memory(err);
    int code = gnutls_certificate_set_x509_key(identity->credentials, pair->chain, (int)pair->chain_count, pair->key);
    if (code == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return qd_fail(err, QD_INVALID_REQUEST, "the key in %s does not match the first certificate in %s", files.key,
                       files.certificate);
    if (code < 0)
        return qd_fail(err, QD_INVALID_REQUEST, "cannot use %s with %s: %s", files.certificate, files.key,
                       gnutls_strerror(code));
    return QD_OK;
}

void qd_identity_release(qd_identity *identity)
{
    if (!identity || --identity->holders > 0)
        return;
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    qd_free(identity);
}

qd_status qd_tls_reload(qd_tls *tls, qd_error *err)
{
    qd_identity *fresh = QD_NEW(qd_identity);
    if (!fresh)
        return qd_fail_memory(err);
    fresh->holders = 1;
    key_pair pair = {0};
    qd_status status = read_credentials(tls->files, &pair, fresh, err);
    pair_deinit(&pair);
    if (status != QD_OK) {
        qd_identity_release(fresh);
        return status;
    }
    uv_mutex_lock(&tls->lock);
    qd_identity_release(tls->identity);
    tls->identity = fresh;
    uv_mutex_unlock(&tls->lock);
    return QD_OK;
}

qd_status qd_tls_load(qd_tls_files files, qd_tls **tls, qd_error *err)
{
    qd_tls *loaded = QD_NEW(qd_tls);
    if (!loaded || uv_mutex_init(&loaded->lock) != 0) {
        qd_free(loaded);
        return qd_fail_memory(err);
    }
    loaded->files = files;
    qd_status status = qd_tls_reload(loaded, err);
    if (status == QD_OK)
        *tls = loaded;
    else
        qd_tls_destroy(loaded);
    return status;
}

void qd_tls_destroy(qd_tls *tls)
{
    if (!tls)
        return;
    qd_identity_release(tls->identity);
    uv_mutex_destroy(&tls->lock);
    qd_free(tls);
}

qd_identity *qd_tls_attach(qd_tls *tls, gnutls_session_t session)
{
    uv_mutex_lock(&tls->lock);
    qd_identity *identity = tls->identity;
    identity->holders++;
    uv_mutex_unlock(&tls->lock);
    if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials) == 0)
        return identity;
    qd_identity_release(identity);
    return NULL;
}
