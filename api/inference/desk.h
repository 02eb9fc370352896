/* A desk is a session whose runs are held to the limits, and whose memory is counted. One thread at a time may use it.
 */
#ifndef QD_API_INFERENCE_DESK_H
#define QD_API_INFERENCE_DESK_H

#include "api/inference/limits.h"
#include "base/allowance.h"
#include "engine/engine.h"

/* What the desks of one model share. It must outlive them. */
typedef struct qd_desk_terms {
    qd_program *program;
    size_t program_bytes;
    qd_threads *threads;
    const qd_inference_limits *limits;
    qd_account *all_models;
} qd_desk_terms;

typedef struct qd_desk {
    const qd_desk_terms *terms;
    qd_account *account;
    qd_session *session;
} qd_desk;

qd_status qd_desk_create(const qd_desk_terms *terms, qd_desk **desk, qd_error *err);
void qd_desk_destroy(qd_desk *desk);

/* For a run at the desk. */
qd_allowance qd_desk_allowance(const qd_desk *desk);

/* Opens the account for an answer, which may outlast many runs if its client is slow. */
qd_status qd_desk_open_answer_account(const qd_desk *desk, qd_account **account, qd_error *err);

/* Whether earlier runs have left it with so much memory that the next might be refused through no fault of its own. */
bool qd_desk_is_cluttered(const qd_desk *desk);

#endif
