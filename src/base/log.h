/* Log lines on standard error: the time, a level and a message. Safe from any thread, and never allocates. */
#ifndef QD_BASE_LOG_H
#define QD_BASE_LOG_H

#include "base/error.h"

typedef enum qd_log_level {
    QD_LOG_INFO,
    QD_LOG_WARNING,
    QD_LOG_ERROR,
} qd_log_level;

/* Control characters are replaced, so text from a client or a model cannot forge a line. A long message is cut. */
void qd_log(qd_log_level level, const char *format, ...) QD_PRINTF(2, 3);

#endif
