#include "base/memory.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/allowance.h"
#include "base/numbers.h"

/* Clang has the header only if its sanitizers are installed. Without AddressSanitizer, the macro does nothing. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#endif

/* Precedes each block, so that whichever thread frees it refunds the account that paid. */
typedef struct header {
    qd_charge charge;
    char guard[QD_ALIGNMENT - sizeof(qd_charge)];
} header;

void *qd_alloc(size_t count, size_t item_bytes)
{
    size_t bytes;
    if (!qd_checked_mul(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX - sizeof(header))
        return NULL;
    bytes = sizeof(header) + QD_MAX(bytes, 1);
    qd_charge charge;
    if (!qd_allowance_charge(bytes, &charge))
        return NULL;
    void *memory;
    if (posix_memalign(&memory, QD_ALIGNMENT, bytes) != 0) {
        qd_charge_refund(charge);
        return NULL;
    }
    header *block = memory;
    block->charge = charge;
    ASAN_POISON_MEMORY_REGION(block->guard, sizeof block->guard);
    return block + 1;
}

void *qd_alloc_zeroed(size_t count, size_t item_bytes)
{
    void *memory = qd_alloc(count, item_bytes);
    return memory ? memset(memory, 0, count * item_bytes) : NULL;
}

char *qd_strdup(const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = qd_alloc(bytes, 1);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void qd_free(void *memory)
{
    if (!memory)
        return;
    header *block = (header *)memory - 1;
    qd_charge charge = block->charge;
    free(block);
    qd_charge_refund(charge);
}

void qd_trim_memory(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

bool qd_reserve(void *items_address, size_t *capacity, size_t count, size_t extra, size_t item_bytes)
{
    size_t needed;
    if (!qd_checked_add(count, extra, &needed))
        return false;
    if (needed <= *capacity)
        return true;

    size_t new_capacity = QD_MAX(needed, 2 * *capacity + 8);
    void *grown = qd_alloc(new_capacity, item_bytes);
    if (!grown)
        return false;

    /* The caller's pointer has some other type than void *, so it is read and written as bytes. */
    void *items;
    memcpy(&items, items_address, sizeof items);
    if (count > 0)
        memcpy(grown, items, count * item_bytes);
    qd_free(items);
    memcpy(items_address, &grown, sizeof grown);
    *capacity = new_capacity;
    return true;
}
