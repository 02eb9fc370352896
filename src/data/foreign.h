/* Files that people bring as a dataset, but that quantd does not read. */
#ifndef QD_DATA_FOREIGN_H
#define QD_DATA_FOREIGN_H

#include "data/collection.h"

/* Fails with QD_INVALID_DATA, what the file is and how to save its data instead, if it is one of those. */
qd_status qd_refuse_foreign(const qd_head *head, qd_error *err);

#endif
