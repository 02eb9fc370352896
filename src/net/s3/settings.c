#include "net/s3/settings.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "net/http.h"

static const char *const white_space = " \t\r\n";

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && value[strspn(value, white_space)];
}

static const char *either(const char *name, const char *fallback)
{
    return is_set(name) ? name : fallback;
}

/* Without the line's end that a Kubernetes secret so often has. Gives "" if the arena fails. */
static const char *variable(qd_arena *arena, const char *name)
{
    const char *value = getenv(name);
    if (!value || !is_set(name))
        return NULL;
    value += strspn(value, white_space);
    size_t bytes = strlen(value);
    while (strchr(white_space, value[bytes - 1]))
        bytes--;
    const char *copy = qd_arena_copy(arena, value, bytes);
    return copy ? copy : "";
}

static qd_status require(qd_arena *arena, const char *name, const char *partner, const char **value, qd_error *err)
{
    *value = variable(arena, name);
    return *value ? QD_OK : qd_fail(err, QD_INVALID_CONFIG, "%s is set, so %s must be set too", partner, name);
}

static qd_status read_endpoint(qd_arena *arena, const char *service, const char *name, const char *region,
                               const char **endpoint, qd_error *err)
{
    name = either(name, "AWS_ENDPOINT_URL");
    const char *url = variable(arena, name);
    if (!url)
        url = qd_arena_printf(arena, "https://%s.%s.amazonaws.com%s", service, region,
                              strncmp(region, "cn-", strlen("cn-")) == 0 ? ".cn" : "");
    QD_TRY(qd_arena_status(arena, err));
    if (!qd_http_is_url(url) || strpbrk(url, "@?# "))
        return qd_fail(err, QD_INVALID_CONFIG, "%s must be a URL like https://HOST:PORT, with no user or query", name);
    size_t bytes = strlen(url);
    while (url[bytes - 1] == '/')
        bytes--;
    *endpoint = qd_arena_copy(arena, url, bytes);
    return qd_arena_status(arena, err);
}

static qd_status read_region(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    const char *name = either("AWS_REGION", "AWS_DEFAULT_REGION");
    const char *region = variable(arena, name);
    self->region = region ? region : "us-east-1";
    if (self->region[strspn(self->region, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_")])
        return qd_fail(err, QD_INVALID_CONFIG, "%s is '%s', and should be a name like eu-west-1", name, self->region);
    return QD_OK;
}

static qd_status read_attempts(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    const char *text = variable(arena, "AWS_MAX_ATTEMPTS");
    self->most_attempts = LONG_MAX;
    if (!text)
        return QD_OK;
    char *end;
    self->most_attempts = strtol(text, &end, 10);
    if (*end || self->most_attempts < 1)
        return qd_fail(err, QD_INVALID_CONFIG, "AWS_MAX_ATTEMPTS is '%s', and should be a number from 1 up", text);
    return QD_OK;
}

static qd_status read_server(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    QD_TRY(read_region(arena, self, err));
    QD_TRY(read_endpoint(arena, "s3", "AWS_ENDPOINT_URL_S3", self->region, &self->endpoint, err));
    self->is_aws = !is_set("AWS_ENDPOINT_URL_S3") && !is_set("AWS_ENDPOINT_URL");
    self->ca_file = variable(arena, "AWS_CA_BUNDLE");
    if (self->ca_file && access(self->ca_file, R_OK) != 0)
        return qd_fail(err, QD_INVALID_CONFIG, "AWS_CA_BUNDLE names %s, which cannot be read", self->ca_file);
    return read_attempts(arena, self, err);
}

static qd_status read_keys(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    self->identity = QD_S3_KEYS;
    self->session_token = variable(arena, "AWS_SESSION_TOKEN");
    QD_TRY(require(arena, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", &self->key_id, err));
    return require(arena, "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", &self->secret, err);
}

static qd_status read_web_identity(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    self->identity = QD_S3_WEB_IDENTITY;
    self->proof_file = variable(arena, "AWS_WEB_IDENTITY_TOKEN_FILE");
    const char *session_name = variable(arena, "AWS_ROLE_SESSION_NAME");
    self->session_name = session_name ? session_name : "quantd";
    QD_TRY(require(arena, "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", &self->role, err));
    return read_endpoint(arena, "sts", "AWS_ENDPOINT_URL_STS", self->region, &self->issuer_url, err);
}

/* Credentials may travel in the clear only from this machine, or from the agents that EKS and ECS run on it. */
static bool is_private(const char *url)
{
    static const char *const origins[] = {
        "http://localhost",      "http://127.0.0.1",      "http://[::1]",
        "http://169.254.170.23", "http://[fd00:ec2::23]", "http://169.254.170.2",
    };
    for (size_t i = 0; i < QD_COUNT(origins); i++) {
        size_t bytes = strlen(origins[i]);
        if (strncasecmp(url, origins[i], bytes) == 0 && strchr(":/", url[bytes]))
            return true;
    }
    return strncasecmp(url, "https://", strlen("https://")) == 0;
}

static qd_status read_container(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    self->identity = QD_S3_CONTAINER;
    self->issuer_url = variable(arena, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    self->proof_file = variable(arena, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    self->proof = variable(arena, "AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (self->issuer_url && is_private(self->issuer_url) && !strchr(self->issuer_url, '@'))
        return QD_OK;
    return qd_fail(
        err, QD_INVALID_CONFIG,
        "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, unless it names this machine or its node's agent");
}

/* In the order of AWS's own tools. */
static qd_status read_identity(qd_arena *arena, qd_s3_settings *self, qd_error *err)
{
    if (is_set("AWS_ACCESS_KEY_ID") || is_set("AWS_SECRET_ACCESS_KEY"))
        return read_keys(arena, self, err);
    if (is_set("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return read_web_identity(arena, self, err);
    if (is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
        return read_container(arena, self, err);
    return qd_fail(err, QD_INVALID_CONFIG,
                   "there are no credentials for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the "
                   "pod's service account a role (profiles and instance metadata are not read)");
}

qd_status qd_s3_settings_read(qd_arena *arena, qd_s3_settings *settings, qd_error *err)
{
    *settings = (qd_s3_settings){0};
    qd_status status = read_server(arena, settings, err);
    if (status == QD_OK)
        status = read_identity(arena, settings, err);
    return arena->failed ? qd_fail_memory(err) : status;
}
