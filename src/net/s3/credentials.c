#include "net/s3/credentials.h"

#include <ctype.h>
#include <string.h>

#include "base/json_text.h"
#include "base/log.h"
#include "base/numbers.h"
#include "net/retry.h"
#include "net/s3/address.h"
#include "net/s3/xml.h"

enum {
    MARGIN_MS = 10 * 60 * 1000, /* How long before their end credentials are renewed, unless they are short-lived. */
    RESPITE_MS = 10 * 1000,     /* Between tries at that. */
    ISSUER_STALL_S = 10,
};

/* One request to an issuer. */
typedef struct errand {
    const qd_s3_settings *settings;
    qd_http *http;
    qd_arena arena;
    const char *proof;
    qd_s3_credentials *credentials;
} errand;

static bool copy_text(char *copy, size_t capacity, const char *text)
{
    return (size_t)snprintf(copy, capacity, "%s", text ? text : "") < capacity;
}

static bool set_keys(qd_s3_credentials *self, const char *key_id, const char *secret, const char *token)
{
    return copy_text(self->key_id, sizeof self->key_id, key_id) && self->key_id[0] &&
           copy_text(self->secret, sizeof self->secret, secret) && self->secret[0] &&
           copy_text(self->token, sizeof self->token, token);
}

/* RFC 3339. A fraction of a second is dropped. */
static bool set_expiry(qd_s3_credentials *self, const char *text)
{
    struct tm fields = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &fields))
        return false;
    long offset_s = fields.tm_gmtoff;
    self->expires_at = ((qd_timestamp)timegm(&fields) - offset_s) * 1000;
    return true;
}

static qd_status read_proof(errand *self, qd_error *err)
{
    const char *path = self->settings->proof_file;
    self->proof = self->settings->proof;
    if (!path)
        return QD_OK;
    char *text = qd_arena_alloc(&self->arena, QD_S3_MOST_TOKEN_BYTES, 1);
    if (!text)
        return qd_fail_memory(err);
    FILE *file = fopen(path, "re");
    if (!file)
        return qd_fail_errno(err, "cannot read the token in %s", path);
    size_t bytes = fread(text, 1, QD_S3_MOST_TOKEN_BYTES, file);
    fclose(file);
    if (bytes == 0 || bytes == QD_S3_MOST_TOKEN_BYTES)
        return qd_fail(err, QD_URI_FAILED, "%s does not hold a token", path);
    while (bytes > 0 && isspace((unsigned char)text[bytes - 1]))
        text[--bytes] = '\0';
    self->proof = text;
    return QD_OK;
}

static qd_status fail_refused(const errand *self, int status, const char *code, const char *message, qd_error *err)
{
    bool is_passing = status >= 500 || qd_retry_may_help(status) || strcmp(code, "Throttling") == 0 ||
                      strcmp(code, "IDPCommunicationError") == 0;
    bool is_fit = !self->proof || !strstr(message, self->proof);
    return qd_fail(err, is_passing ? QD_UNAVAILABLE : QD_URI_FAILED, "it answered %d%s%s%s%.300s", status,
                   code[0] ? " " : "", code, is_fit && message[0] ? ": " : "", is_fit ? message : "");
}

static qd_status fail_malformed(qd_error *err)
{
    return qd_fail(err, QD_URI_FAILED, "its answer does not hold credentials");
}

static qd_status ask_sts(errand *self, qd_error *err)
{
    const qd_s3_settings *settings = self->settings;
    qd_arena *arena = &self->arena;
    char *form = qd_arena_printf(
        arena, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s&RoleSessionName=%s&WebIdentityToken=%s",
        qd_s3_encode(arena, settings->role, ""), qd_s3_encode(arena, settings->session_name, ""),
        qd_s3_encode(arena, self->proof, ""));
    QD_TRY(qd_arena_status(arena, err));
    const char *headers[] = {"Content-Type: application/x-www-form-urlencoded", NULL};
    qd_http_request request = {"POST", settings->issuer_url, headers, .body = qd_http_body_of_text(form)};
    qd_http_answer answer;
    const qd_xml *document;
    QD_TRY(qd_http_send(self->http, &request, &answer, err));
    QD_TRY(qd_xml_parse(answer.body, answer.bytes, arena, &document, err));

    const qd_xml *fault = qd_xml_child(document->first_child, "Error");
    if (!qd_http_is_success(answer.status))
        return fail_refused(self, answer.status, qd_xml_text(fault, "Code"), qd_xml_text(fault, "Message"), err);
    const qd_xml *result = qd_xml_child(document->first_child, "AssumeRoleWithWebIdentityResult");
    const qd_xml *keys = qd_xml_child(result, "Credentials");
    bool is_whole = set_keys(self->credentials, qd_xml_text(keys, "AccessKeyId"), qd_xml_text(keys, "SecretAccessKey"),
                             qd_xml_text(keys, "SessionToken")) &&
                    set_expiry(self->credentials, qd_xml_text(keys, "Expiration"));
    return is_whole ? QD_OK : fail_malformed(err);
}

