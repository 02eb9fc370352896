/* What the fuzz targets share. A target is a function of one input, and any abort in it is a finding. */
#ifndef QD_TESTS_FUZZ_FUZZ_H
#define QD_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* libFuzzer calls these three, and offers the last. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_bytes, const uint8_t *second, size_t second_bytes,
                                 uint8_t *child, size_t most_bytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most_bytes);

/* Each target defines these two. It runs under the limits that a request has, set low so that inputs are quick. */
void fuzz_target(const uint8_t *data, size_t bytes);
extern const size_t fuzz_memory_bytes;

/* The path of a file that seeds.py makes for the targets. */
#define FUZZ_FIXTURE(name) FUZZ_FOLDER "/fixtures/" name

/* The path of a file in memory, which has these bytes until the next call. */
const char *fuzz_file(const uint8_t *data, size_t bytes);

_Noreturn void fuzz_refute(const char *claim);

/* Aborts unless `holds`. It is inline so that clang-tidy knows that. */
static inline void fuzz_require(bool holds, const char *claim)
{
    if (!holds)
        fuzz_refute(claim);
}

/* Whether the status is QD_OK. A failure must be a refusal: it has a message, and does not blame quantd. */
bool fuzz_passed(qd_status status, const qd_error *err);

/* Reads the bytes, so that AddressSanitizer sees whether they are all there. */
void fuzz_touch(const void *data, size_t bytes);

#endif
