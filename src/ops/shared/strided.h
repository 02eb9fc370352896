/* The one strided copy, behind Transpose, Slice, Expand, Concat and their kin. */
#ifndef QD_OPS_SHARED_STRIDED_H
#define QD_OPS_SHARED_STRIDED_H

#include "base/threads.h"
#include "graph/tensor.h"

/* Copies a tensor's elements into `destination` with their axes reordered: its axis i is the source's axis perm[i]. */
void qd_permute(qd_threads *threads, const qd_tensor *source, const int *perm, void *destination);

#endif