static const char *member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static qd_status ask_agent(errand *self, qd_error *err)
{
    const char *headers[] = {self->proof ? qd_arena_printf(&self->arena, "Authorization: %s", self->proof) : NULL,
                             NULL};
    QD_TRY(qd_arena_status(&self->arena, err));
    qd_http_answer answer;
    QD_TRY(qd_http_send(self->http, &(qd_http_request){"GET", self->settings->issuer_url, .headers = headers}, &answer,
                        err));
    if (!qd_http_is_success(answer.status))
        return fail_refused(self, answer.status, "", answer.body, err);

    /* The parser's own message would quote the text. */
    json_t *keys;
    qd_status status = qd_json_load(answer.body, answer.bytes, 0, &keys, err);
    if (status != QD_OK)
        return status == QD_OUT_OF_MEMORY ? status : fail_malformed(err);
    bool is_whole = set_keys(self->credentials, member(keys, "AccessKeyId"), member(keys, "SecretAccessKey"),
                             member(keys, "Token")) &&
                    set_expiry(self->credentials, member(keys, "Expiration"));
    json_decref(keys);
    return is_whole ? QD_OK : fail_malformed(err);
}

static qd_status run_errand(errand *self, qd_http_options options, qd_error *err)
{
    bool is_agent = self->settings->identity == QD_S3_CONTAINER;
    options.is_direct = is_agent;
    options.stall_s = options.stall_s > 0 ? options.stall_s : ISSUER_STALL_S;
    QD_TRY(read_proof(self, err));
    QD_TRY(qd_http_create(&options, &self->http, err));
    if (is_agent)
        QD_TRY_IN(ask_agent(self, err), err, "no credentials from AWS_CONTAINER_CREDENTIALS_FULL_URI");
    else
        QD_TRY_IN(ask_sts(self, err), err, "no credentials from STS for the role %s", self->settings->role);
    return QD_OK;
}

static qd_status renew(qd_s3_keyring *self, qd_http_options options, qd_s3_credentials *credentials, qd_error *err)
{
    qd_s3_credentials fresh = {0};
    errand trip = {.settings = self->settings, .credentials = &fresh};
    qd_status status = run_errand(&trip, options, err);
    qd_http_destroy(trip.http);
    qd_arena_deinit(&trip.arena);
    QD_TRY(status);

    qd_timestamp half_life_ms = (fresh.expires_at - qd_timestamp_now()) / 2;
    *credentials = fresh;
    pthread_mutex_lock(&self->lock);
    self->current = fresh;
    self->renew_at = fresh.expires_at - QD_MIN(half_life_ms, MARGIN_MS);
    pthread_mutex_unlock(&self->lock);
    return QD_OK;
}

/* No thread waits for another's request. One renews in good time, and the others go on with what there is. */
static qd_status get_temporary(qd_s3_keyring *self, qd_http_options options, qd_s3_credentials *credentials,
                               qd_error *err)
{
    qd_timestamp now = qd_timestamp_now();
    pthread_mutex_lock(&self->lock);
    *credentials = self->current;
    bool is_due = now >= self->renew_at || now >= credentials->expires_at;
    if (is_due)
        self->renew_at = now + RESPITE_MS;
    pthread_mutex_unlock(&self->lock);

    if (!is_due || renew(self, options, credentials, err) == QD_OK)
        return QD_OK;
    if (qd_timestamp_now() >= credentials->expires_at)
        return qd_error_failure(err);
    qd_log(QD_LOG_WARNING, "the credentials for S3 end at %s, and could not be renewed yet: %s",
           qd_timestamp_format(credentials->expires_at).text, err->message);
    return QD_OK;
}

qd_status qd_s3_keyring_get(qd_s3_keyring *keyring, qd_http_options options, qd_s3_credentials *credentials,
                            qd_error *err)
{
    const qd_s3_settings *settings = keyring->settings;
    if (settings->identity != QD_S3_KEYS)
        return get_temporary(keyring, options, credentials, err);
    if (!set_keys(credentials, settings->key_id, settings->secret, settings->session_token))
        return qd_fail(err, QD_URI_FAILED, "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY or AWS_SESSION_TOKEN is too long");
    return QD_OK;
}

bool qd_s3_keyring_discard(qd_s3_keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    keyring->current.expires_at = 0;
    pthread_mutex_unlock(&keyring->lock);
    return keyring->settings->identity != QD_S3_KEYS;
}
