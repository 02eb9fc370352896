#include "api/http/intake.h"

#include "base/units.h"

enum {
    /* Bodies up to this size are bounded by the number of connections, and large ones must not keep them out. */
    UNCOUNTED_BYTES = 64 << 10
};

qd_status qd_intake_check_length(const qd_intake *intake, uint64_t bytes, qd_error *err)
{
    if (bytes <= intake->limits.upload_bytes)
        return QD_OK;
    return qd_fail(err, QD_TOO_LARGE, "the body is over %s: send less, or start the service with a higher --max-upload",
                   qd_format_bytes(intake->limits.upload_bytes).text);
}

static qd_status check_fit(const qd_intake *intake, size_t bytes, size_t others_bytes, qd_error *err)
{
    size_t limit = intake->limits.memory_bytes;
    if (bytes > limit)
        return qd_fail(err, QD_TOO_LARGE,
                       "the body is over the %s of memory that requests may hold: send fewer samples at a time, or "
                       "start the service with a higher --request-memory",
                       qd_format_bytes(limit).text);
    if (others_bytes > limit - bytes)
        return qd_fail(err, QD_UNAVAILABLE,
                       "other requests leave too little of the %s that bodies may hold (--request-memory): try again "
                       "shortly",
                       qd_format_bytes(limit).text);
    return QD_OK;
}

qd_status qd_intake_check_room(const qd_intake *intake, size_t bytes, qd_error *err)
{
    return bytes <= UNCOUNTED_BYTES ? QD_OK : check_fit(intake, bytes, intake->held_bytes, err);
}

qd_status qd_intake_hold(qd_intake *intake, size_t *share, size_t bytes, qd_error *err)
{
    if (bytes <= UNCOUNTED_BYTES || bytes == *share)
        return QD_OK;
    size_t held = intake->held_bytes;
    do {
        QD_TRY(check_fit(intake, bytes, held - *share, err));
    } while (!atomic_compare_exchange_weak(&intake->held_bytes, &held, held - *share + bytes));
    *share = bytes;
    return QD_OK;
}

void qd_intake_release(qd_intake *intake, size_t *share)
{
    intake->held_bytes -= *share;
    *share = 0;
}
