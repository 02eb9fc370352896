/* Changing tar and zip files so that they still get past their offsets and checksums. */
#ifndef QD_TESTS_FUZZ_ARCHIVES_H
#define QD_TESTS_FUZZ_ARCHIVES_H

#include "tests/fuzz/dice.h"

/* Takes any bytes, and returns their new length. */
size_t mutate_archive(dice *d, uint8_t *data, size_t bytes, size_t most_bytes);

#endif
