/* Where the time of an inference goes. */
#ifndef QD_CLI_PROFILE_H
#define QD_CLI_PROFILE_H

#include "base/json.h"
#include "cli/inference.h"

/* Repeats a warm inference `runs` times. Adds to `result` the mean times of its nodes, in the order in which they run
 * (`profile`), and of its operators, slowest first (`operators`). */
qd_status qd_profile(const qd_inference *inference, size_t runs, json_t *result, qd_error *err);

#endif
