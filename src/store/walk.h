/* Going through all the files of a store. */
#ifndef QD_STORE_WALK_H
#define QD_STORE_WALK_H

#include "store/records.h"

typedef qd_status qd_file_step(void *context, const qd_file_record *file, qd_error *err);

/* Takes the step for each model and dataset, until it fails. No transaction is open meanwhile, so it may take long and
 * call the store. */
qd_status qd_walk_files(qd_records *records, qd_file_step *step, void *context, qd_error *err);

#endif
