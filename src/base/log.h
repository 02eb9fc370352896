/* Log lines on standard error, as text or as JSON: the time, a level, a message and some fields. Safe from any thread,
 * and never allocates. Control characters are replaced, so text from a client or a model cannot forge a line, and what
 * is too long is cut, so lines from several processes do not mix. */
#ifndef QD_BASE_LOG_H
#define QD_BASE_LOG_H

#include "base/error.h"

typedef enum qd_log_level {
    QD_LOG_DEBUG = -1,
    QD_LOG_INFO,
    QD_LOG_WARNING,
    QD_LOG_ERROR,
} qd_log_level;

typedef enum qd_log_format {
    QD_LOG_TEXT,
    QD_LOG_JSON,
} qd_log_format;

/* Zero it for the defaults. */
typedef struct qd_log_options {
    qd_log_format format;
    qd_log_level level; /* Lines below it are dropped. */
    const char *job_id; /* In a job's process, what all its lines are about. Borrowed. */
} qd_log_options;

/* For the whole process. Call it while no other thread logs. */
void qd_log_configure(qd_log_options options);
qd_log_options qd_log_configuration(void);

/* For the tables of options: each sets its member of a qd_log_options. */
qd_status qd_log_parse_format(const char *text, void *options, qd_error *err);
qd_status qd_log_parse_level(const char *text, void *options, qd_error *err);

/* This thread's lines carry the id from now on. It is borrowed until the next call, and NULL ends that. */
void qd_log_set_request(const char *id);

void qd_log(qd_log_level level, const char *format, ...) QD_PRINTF(2, 3);
void qd_log_job(qd_log_level level, const char *job_id, const char *format, ...) QD_PRINTF(3, 4);

/* One of the two values is set. A field that has neither is left out. */
typedef struct qd_log_field {
    const char *key;
    const char *text;
    const double *number; /* Finite. */
} qd_log_field;

/* `fields` ends with one that has no key. */
void qd_log_fields(qd_log_level level, const char *message, const qd_log_field *fields);

#endif
