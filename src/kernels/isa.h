/* Choosing the instruction set that kernels use. */
#ifndef QD_KERNELS_ISA_H
#define QD_KERNELS_ISA_H

#include "base/error.h"

/* Picks the best tier that this CPU runs or, if `name` is neither NULL nor empty, that one (QUANTD_ISA).
 * Call it before any program is compiled and any thread computes; until then the scalar tier is in use. */
qd_status qd_isa_select(const char *name, qd_error *err);

/* The tier in use: "scalar", "avx2". */
const char *qd_isa_name(void);

#endif
