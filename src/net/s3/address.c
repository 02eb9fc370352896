#include "net/s3/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_CHARACTERS HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"
#define UNRESERVED_CHARACTERS BUCKET_CHARACTERS "~"

qd_status qd_s3_path_parse(const char *url, qd_s3_path *path, qd_error *err)
{
    static const char scheme[] = "s3://";
    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return qd_fail(err, QD_INVALID_REQUEST, "the URL must start with %s", scheme);

    /* The URL is not quoted, since what is wrong with it may be that it holds a password. */
    const char *bucket = url + strlen(scheme);
    size_t bytes = strcspn(bucket, "/");
    if (!isalnum((unsigned char)bucket[0]) || strspn(bucket, BUCKET_CHARACTERS) != bytes ||
        bytes > QD_S3_MOST_BUCKET_BYTES)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "s3:// must be followed by a bucket's name, of letters, digits, dots and hyphens; "
                       "a host belongs in AWS_ENDPOINT_URL_S3");

    const char *key = bucket + bytes + (bucket[bytes] == '/');
    if (strlen(key) > QD_S3_MOST_KEY_BYTES)
        return qd_fail(err, QD_INVALID_REQUEST, "the key has %zu bytes, and S3 allows %d", strlen(key),
                       QD_S3_MOST_KEY_BYTES);
    snprintf(path->bucket, sizeof path->bucket, "%.*s", (int)bytes, bucket);
    snprintf(path->key, sizeof path->key, "%s", key);
    return QD_OK;
}

const char *qd_s3_encode(qd_arena *arena, const char *text, const char *spared)
{
    char *encoded = qd_arena_alloc(arena, strlen(text) + 1, strlen("%FF"));
    if (!encoded)
        return "";
    for (char *end = encoded; *text; text++) {
        if (strchr(UNRESERVED_CHARACTERS, *text) || strchr(spared, *text))
            *end++ = *text;
        else
            end += sprintf(end, "%%%02X", (unsigned char)*text);
    }
    return encoded;
}

void qd_s3_decode(char *text)
{
    char *end = text;
    for (; *text; text++) {
        if (text[0] == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *end++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *end++ = (char)(*text == '+' ? ' ' : *text);
        }
    }
    *end = '\0';
}

qd_status qd_s3_address_find(const qd_s3_settings *settings, const char *bucket, const char *key, qd_arena *arena,
                             qd_s3_address *address, qd_error *err)
{
    const char *endpoint = settings->endpoint;
    const char *host = strstr(endpoint, "://") + strlen("://");
    const char *root = host + strcspn(host, "/");
    const char *encoded = qd_s3_encode(arena, key, "/");
    address->scheme = qd_arena_copy(arena, endpoint, (size_t)(host - endpoint));

    /* AWS's certificates cover one more label in the host's name, so a bucket with dots stays in the path. */
    if (settings->is_aws && bucket[strspn(bucket, HOST_CHARACTERS)] == '\0') {
        address->host = qd_arena_printf(arena, "%s.%s", bucket, host);
        address->path = qd_arena_printf(arena, "/%s", encoded);
    } else {
        address->host = qd_arena_copy(arena, host, (size_t)(root - host));
        address->path = qd_arena_printf(arena, "%s/%s%s%s", root, bucket, key[0] ? "/" : "", encoded);
    }
    return qd_arena_status(arena, err);
}
