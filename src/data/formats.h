/* The formats that datasets are read in, and telling them apart. */
#ifndef QD_DATA_FORMATS_H
#define QD_DATA_FORMATS_H

#include "data/source.h"

/* Fails with QD_INVALID_DATA, and the way to save the data instead, if the file is in none. */
qd_status qd_format_of_file(const qd_head *head, const qd_format **format, qd_error *err);

/* That of images if those are its samples, and else that of files in any format of their own. */
qd_status qd_format_of_collection(const qd_collection *collection, const qd_format **format, qd_error *err);

#endif
