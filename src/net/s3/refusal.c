#include "net/s3/refusal.h"

#include <string.h>

#include "base/numbers.h"
#include "net/retry.h"
#include "net/s3/client.h"

typedef struct meaning {
    const char *code;
    qd_status status;
    const char *text;
} meaning;

static const meaning busy = {"", QD_UNAVAILABLE, "the server cannot do it now"};
static const meaning unknown = {"", QD_URI_FAILED, "the server refuses"};

static const meaning meanings[] = {
    {"NoSuchKey", QD_NOT_FOUND, "there is no such object"},
    {"NoSuchBucket", QD_URI_FAILED, "there is no such bucket: create it, or correct its name"},
    {"AccessDenied", QD_URI_FAILED, "access is denied: see what the credentials' policy allows"},
    {"InvalidAccessKeyId", QD_URI_FAILED, "the server does not know the access key: check AWS_ACCESS_KEY_ID"},
    {"SignatureDoesNotMatch", QD_URI_FAILED,
     "the signature does not match: check AWS_SECRET_ACCESS_KEY, and that no proxy changes the host or the path"},
    {"InvalidToken", QD_URI_FAILED, "the session token is not valid: check AWS_SESSION_TOKEN"},
    {"ExpiredToken", QD_URI_FAILED, "the credentials have expired: get new ones"},
    {"RequestTimeTooSkewed", QD_URI_FAILED, "this machine's clock is too far from the server's: set it right"},
    {"PermanentRedirect", QD_URI_FAILED, "the bucket is in another region: set AWS_REGION"},
    {"NoSuchUpload", QD_UNAVAILABLE, "the server has lost the parts of the upload"},
    {"XAmzContentSHA256Mismatch", QD_UNAVAILABLE, "the bytes changed on their way"},
    {"RequestTimeout", QD_UNAVAILABLE, "the server tired of waiting for the bytes"},
    {"IncompleteBody", QD_UNAVAILABLE, "not all the bytes arrived"},
    {"OperationAborted", QD_UNAVAILABLE, "another request was in the way"},
    {"InternalError", QD_UNAVAILABLE, "the server failed"},
    {"SlowDown", QD_UNAVAILABLE, "the server asks for fewer requests"},
    {"ServiceUnavailable", QD_UNAVAILABLE, "the server is not ready"},
};

static const meaning *meaning_of(const qd_s3_call *call)
{
    for (size_t i = 0; i < QD_COUNT(meanings); i++)
        if (qd_s3_call_met(call, meanings[i].code))
            return &meanings[i];
    return call->status == 500 || qd_retry_may_help(call->status) ? &busy : &unknown;
}

/* NULL unless the request failed for being sent to, or signed for, another region than the bucket's. */
static const char *proper_region(const qd_s3_call *call)
{
    if (call->status != 301 && call->status != 307 && call->status != 400)
        return NULL;
    const char *region = qd_xml_text(call->fault, "Region");
    if (!region[0])
        region = qd_http_header(call->http, "x-amz-bucket-region");
    return region && strcmp(region, call->s3->settings.region) != 0 ? region : NULL;
}

static bool holds_secret(const char *text, const qd_s3_credentials *credentials)
{
    return strstr(text, credentials->secret) || (credentials->token[0] && strstr(text, credentials->token));
}

qd_status qd_s3_explain_refusal(const qd_s3_call *call, const qd_s3_credentials *credentials, qd_error *err)
{
    const char *region = proper_region(call);
    if (region)
        return qd_fail(err, QD_URI_FAILED, "the bucket is in the region %.64s, not %s: set AWS_REGION", region,
                       call->s3->settings.region);

    const meaning *cause = meaning_of(call);
    const char *code = qd_xml_text(call->fault, "Code");
    const char *message = qd_xml_text(call->fault, "Message");
    if (!code[0])
        return qd_fail(err, cause->status, "%s (%s answered %d, and gave no reason)", cause->text,
                       call->s3->settings.endpoint, call->status);
    if (!message[0] || holds_secret(message, credentials))
        return qd_fail(err, cause->status, "%s (%.64s)", cause->text, code);
    return qd_fail(err, cause->status, "%s (%.64s: %.300s)", cause->text, code, message);
}
