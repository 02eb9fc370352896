/* What this process may know about the processors that it runs on. */
#ifndef QD_BASE_CPU_H
#define QD_BASE_CPU_H

#include <stddef.h>

/* The cores that it may use: its affinity mask, cut down to its container's quota. At least 1. */
size_t qd_cpu_count(void);

/* Writes the processor's model name, or "unknown". */
void qd_cpu_name(char *name, size_t capacity);

#endif
