#include "base/chance.h"

#include <sys/random.h>

qd_status qd_chance_draw(qd_digest *digits, qd_error *err)
{
    uint8_t seed[SHA256_DIGEST_SIZE];
    if (getentropy(seed, sizeof seed) != 0)
        return qd_fail_errno(err, "cannot draw random numbers");
    *digits = qd_digest_bytes(seed, sizeof seed);
    return QD_OK;
}
