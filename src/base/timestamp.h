/* Moments of wall-clock time. (Durations are measured with base/clock.h.) */
#ifndef QD_BASE_TIMESTAMP_H
#define QD_BASE_TIMESTAMP_H

#include <stdint.h>
#include <stdio.h>
#include <time.h>

/* Milliseconds since 1970 began in UTC. */
typedef int64_t qd_timestamp;

static inline qd_timestamp qd_timestamp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (qd_timestamp)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

typedef struct qd_timestamp_text {
    char text[40];
} qd_timestamp_text;

/* As in RFC 3339: "2026-03-01T09:30:00.250Z". */
static inline qd_timestamp_text qd_timestamp_format(qd_timestamp moment)
{
    qd_timestamp_text result = {{0}};
    time_t seconds = (time_t)(moment / 1000);
    struct tm fields = {0};
    gmtime_r(&seconds, &fields);
    size_t used = strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%S", &fields);
    snprintf(result.text + used, sizeof result.text - used, ".%03dZ", (int)(moment % 1000));
    return result;
}

#endif
