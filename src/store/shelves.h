/* The layout that a folder and a bucket share. FORMAT holds its version, and each blob is models/ID or datasets/ID.
 * Since format 2, a copy other than 0 is ID.COPY. */
#ifndef QD_STORE_SHELVES_H
#define QD_STORE_SHELVES_H

#include "store/types.h"

#define QD_FORMAT_NAME "FORMAT"
#define QD_FORMAT_TEXT "2\n"

enum {
    QD_SHELF_COUNT = QD_DATASET_FILE + 1
};

const char *qd_shelf_name(qd_file_kind kind);

/* A blob's name on its shelf. */
typedef struct qd_blob_name {
    char text[sizeof(qd_id) + 24];
} qd_blob_name;

/* Fails if the id is no digest, since it might then lead anywhere. */
qd_status qd_blob_name_make(const qd_blob *blob, qd_blob_name *name, qd_error *err);

/* Sets the id and the copy. False for a name that no blob has. */
bool qd_blob_name_parse(const char *name, qd_blob *blob);

/* Judges what FORMAT holds, and calls it `label`. A newer format is QD_UNSUPPORTED. */
qd_status qd_format_check(const char *text, const char *label, bool *is_current, qd_error *err);

#endif
