/* The classes of images, from a table beside them or from the folders that they lie in. */
#ifndef QD_DATA_IMAGES_LABELS_H
#define QD_DATA_IMAGES_LABELS_H

#include "data/images/album.h"
#include "data/source.h"

/* Sets the label of each photo that has one. Classes that cannot be matched with the model's give no labels, and a
 * warning; if the options need labels, that is QD_DATA_REQUIRED instead. */
qd_status qd_label_photos(qd_album *album, const qd_reading *reading, bool *has_labels, qd_error *err);

#endif
