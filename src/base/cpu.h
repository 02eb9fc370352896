/* What this process may know about the processors and the memory that it runs on. */
#ifndef QD_BASE_CPU_H
#define QD_BASE_CPU_H

#include <stddef.h>

/* The cores that it may use: its affinity mask, cut down to its container's quota. At least 1. */
size_t qd_cpu_count(void);

/* The bytes of memory that it may use: the machine's, cut down to its container's limit. */
size_t qd_memory_capacity(void);

/* Writes the processor's model name, or "unknown". */
void qd_cpu_name(char *name, size_t capacity);

#endif
