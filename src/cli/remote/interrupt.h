/* Putting off SIGINT and SIGTERM, so that a command can tidy up before it dies of them. */
#ifndef QD_CLI_REMOTE_INTERRUPT_H
#define QD_CLI_REMOTE_INTERRUPT_H

#include <stdbool.h>

/* From now on, the first of each is only noted. One that the process was started to ignore stays ignored. */
void qd_interrupt_defer(void);

bool qd_interrupt_is_pending(void);

/* Ends the process by the signal that was noted, if any, which tells a shell to stop its script too. */
void qd_interrupt_deliver(void);

#endif
