/* What one piece of work may use: memory, time in operators, and trips of a loop.
 *
 *     qd_allowance allowance = {.account = account, .seconds = 60, .loop_trips = 1000};
 *     qd_allowance_begin(&allowance);
 *     return qd_allowance_end(&allowance, load_and_run(err), err);
 *
 * In between, it holds for all that the thread does, and for the pool's helpers while they work for that thread. So
 * nothing on the way needs to pass it on. A thread without an allowance has no limits. */
#ifndef QD_BASE_ALLOWANCE_H
#define QD_BASE_ALLOWANCE_H

#include <stdatomic.h>

#include "base/account.h"
#include "base/memory.h"

typedef enum qd_stop_reason {
    QD_NOT_STOPPED,
    QD_OUT_OF_TIME,
    QD_ABANDONED,
} qd_stop_reason;

/* Each limit may be left zero, for none. */
typedef struct qd_allowance {
    qd_account *account;
    double seconds;                      /* Only the time inside operators counts. */
    size_t loop_trips;                   /* Each time that a Loop or Scan runs. */
    bool (*is_abandoned)(void *context); /* Is asked now and then while an operator runs, on any of its threads. */
    void *context;

    /* The rest starts as zeros, and is this module's own. It changes often, so it keeps out of the line above. */
    _Alignas(QD_ALIGNMENT) struct qd_allowance *outer;
    size_t open_operators;
    double spent_ms;  /* In the operators that have ended. */
    double opened_ms; /* When the outermost open one began. */
    _Atomic double next_question_ms;
    _Atomic qd_stop_reason stop_reason;
    const qd_account *_Atomic refuser;
    atomic_size_t refused_bytes;
    atomic_size_t held_bytes; /* By `account`, at the refusal. */
} qd_allowance;

/* Until its end, it stands in for any that the thread had. */
void qd_allowance_begin(qd_allowance *allowance);

/* Takes the work's status and gives the final one. Work that was stopped fails with QD_TIME_LIMIT. Work that failed
 * after an account had refused it fails as that account's terms say, and the message gains the figures. */
qd_status qd_allowance_end(qd_allowance *allowance, qd_status status, qd_error *err);

/* The thread's allowance, or NULL; and how a helper takes that on. */
qd_allowance *qd_allowance_current(void);
void qd_allowance_adopt(qd_allowance *allowance);

/* The rest is about the thread's allowance. */

/* Gives the status and the message that its end would give. */
qd_status qd_allowance_explain(qd_status status, qd_error *err);

/* For allocators. False if the bytes are refused; else `*charge` is to be refunded when they are freed. */
bool qd_allowance_charge(size_t bytes, qd_charge *charge);

/* As qd_account_room. */
size_t qd_allowance_room(void);

/* These go round the computing of an operator, and may nest. Closing passes its status on, unless it was stopped. */
void qd_allowance_open_operator(void);
qd_status qd_allowance_close_operator(qd_status status, qd_error *err);

/* Whether the open operator should return at once, with its outputs in any state. False outside of operators.
 * It takes a few nanoseconds. The thread pool asks before each task, so a loop need ask only if its time can grow
 * faster than the size of its tensors. */
bool qd_must_stop(void);

/* Whether any of the open operator's threads has been told so. */
bool qd_has_stopped(void);

/* Fails if a Loop or Scan that has made so many trips may not make another. */
qd_status qd_allowance_check_trip(size_t trips_made, qd_error *err);

#endif
