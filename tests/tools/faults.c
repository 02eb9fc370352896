#include "tests/tools/faults.h"

#include <errno.h>
#include <sys/mman.h>

fault_plan *faults = &(fault_plan){.error = ENOMEM};
_Thread_local fault_plan *thread_faults;

void fail_allocations(size_t first, size_t last)
{
    faults->calls = 0;
    faults->first = first;
    faults->last = last;
}

static bool call_fails(bool is_allocation)
{
    fault_plan *plan = thread_faults ? thread_faults : faults;
    int error = plan->error;
    if (error == 0 || (error == ENOMEM) != is_allocation)
        return false;
    size_t number = ++plan->calls;
    if (number < plan->first || number > plan->last)
        return false;
    errno = error;
    return true;
}

bool allocation_fails(void)
{
    return call_fails(true);
}

bool write_fails(void)
{
    return call_fails(false);
}

int real_allocate(void **memory, size_t alignment, size_t bytes) __asm__("__real_posix_memalign");
int frail_allocate(void **memory, size_t alignment, size_t bytes) __asm__("__wrap_posix_memalign");

int frail_allocate(void **memory, size_t alignment, size_t bytes)
{
    return allocation_fails() ? ENOMEM : real_allocate(memory, alignment, bytes);
}

/* Files are mapped, and so are the huge pages of packed weights. */
void *real_map(void *at, size_t bytes, int access, int flags, int descriptor, off_t offset) __asm__("__real_mmap64");
void *frail_map(void *at, size_t bytes, int access, int flags, int descriptor, off_t offset) __asm__("__wrap_mmap64");

void *frail_map(void *at, size_t bytes, int access, int flags, int descriptor, off_t offset)
{
    return allocation_fails() ? MAP_FAILED : real_map(at, bytes, access, flags, descriptor, offset);
}
