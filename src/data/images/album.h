/* The images among a collection's files. */
#ifndef QD_DATA_IMAGES_ALBUM_H
#define QD_DATA_IMAGES_ALBUM_H

#include "data/collection.h"
#include "data/images/picture.h"

enum {
    QD_NO_LABEL = -1
};

typedef struct qd_photo {
    const qd_member *member;
    qd_image_size size; /* After resizing and cropping; left to the album's owner, like the label. */
    int64_t label;
} qd_photo;

typedef struct qd_album {
    const qd_collection *collection;
    qd_photo *photos; /* At least one, in the collection's order. */
    size_t count;
    size_t top_bytes; /* As the collection's, but without regard to the files beside the photos. */
} qd_album;

/* Reads only the first bytes of each file. One that is an image by its contents or its name, but neither a JPEG nor a
 * PNG, is refused by name. The photos are in the arena. */
qd_status qd_album_init(qd_album *album, const qd_collection *collection, qd_arena *arena, qd_error *err);

/* Of the files with that name in any letter case, the one with the shortest path; NULL if there is none. */
const qd_member *qd_album_find_file(const qd_album *album, const char *base_name);

#endif
