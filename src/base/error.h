/* Errors. A function that can fail returns a status and fills the caller's record, so reporting never allocates.
 * The origin names the offending values; callers add where it happened. */
#ifndef QD_BASE_ERROR_H
#define QD_BASE_ERROR_H

#define QD_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

/* Every failure, with the stable code by which clients know it. */
#define QD_FAILURES(X)                             \
    X(QD_INVALID_REQUEST, "invalid_request")       \
    X(QD_INVALID_CONFIG, "invalid_config")         \
    X(QD_INVALID_MODEL, "invalid_model")           \
    X(QD_INVALID_DATA, "invalid_data")             \
    X(QD_UNSUPPORTED, "unsupported")               \
    X(QD_DATA_REQUIRED, "data_required")           \
    X(QD_BUDGET_NOT_MET, "budget_not_met")         \
    X(QD_UNAUTHORIZED, "unauthorized")             \
    X(QD_FORBIDDEN, "forbidden")                   \
    X(QD_NOT_FOUND, "not_found")                   \
    X(QD_METHOD_NOT_ALLOWED, "method_not_allowed") \
    X(QD_CONFLICT, "conflict")                     \
    X(QD_KEY_REUSED, "idempotency_key_reused")     \
    X(QD_TOO_LARGE, "too_large")                   \
    X(QD_TIME_LIMIT, "time_limit")                 \
    X(QD_QUEUE_FULL, "queue_full")                 \
    X(QD_UNAVAILABLE, "unavailable")               \
    X(QD_OUT_OF_MEMORY, "out_of_memory")           \
    X(QD_DISK_FULL, "disk_full")                   \
    X(QD_IO_ERROR, "io_error")                     \
    X(QD_DAMAGED, "damaged")                       \
    X(QD_URI_FAILED, "uri_failed")                 \
    X(QD_WORKER_CRASHED, "worker_crashed")         \
    X(QD_INTERNAL, "internal")

#define QD_ENUMERATOR(name, code) name,
typedef enum qd_status {
    QD_OK = 0,
    QD_FAILURES(QD_ENUMERATOR)
} qd_status;
#undef QD_ENUMERATOR

enum {
    QD_MESSAGE_BYTES = 768
};

typedef struct qd_error {
    qd_status status;
    char message[QD_MESSAGE_BYTES]; /* May quote names from a model, so it need not be UTF-8. */
} qd_error;

const char *qd_status_code(qd_status status);

/* The inverse of qd_status_code; QD_INTERNAL for a code that it does not know. */
qd_status qd_status_from_code(const char *code);

void qd_error_set(qd_error *err, qd_status status, const char *format, ...) QD_PRINTF(3, 4);

/* Puts "CONTEXT: " before the message. */
void qd_error_prefix(qd_error *err, const char *format, ...) QD_PRINTF(2, 3);

/* Records a failed system call as "MESSAGE: what errno says", with the status that errno implies. */
void qd_error_set_errno(qd_error *err, const char *format, ...) QD_PRINTF(2, 3);

/* The record's status, spelled so that static analysis can see that it is a failure. */
static inline qd_status qd_error_failure(const qd_error *err)
{
    return err->status == QD_OK ? QD_INTERNAL : err->status;
}

/* `return qd_fail(err, QD_INVALID_MODEL, "axis %d is out of range", axis);` */
#define qd_fail(err, status, ...) (qd_error_set(err, status, __VA_ARGS__), qd_error_failure(err))
#define qd_fail_errno(err, ...) (qd_error_set_errno(err, __VA_ARGS__), qd_error_failure(err))
#define qd_fail_memory(err) qd_fail(err, QD_OUT_OF_MEMORY, "out of memory")

/* Returns from the calling function if `call` fails. */
#define QD_TRY(call)               \
    do {                           \
        qd_status tried_ = (call); \
        if (tried_ != QD_OK)       \
            return tried_;         \
    } while (0)

/* Likewise, and says where it happened. */
#define QD_TRY_IN(call, err, ...)              \
    do {                                       \
        qd_status tried_ = (call);             \
        if (tried_ != QD_OK) {                 \
            qd_error_prefix(err, __VA_ARGS__); \
            return tried_;                     \
        }                                      \
    } while (0)

#endif
