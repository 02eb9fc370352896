/* The memory of a program that no allocator sees. */
#ifndef QD_ENGINE_FOOTPRINT_H
#define QD_ENGINE_FOOTPRINT_H

#include "engine/engine.h"

/* The bytes of the weights that it still reads from mapped files, such as embedding tables. Shared ones count once. */
qd_status qd_program_mapped_bytes(const qd_program *program, size_t *bytes, qd_error *err);

#endif
