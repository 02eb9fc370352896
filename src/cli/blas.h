/* Making OpenBLAS use the kernels that suit this CPU. */
#ifndef QD_CLI_BLAS_H
#define QD_CLI_BLAS_H

/* OpenBLAS before 0.3.25 takes newer Intel CPUs for a Prescott, and runs its SSE3 kernels on them. It reads the
 * override only as it loads, so in that case this starts the executable again with OPENBLAS_CORETYPE set.
 * It returns if there is no need, if the variable is set already, or if that fails. Call it first. */
void qd_blas_correct_core(char **argv);

#endif
