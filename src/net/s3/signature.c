#include "net/s3/signature.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

typedef struct mac {
    uint8_t bytes[SHA256_DIGEST_SIZE];
} mac;

static mac hmac(const void *key, size_t key_bytes, const char *text)
{
    struct hmac_sha256_ctx state;
    mac result;
    hmac_sha256_set_key(&state, key_bytes, key);
    hmac_sha256_update(&state, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&state, sizeof result.bytes, result.bytes);
    return result;
}

/* Each text is signed with the signature of the one before as its key. */
static qd_digest sign_in_turn(const char *key, const char *const *texts)
{
    mac last = hmac(key, strlen(key), *texts++);
    while (*texts)
        last = hmac(last.bytes, sizeof last.bytes, *texts++);
    qd_digest signature = {{0}};
    base16_encode_update(signature.hex, sizeof last.bytes, last.bytes);
    return signature;
}

qd_status qd_s3_sign(const qd_s3_signed *request, const qd_s3_credentials *credentials, qd_arena *arena,
                     const char *headers[QD_S3_MOST_SIGNED_HEADERS], qd_error *err)
{
    struct tm fields;
    char day[sizeof "20260301"];
    char moment[sizeof "20260301T093000Z"];
    gmtime_r(&request->moment, &fields);
    strftime(day, sizeof day, "%Y%m%d", &fields);
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &fields);

    /* They are sent as they are signed: in lower case, in order, and without spaces. */
    bool has_token = credentials->token[0] != '\0';
    const char *names = has_token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                                  : "host;x-amz-content-sha256;x-amz-date";
    headers[1] = qd_arena_printf(arena, "host:%s", request->address.host);
    headers[2] = qd_arena_printf(arena, "x-amz-content-sha256:%s", request->payload.hex);
    headers[3] = qd_arena_printf(arena, "x-amz-date:%s", moment);
    headers[4] = has_token ? qd_arena_printf(arena, "x-amz-security-token:%s", credentials->token) : NULL;
    const char *scope = qd_arena_printf(arena, "%s/%s/s3/aws4_request", day, request->region);
    const char *key = qd_arena_printf(arena, "AWS4%s", credentials->secret);
    QD_TRY(qd_arena_status(arena, err));

    const char *canonical =
        qd_arena_printf(arena, "%s\n%s\n%s\n%s\n%s\n%s\n%s%s\n%s\n%s", request->method, request->address.path,
                        request->query, headers[1], headers[2], headers[3], has_token ? headers[4] : "",
                        has_token ? "\n" : "", names, request->payload.hex);
    QD_TRY(qd_arena_status(arena, err));
    const char *summary = qd_arena_printf(arena, ALGORITHM "\n%s\n%s\n%s", moment, scope,
                                          qd_digest_bytes(canonical, strlen(canonical)).hex);
    QD_TRY(qd_arena_status(arena, err));

    qd_digest signature =
        sign_in_turn(key, (const char *[]){day, request->region, "s3", "aws4_request", summary, NULL});
    headers[0] = qd_arena_printf(arena, "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                                 credentials->key_id, scope, names, signature.hex);
    return qd_arena_status(arena, err);
}
