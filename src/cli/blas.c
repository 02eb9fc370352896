#include "cli/blas.h"

#include <cblas.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* NULL if OpenBLAS has nothing better than SSE3 for this CPU. */
static const char *best_core(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "Haswell";
#endif
    return NULL;
}

void qd_blas_correct_core(char **argv)
{
    const char *core = best_core();
    if (!core || getenv("OPENBLAS_CORETYPE") || strcasecmp(openblas_get_corename(), "Prescott") != 0)
        return;
    /* Starting the link itself would rename the process to "exe". */
    char executable[PATH_MAX];
    if (realpath("/proc/self/exe", executable) && setenv("OPENBLAS_CORETYPE", core, 0) == 0)
        execv(executable, argv);
}
