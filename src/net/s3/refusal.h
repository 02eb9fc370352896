/* What a server's refusal means, and what cures it. */
#ifndef QD_NET_S3_REFUSAL_H
#define QD_NET_S3_REFUSAL_H

#include "net/s3/call.h"
#include "net/s3/credentials.h"

/* Fails as s3.h says, for the call's last answer. The credentials are kept out of what it quotes. */
qd_status qd_s3_explain_refusal(const qd_s3_call *call, const qd_s3_credentials *credentials, qd_error *err);

#endif
