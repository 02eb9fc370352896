/* Makes chosen calls fail. A program that is linked with this has its own allocations and mappings sent here by the
 * linker, so the product needs no hook. */
#ifndef QD_TESTS_FAULTS_H
#define QD_TESTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Which calls fail. tests/python/faults.py has the same layout. */
typedef struct fault_plan {
    atomic_int error;    /* ENOMEM counts allocations, any other number counts writes, and 0 counts nothing. */
    atomic_size_t first; /* The calls from `first` to `last` fail. They are numbered from 1. */
    atomic_size_t last;
    atomic_size_t calls;
} fault_plan;

/* The process's plan, which at the start counts allocations and fails none. */
extern fault_plan *faults;

/* If it is not NULL, this thread follows it instead. */
extern _Thread_local fault_plan *thread_faults;

/* Counts again from the start. A range of 0 to 0 fails nothing. */
void fail_allocations(size_t first, size_t last);

/* Each counts a call, and says whether it must fail. If so, errno is set. */
bool allocation_fails(void);
bool write_fails(void);

#endif
