/* The bearer tokens that the service accepts. Only their digests are kept, and no message quotes one. */
#ifndef QD_API_HTTP_TOKENS_H
#define QD_API_HTTP_TOKENS_H

#include "base/error.h"

typedef struct qd_tokens qd_tokens;

/* Reads one token a line. Blank lines and those that start with # are skipped; a file with no token is refused. */
qd_status qd_tokens_load(const char *path, qd_tokens **tokens, qd_error *err);
void qd_tokens_destroy(qd_tokens *tokens);

/* Judges an Authorization header, or NULL for none. Safe from any thread. */
qd_status qd_tokens_check(const qd_tokens *tokens, const char *authorization, qd_error *err);

#endif
