/* A table beside the images that gives their classes: a header, and then a file and a class in each row. */
#ifndef QD_DATA_IMAGES_LABEL_TABLE_H
#define QD_DATA_IMAGES_LABEL_TABLE_H

#include "data/images/album.h"

/* NULL if there is none. */
const qd_member *qd_find_label_table(const qd_album *album);

/* Sets `classes[i]` to the text, in the arena, of each photo that has a row. A table without such columns, or with no
 * row for any photo, is QD_INVALID_DATA. */
qd_status qd_read_label_table(const qd_album *album, const qd_member *table, qd_arena *arena, const char **classes,
                              qd_error *err);

#endif
