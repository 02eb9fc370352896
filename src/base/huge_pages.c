/* Few layers fill a huge page, so blocks are cut one after another from a shared mapping. Each is whole small pages,
 * and is unmapped by itself. */
#include "base/huge_pages.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/allowance.h"
#include "base/memory.h"
#include "base/numbers.h"

enum {
    LEAST_BLOCK_BYTES = 64 * 1024, /* A smaller one would lose too much to rounding. */
    LEAST_MAPPING_BYTES = 32 * 1024 * 1024,
};

/* AddressSanitizer guards only the heap. */
static bool is_mapped(size_t bytes)
{
#ifdef __SANITIZE_ADDRESS__
    (void)bytes;
    return false;
#else
    return bytes >= LEAST_BLOCK_BYTES;
#endif
}

/* Precedes each block. */
typedef struct header {
    _Alignas(QD_ALIGNMENT) qd_charge mapped; /* Of 0 bytes if it came from qd_alloc. */
} header;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *spare; /* The rest of the newest mapping. */
static size_t spare_bytes;

static bool map_spare(size_t bytes)
{
    void *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    madvise(mapping, bytes, MADV_HUGEPAGE);
    if (spare_bytes > 0)
        munmap(spare, spare_bytes);
    spare = mapping;
    spare_bytes = bytes;
    return true;
}

static header *cut_block(size_t bytes)
{
    header *block = NULL;
    pthread_mutex_lock(&lock);
    if (bytes <= spare_bytes || map_spare(QD_MAX(bytes, (size_t)LEAST_MAPPING_BYTES))) {
        block = (header *)spare;
        spare += bytes;
        spare_bytes -= bytes;
    }
    pthread_mutex_unlock(&lock);
    return block;
}

static void *map_block(size_t bytes)
{
    qd_charge charge;
    if (!qd_allowance_charge(qd_round_up(sizeof(header) + bytes, (size_t)getpagesize()), &charge))
        return NULL;
    header *block = cut_block(charge.bytes);
    if (!block) {
        qd_charge_refund(charge);
        return NULL;
    }
    block->mapped = charge;
    return block + 1;
}

void *qd_huge_alloc(size_t count, size_t item_bytes)
{
    size_t bytes;
    if (!qd_checked_mul(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    if (is_mapped(bytes))
        return map_block(bytes);
    header *block = qd_alloc(sizeof(header) + bytes, 1);
    if (!block)
        return NULL;
    block->mapped = (qd_charge){0};
    return block + 1;
}

void qd_huge_free(void *memory)
{
    header *block = memory ? (header *)memory - 1 : NULL;
    if (!block || block->mapped.bytes == 0) {
        qd_free(block);
        return;
    }
    qd_charge charge = block->mapped;
    munmap(block, charge.bytes);
    qd_charge_refund(charge);
}
