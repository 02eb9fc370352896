#include "net/uri/policy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"

/* Follows the links in as much of a path as exists: a folder for results may be yet to be made. */
static const char *resolve(qd_arena *arena, const char *path)
{
    for (const char *rest = path + strlen(path); rest > path; rest = memrchr(path, '/', (size_t)(rest - path))) {
        char part[PATH_MAX];
        char real[PATH_MAX];
        snprintf(part, sizeof part, "%.*s", (int)(rest - path), path);
        if (realpath(part, real))
            return qd_arena_printf(arena, "%s%s", rest[0] && strcmp(real, "/") == 0 ? "" : real, rest);
    }
    return qd_arena_strdup(arena, path);
}

/* Links are followed now and not at each use, or whoever can write above a root could move it. */
static qd_status add_root(qd_uri_policy *policy, const qd_uri *prefix, qd_error *err)
{
    char path[PATH_MAX];
    QD_TRY(qd_uri_decode_path(prefix, path, err));
    const char *root = resolve(&policy->arena, path);
    return root && qd_list_push(&policy->roots, root) ? QD_OK : qd_fail_memory(err);
}

static qd_status add_prefix(qd_uri_policy *policy, const char *text, qd_error *err)
{
    qd_uri prefix;
    QD_TRY(qd_uri_parse(text, &prefix, err));
    if (prefix.text[prefix.query_at])
        return qd_fail(err, QD_INVALID_REQUEST, "a prefix has no query: it allows any");
    if (strchr(prefix.text, '*'))
        return qd_fail(err, QD_INVALID_REQUEST, "a prefix has no '*': it allows all that lies under it");
    const char *kept = qd_arena_strdup(&policy->arena, prefix.text);
    if (!kept || !qd_list_push(&policy->prefixes, kept))
        return qd_fail_memory(err);
    policy->allows_http |= qd_uri_is_http(&prefix);
    return prefix.scheme == QD_SCHEME_FILE ? add_root(policy, &prefix, err) : QD_OK;
}

qd_status qd_uri_policy_add(const char *prefixes, void *policy, qd_error *err)
{
    qd_uri_policy *self = policy;
    char *rest = qd_arena_strdup(&self->arena, prefixes);
    if (!rest)
        return qd_fail_memory(err);
    const char *word = strtok_r(rest, WHITE_SPACE, &rest);
    if (!word)
        return qd_fail(err, QD_INVALID_REQUEST, "the value is empty");
    for (; word; word = strtok_r(NULL, WHITE_SPACE, &rest))
        QD_TRY(add_prefix(self, word, err));
    return QD_OK;
}

void qd_uri_policy_deinit(qd_uri_policy *policy)
{
    qd_free(policy->prefixes.items);
    qd_free(policy->roots.items);
    qd_arena_deinit(&policy->arena);
    *policy = (qd_uri_policy){0};
}

/* By whole segments. Since a slash follows the host of any URI, that goes for hosts, ports and buckets too. */
static bool is_under_any(const char *const *prefixes, size_t count, const char *place, size_t place_bytes)
{
    for (size_t i = 0; i < count; i++) {
        size_t bytes = strlen(prefixes[i]);
        if (bytes <= place_bytes && memcmp(prefixes[i], place, bytes) == 0 &&
            (bytes == place_bytes || place[bytes - 1] == '/' || place[bytes] == '/'))
            return true;
    }
    return false;
}

qd_status qd_uri_policy_check(const qd_uri_policy *policy, const qd_uri *uri, qd_error *err)
{
    if (is_under_any(policy->prefixes.items, policy->prefixes.count, uri->text, uri->query_at))
        return QD_OK;
    return qd_fail(err, QD_FORBIDDEN, "%s is not allowed: start the service with an --allow-uri prefix that covers it",
                   qd_uri_label_of(uri).text);
}

static qd_status refuse_unreadable(qd_error *err)
{
    qd_error_prefix(err, "no --allow-uri prefix can cover this URI");
    err->status = QD_FORBIDDEN;
    return QD_FORBIDDEN;
}

qd_status qd_uri_policy_parse(const char *text, qd_uri *uri, qd_error *err)
{
    return qd_uri_parse(text, uri, err) == QD_OK ? QD_OK : refuse_unreadable(err);
}

qd_status qd_uri_policy_admit(const qd_uri_policy *policy, const char *text, qd_uri *uri, qd_error *err)
{
    QD_TRY(qd_uri_policy_parse(text, uri, err));
    return qd_uri_policy_check(policy, uri, err);
}

qd_status qd_uri_policy_follow(const qd_uri_policy *policy, const qd_uri *from, const char *location, qd_uri *to,
                               qd_error *err)
{
    if (qd_uri_resolve(from, location, to, err) != QD_OK)
        return refuse_unreadable(err);
    if (!qd_uri_is_http(to))
        return qd_fail(err, QD_FORBIDDEN, "only http and https are followed, whatever --allow-uri says");
    return qd_uri_policy_check(policy, to, err);
}

qd_status qd_uri_policy_check_path(const qd_uri_policy *policy, const char *path, qd_error *err)
{
    if (is_under_any(policy->roots.items, policy->roots.count, path, strlen(path)))
        return QD_OK;
    return qd_fail(err, QD_FORBIDDEN, "it leads out of the folders of --allow-uri, once symbolic links are followed");
}
