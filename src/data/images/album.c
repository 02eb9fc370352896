#include "data/images/album.h"

#include <string.h>

#include "data/images/decode.h"

static qd_status consider(qd_album *album, const qd_member *member, qd_error *err)
{
    qd_head head;
    QD_TRY(qd_collection_head(album->collection, member, &head, err));
    if (!qd_is_image(head.data, head.bytes) && !qd_is_image_name(member->name))
        return QD_OK;
    QD_TRY(qd_image_check_format(head.data, head.bytes, err));
    album->photos[album->count++] = (qd_photo){member, .label = QD_NO_LABEL};
    return QD_OK;
}

qd_status qd_album_init(qd_album *album, const qd_collection *collection, qd_arena *arena, qd_error *err)
{
    *album = (qd_album){collection, .photos = QD_ARENA_NEW(arena, qd_photo, collection->count)};
    if (!album->photos)
        return qd_fail_memory(err);
    for (size_t i = 0; i < collection->count; i++)
        QD_TRY_IN(consider(album, &collection->members[i], err), err, "image '%s'", collection->members[i].name);
    if (album->count == 0)
        return qd_fail(err, QD_INVALID_DATA, "there is no JPEG or PNG image");

    const char *first = album->photos[0].member->name;
    album->top_bytes = strlen(first);
    for (size_t i = 0; i < album->count; i++)
        album->top_bytes = qd_shared_folder_bytes(first, album->top_bytes, album->photos[i].member->name);
    return QD_OK;
}

const qd_member *qd_album_find_file(const qd_album *album, const char *base_name)
{
    const qd_member *found = NULL;
    for (size_t i = 0; i < album->collection->count; i++) {
        const qd_member *member = &album->collection->members[i];
        if (strcasecmp(qd_base_name(member->name), base_name) == 0 &&
            (!found || strlen(member->name) < strlen(found->name)))
            found = member;
    }
    return found;
}
