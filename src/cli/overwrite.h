/* Keeps a command from writing over what it reads. */
#ifndef QD_CLI_OVERWRITE_H
#define QD_CLI_OVERWRITE_H

#include <stddef.h>

#include "base/error.h"

/* Fails if writing `output` would replace one of the inputs, of which any may be NULL. Of an input that is a folder,
 * that means its data files: a new file may be written there, and an earlier result replaced. */
qd_status qd_check_not_input(const char *output, const char *const *inputs, size_t input_count, qd_error *err);

#endif
