#include "api/http/tokens.h"

#include <nettle/memops.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/memory.h"

#define SPACE " \t\r\n"

struct qd_tokens {
    QD_LIST(qd_digest) digests;
};

static qd_status add_line(qd_tokens *tokens, const char *line, qd_error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    const char *token = line + strspn(line, SPACE);
    size_t bytes = strcspn(token, SPACE);
    if (bytes == 0 || token[0] == '#')
        return QD_OK;
    if (token[bytes + strspn(token + bytes, SPACE)])
        return qd_fail(err, QD_INVALID_REQUEST, "a token has a space in it: write one token a line");
    return qd_list_push(&tokens->digests, qd_digest_bytes(token, bytes)) ? QD_OK : qd_fail_memory(err);
}

static qd_status read_lines(qd_tokens *tokens, const char *path, qd_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return qd_fail_errno(err, "cannot open it");
    qd_status status = QD_OK;
    char *line = NULL;
    size_t capacity = 0;
    while (status == QD_OK && getline(&line, &capacity, file) >= 0)
        status = add_line(tokens, line, err);
    if (status == QD_OK && ferror(file))
        status = qd_fail_errno(err, "cannot read it");
    free(line);
    fclose(file);

    if (status == QD_OK && tokens->digests.count == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "it has no token: write one token a line");
    return status;
}

qd_status qd_tokens_load(const char *path, qd_tokens **tokens, qd_error *err)
{
    qd_tokens *loaded = QD_NEW(qd_tokens);
    if (!loaded)
        return qd_fail_memory(err);
    qd_status status = read_lines(loaded, path, err);
    if (status != QD_OK) {
        qd_tokens_destroy(loaded);
        qd_error_prefix(err, "the token file %s", path);
        return status;
    }
    *tokens = loaded;
    return QD_OK;
}

void qd_tokens_destroy(qd_tokens *tokens)
{
    if (!tokens)
        return;
    qd_free(tokens->digests.items);
    qd_free(tokens);
}

qd_status qd_tokens_check(const qd_tokens *tokens, const char *authorization, qd_error *err)
{
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return qd_fail(err, QD_UNAUTHORIZED, "this service needs a token: send 'Authorization: Bearer TOKEN'");
    const char *token = authorization + strlen(scheme);
    token += strspn(token, SPACE);

    /* Every digest is compared in full, so the time taken tells nothing of a token or its length. */
    qd_digest offered = qd_digest_bytes(token, strlen(token));
    int known = 0;
    for (size_t i = 0; i < tokens->digests.count; i++)
        known |= memeql_sec(offered.hex, tokens->digests.items[i].hex, sizeof offered.hex);
    return known ? QD_OK : qd_fail(err, QD_UNAUTHORIZED, "the token is not one that this service accepts");
}
