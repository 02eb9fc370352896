#include "api/http/tokens.h"

#include <nettle/memops.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/arena.h"
#include "base/digest.h"
#include "base/memory.h"

#define SPACE " \t\r\n"

enum {
    /* A shorter one would be found inside ordinary words, and hiding it there would give it away. */
    SHORTEST_HIDDEN = 6
};

typedef struct token {
    qd_digest digest;
    const char *text;
    size_t stem_bytes; /* Without base64's padding, at which a query's key ends. */
} token;

/* What the file held at one time. */
typedef struct token_set {
    QD_LIST(token) list;
    qd_arena texts;
} token_set;

struct qd_tokens {
    const char *path;
    uv_mutex_t lock; /* Guards `set`. */
    token_set set;
};

static void set_deinit(token_set *set)
{
    qd_free(set->list.items);
    qd_arena_deinit(&set->texts);
}

static qd_status add_token(token_set *set, const char *text, size_t bytes, qd_error *err)
{
    token added = {qd_digest_bytes(text, bytes), qd_arena_copy(&set->texts, text, bytes), bytes};
    while (added.stem_bytes > 0 && text[added.stem_bytes - 1] == '=')
        added.stem_bytes--;
    return added.text && qd_list_push(&set->list, added) ? QD_OK : qd_fail_memory(err);
}

static qd_status add_line(token_set *set, const char *line, qd_error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    const char *text = line + strspn(line, SPACE);
    size_t bytes = strcspn(text, SPACE);
    if (bytes == 0 || text[0] == '#')
        return QD_OK;
    if (text[bytes + strspn(text + bytes, SPACE)])
        return qd_fail(err, QD_INVALID_REQUEST, "a token has a space in it: write one token a line");
    return add_token(set, text, bytes, err);
}

static qd_status read_lines(token_set *set, const char *path, qd_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return qd_fail_errno(err, "cannot open it");
    qd_status status = QD_OK;
    char *line = NULL;
    size_t capacity = 0;
    while (status == QD_OK && getline(&line, &capacity, file) >= 0)
        status = add_line(set, line, err);
    if (status == QD_OK && !feof(file))
        status = qd_fail_errno(err, "cannot read it");
    free(line);
    fclose(file);

    if (status == QD_OK && set->list.count == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "it has no token: write one token a line");
    return status;
}

qd_status qd_tokens_reload(qd_tokens *tokens, size_t *count, qd_error *err)
{
    token_set fresh = {0};
    if (read_lines(&fresh, tokens->path, err) != QD_OK) {
        set_deinit(&fresh);
        qd_error_prefix(err, "the token file %s", tokens->path);
        return qd_error_failure(err);
    }
    *count = fresh.list.count;
    uv_mutex_lock(&tokens->lock);
    set_deinit(&tokens->set);
    tokens->set = fresh;
    uv_mutex_unlock(&tokens->lock);
    return QD_OK;
}

qd_status qd_tokens_load(const char *path, qd_tokens **tokens, qd_error *err)
{
    qd_tokens *loaded = QD_NEW(qd_tokens);
    if (!loaded || uv_mutex_init(&loaded->lock) != 0) {
        qd_free(loaded);
        return qd_fail_memory(err);
    }
    loaded->path = path;
    size_t count;
    qd_status status = qd_tokens_reload(loaded, &count, err);
    if (status == QD_OK)
        *tokens = loaded;
    else
        qd_tokens_destroy(loaded);
    return status;
}

void qd_tokens_destroy(qd_tokens *tokens)
{
    if (!tokens)
        return;
    set_deinit(&tokens->set);
    uv_mutex_destroy(&tokens->lock);
    qd_free(tokens);
}

const char *qd_tokens_first(const qd_tokens *tokens)
{
    return tokens->set.list.items[0].text;
}

qd_status qd_tokens_check(qd_tokens *tokens, const char *authorization, qd_error *err)
{
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return qd_fail(err, QD_UNAUTHORIZED, "this service needs a token: send 'Authorization: Bearer TOKEN'");
    const char *text = authorization + strlen(scheme);
    text += strspn(text, SPACE);

    /* Every digest is compared in full, so the time taken tells nothing of a token or its length. */
    qd_digest offered = qd_digest_bytes(text, strlen(text));
    int known = 0;
    uv_mutex_lock(&tokens->lock);
    for (size_t i = 0; i < tokens->set.list.count; i++)
        known |= memeql_sec(offered.hex, tokens->set.list.items[i].digest.hex, sizeof offered.hex);
    uv_mutex_unlock(&tokens->lock);
    return known ? QD_OK : qd_fail(err, QD_UNAUTHORIZED, "the token is not one that this service accepts");
}

/* Looks at every character, whatever it finds. A query's decoding has made a space of each '+'. */
static bool starts_with(const char *text, const token *secret)
{
    int difference = 0;
    for (size_t i = 0; i < secret->stem_bytes; i++)
        difference |= (text[i] == ' ' ? '+' : text[i]) ^ secret->text[i];
    return difference == 0;
}

static void hide_token(const token *secret, char *text, size_t bytes)
{
    if (secret->stem_bytes < SHORTEST_HIDDEN)
        return;
    for (size_t at = 0; at + secret->stem_bytes <= bytes; at++)
        if (starts_with(text + at, secret))
            memset(text + at, '*', secret->stem_bytes);
}

void qd_tokens_hide(qd_tokens *tokens, char *text)
{
    size_t bytes = strlen(text);
    uv_mutex_lock(&tokens->lock);
    for (size_t i = 0; i < tokens->set.list.count; i++)
        hide_token(&tokens->set.list.items[i], text, bytes);
    uv_mutex_unlock(&tokens->lock);
}
