/* Copying an embedded store into a shared one. */
#ifndef QD_STORE_COPY_H
#define QD_STORE_COPY_H

#include "store/store.h"

typedef struct qd_copy_tally {
    size_t files;
    size_t sent_files; /* The others were there, from a copy that was interrupted. */
    size_t sent_bytes;
    bool was_done; /* An earlier copy had run to its end, and nothing has been done now. */
} qd_copy_tally;

/* Copies the files, and then all the records in one transaction. So it can be run again after any interruption, and
 * until its end the target has no records. QD_CONFLICT if that has others. Nobody may be changing the source. */
qd_status qd_store_copy(qd_store *from, qd_store *to, qd_copy_tally *tally, qd_error *err);

#endif
