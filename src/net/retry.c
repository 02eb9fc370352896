#include "net/retry.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

static const double first_pause_s = 0.1;
static const double longest_pause_s = 10;
static const double nap_ms = 20;

bool qd_retry_may_help(int http_status)
{
    return http_status == 408 || http_status == 429 || (http_status >= 502 && http_status <= 504);
}

bool qd_retry_next(qd_retry *retry, qd_http *http, double *pause_s)
{
    double now_ms = qd_clock_ms();
    if (retry->failures == 0)
        retry->deadline_ms = now_ms + 1e3 * retry->patience_s;
    double usual_s = fmin(ldexp(first_pause_s, retry->failures++), longest_pause_s);
    double chance = now_ms - floor(now_ms);

    /* The header's other form, a date, reads as 0. */
    const char *asked = qd_http_header(http, "Retry-After");
    double asked_s = asked ? strtod(asked, NULL) : 0;
    double left_s = (retry->deadline_ms - now_ms) / 1e3;
    *pause_s = fmin(fmax(usual_s * (1 + chance) / 2, asked_s), left_s);
    return left_s > 0;
}

void qd_retry_pause(double pause_s, bool (*is_cancelled)(void *context), void *context)
{
    double end_ms = qd_clock_ms() + 1e3 * pause_s;
    for (double left_ms; (left_ms = end_ms - qd_clock_ms()) > 0 && !(is_cancelled && is_cancelled(context));)
        usleep((useconds_t)(1e3 * fmin(left_ms, nap_ms)));
}
