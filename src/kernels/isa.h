/* Choosing the instruction set that kernels use. */
#ifndef QD_KERNELS_ISA_H
#define QD_KERNELS_ISA_H

#include <stddef.h>

#include "base/error.h"

/* Picks the best tier that this CPU runs or, if `name` is neither NULL nor empty, that one (QUANTD_ISA).
 * Weights are packed for the tier in use, so call it while no program exists. Without a call, the best tier is used.
 * A tier that the build has but the CPU lacks is QD_UNSUPPORTED. */
qd_status qd_isa_select(const char *name, qd_error *err);

/* The tier in use. */
const char *qd_isa_name(void);

/* The name of each tier of this build, from the plainest up; NULL past the end. */
const char *qd_isa_at(size_t index);

#endif
