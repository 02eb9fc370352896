#include "worker/signature.h"

#include <ctype.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <string.h>

#include "archive/region.h"

static qd_status read_whole(const qd_region *file, const char *path, qd_secret *secret, qd_error *err)
{
    if (file->bytes > sizeof secret->bytes)
        return qd_fail(err, QD_INVALID_REQUEST, "%s has more than %zu bytes, which is too many for a secret", path,
                       sizeof secret->bytes);
    secret->count = file->bytes;
    QD_TRY(qd_region_read(file, 0, secret->bytes, secret->count, err));
    while (secret->count > 0 && isspace((unsigned char)secret->bytes[secret->count - 1]))
        secret->count--;
    return secret->count > 0 ? QD_OK : qd_fail(err, QD_INVALID_REQUEST, "%s is empty: put a secret in it", path);
}

qd_status qd_secret_read(const char *path, qd_secret *secret, qd_error *err)
{
    qd_region file;
    qd_status status = qd_region_open(path, path, &file, err);
    if (status == QD_OK)
        status = read_whole(&file, path, secret, err);
    qd_region_close(&file);
    if (status != QD_OK)
        qd_error_prefix(err, "--callback-secret-file");
    return status;
}

qd_status qd_secret_get(const char *path, qd_records *records, qd_secret *secret, qd_error *err)
{
    if (path)
        return qd_secret_read(path, secret, err);
    qd_id own;
    QD_TRY(records->outbox->secret(records, &own, err));
    secret->count = strlen(own.text);
    memcpy(secret->bytes, own.text, secret->count);
    return QD_OK;
}

qd_signature qd_sign(const qd_secret *secret, qd_timestamp moment, const char *body)
{
    int64_t seconds = moment / 1000;
    char lead[32];
    snprintf(lead, sizeof lead, "%" PRId64 ".", seconds);

    struct hmac_sha256_ctx hmac;
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_set_key(&hmac, secret->count, (const uint8_t *)secret->bytes);
    hmac_sha256_update(&hmac, strlen(lead), (const uint8_t *)lead);
    hmac_sha256_update(&hmac, strlen(body), (const uint8_t *)body);
    hmac_sha256_digest(&hmac, sizeof digest, digest);
    char hex[2 * sizeof digest + 1] = {0};
    base16_encode_update(hex, sizeof digest, digest);

    qd_signature signature;
    snprintf(signature.timestamp, sizeof signature.timestamp, "Quantd-Timestamp: %" PRId64, seconds);
    snprintf(signature.digest, sizeof signature.digest, "Quantd-Signature: sha256=%s", hex);
    return signature;
}
