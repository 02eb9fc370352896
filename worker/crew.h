/* Threads that make blocking calls for a libuv loop. Unlike libuv's own four, each aide has one duty, so no call waits
 * behind another that hangs. Use it on the loop's thread only, unless a function says otherwise. */
#ifndef QD_WORKER_CREW_H
#define QD_WORKER_CREW_H

#include <stdbool.h>
#include <uv.h>

#include "base/error.h"

typedef struct qd_crew qd_crew;
typedef struct qd_aide qd_aide;
typedef void qd_callback(void *context);

/* The crew keeps the loop running until it is dismissed. A failure leaves nothing on the loop. */
qd_status qd_crew_create(uv_loop_t *loop, size_t aides, qd_callback *on_wake, void *context, qd_crew **crew,
                         qd_error *err);

qd_aide *qd_crew_aide(qd_crew *crew, size_t index);

/* Has the loop call `on_wake` soon. Safe from any thread, even after the dismissal. */
void qd_crew_wake(qd_crew *crew);

/* The loop hears no more of the crew, though calls that have begun go on. */
void qd_crew_dismiss(qd_crew *crew);

/* Waits for those calls. Only once it has been dismissed and the loop has returned. Accepts NULL. */
void qd_crew_destroy(qd_crew *crew);

/* Calls `work` on the aide's thread, and then `after` on the loop's. The aide must not be busy; in `after` it is not.
 */
void qd_aide_ask(qd_aide *aide, qd_callback *work, qd_callback *after, void *context);
bool qd_aide_is_busy(const qd_aide *aide);

#endif
