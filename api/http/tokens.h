/* The bearer tokens that the service accepts. No message quotes one, and no comparison takes a time that depends on
 * their characters. All but loading, destroying and qd_tokens_first is safe from any thread. */
#ifndef QD_API_HTTP_TOKENS_H
#define QD_API_HTTP_TOKENS_H

#include <stddef.h>

#include "base/error.h"

typedef struct qd_tokens qd_tokens;

/* Reads one token a line. Blank lines and those that start with # are skipped; a file with no token is refused.
 * The path must outlive the tokens. */
qd_status qd_tokens_load(const char *path, qd_tokens **tokens, qd_error *err);
void qd_tokens_destroy(qd_tokens *tokens);

/* Reads the file again, and says how many it has. After a failure the tokens are as they were. */
qd_status qd_tokens_reload(qd_tokens *tokens, size_t *count, qd_error *err);

/* The one for a client to send. It lasts until the next reload. */
const char *qd_tokens_first(const qd_tokens *tokens);

/* Judges an Authorization header, or NULL for none. */
qd_status qd_tokens_check(qd_tokens *tokens, const char *authorization, qd_error *err);

/* Overwrites with asterisks each token in a short text, which may quote what a client sent. */
void qd_tokens_hide(qd_tokens *tokens, char *text);

#endif
