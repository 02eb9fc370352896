#include "data/parts.h"

#include "data/formats.h"

static bool recognises_part(const qd_head *head)
{
    const qd_format *format;
    qd_error unknown;
    return qd_format_of_file(head, &format, &unknown) == QD_OK;
}

static qd_status open_parts(qd_source *source, qd_error *err)
{
    (void)err;
    source->feed_count = source->collection->count;
    return QD_OK;
}

static void close_parts(qd_source *source)
{
    qd_source_destroy(source->state);
    source->state = NULL;
}

static qd_status turn_to_part(qd_source *source, size_t feed, qd_error *err)
{
    const qd_member *member = &source->collection->members[feed];
    source->feed_name = member->name;
    close_parts(source);
    qd_source *part;
    QD_TRY(qd_source_open_member(source->collection, member, source->reading, &part, err));
    source->state = part;
    source->arrays = part->arrays;
    source->array_count = part->array_count;
    return QD_OK;
}

static qd_status read_part(qd_source *source, size_t array, size_t first, size_t count, void *elements, qd_error *err)
{
    qd_source *part = source->state;
    return part->format->read(part, array, first, count, elements, err);
}

const qd_format qd_format_parts = {recognises_part, open_parts, turn_to_part, read_part, close_parts};
