/* Ids and secrets that nobody can guess. */
#ifndef QD_BASE_CHANCE_H
#define QD_BASE_CHANCE_H

#include "base/digest.h"

/* 64 hex digits, from the system's random numbers. */
qd_status qd_chance_draw(qd_digest *digits, qd_error *err);

#endif
