/* Writing zip files. Every record takes its zip64 form, so that small and large files go the same way. */
#include "archive/zip.h"

#include <string.h>
#include <zlib.h>

#include "base/utf8.h"

enum {
    VERSION_ZIP64 = 45,
    FLAG_UTF8 = 1 << 11,
    FIRST_OF_1980 = 0x21, /* The earliest date that the format has. */
    END64_REST_BYTES = 44,
};

qd_status qd_zip_writer_init(qd_zip_writer *writer, const char *path, qd_error *err)
{
    *writer = (qd_zip_writer){0};
    return qd_file_begin(&writer->file, path, err);
}

void qd_zip_writer_deinit(qd_zip_writer *writer)
{
    qd_file_abandon(&writer->file);
    qd_arena_deinit(&writer->names);
    qd_free(writer->members.items);
}

static void put_bytes(qd_zip_writer *writer, const void *data, size_t bytes)
{
    qd_file_append(&writer->file, data, bytes);
    writer->offset += bytes;
}

static void put(qd_zip_writer *writer, uint64_t number, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        put_bytes(writer, &(uint8_t){(uint8_t)(number >> 8 * i)}, 1);
}

/* The fields that a member's header and its directory entry share. */
static void put_description(qd_zip_writer *writer, const qd_zip_member *member, size_t wide_fields)
{
    put(writer, VERSION_ZIP64, 2);
    /* Python cannot open a file that claims UTF-8 falsely, and a tensor's name may be any bytes. */
    put(writer, qd_is_utf8(member->name) ? FLAG_UTF8 : 0, 2);
    put(writer, 0, 2); /* Stored. */
    put(writer, 0, 2); /* Midnight. */
    put(writer, FIRST_OF_1980, 2);
    put(writer, member->crc, 4);
    put(writer, UINT64_MAX, 8); /* Both sizes are in the zip64 block. */
    put(writer, strlen(member->name), 2);
    put(writer, 4 + 8 * wide_fields, 2);
}

static void put_name_and_sizes(qd_zip_writer *writer, const qd_zip_member *member, size_t wide_fields)
{
    const uint64_t fields[] = {member->bytes, member->packed_bytes, member->header_offset};
    put_bytes(writer, member->name, strlen(member->name));
    put(writer, QD_ZIP_EXTRA_ZIP64, 2);
    put(writer, 8 * wide_fields, 2);
    for (size_t i = 0; i < wide_fields; i++)
        put(writer, fields[i], 8);
}

qd_status qd_zip_add(qd_zip_writer *writer, const char *name, const char *suffix, const qd_zip_piece *pieces,
                     size_t piece_count, qd_error *err)
{
    if (strlen(name) + strlen(suffix) > UINT16_MAX)
        return qd_fail(err, QD_UNSUPPORTED, "the name '%.80s...' is too long for a zip file", name);
    qd_zip_member member = {qd_arena_printf(&writer->names, "%s%s", name, suffix), .header_offset = writer->offset};
    for (size_t i = 0; i < piece_count; i++) {
        /* zlib takes a null pointer, which an empty piece may have, as a request to start again. */
        if (pieces[i].bytes > 0)
            member.crc = (uint32_t)crc32_z(member.crc, pieces[i].data, pieces[i].bytes);
        member.bytes += pieces[i].bytes;
    }
    member.packed_bytes = member.bytes;
    if (!member.name || !qd_list_push(&writer->members, member))
        return qd_fail_memory(err);

    put(writer, QD_ZIP_LOCAL_SIGNATURE, 4);
    put_description(writer, &member, 2);
    put_name_and_sizes(writer, &member, 2);
    for (size_t i = 0; i < piece_count; i++)
        put_bytes(writer, pieces[i].data, pieces[i].bytes);
    return QD_OK;
}

static void put_entry(qd_zip_writer *writer, const qd_zip_member *member)
{
    put(writer, QD_ZIP_ENTRY_SIGNATURE, 4);
    put(writer, VERSION_ZIP64, 2);
    put_description(writer, member, 3);
    put(writer, 0, 2);          /* No comment. */
    put(writer, 0, 8);          /* The first disk, and no attributes. */
    put(writer, UINT32_MAX, 4); /* The offset is in the zip64 block. */
    put_name_and_sizes(writer, member, 3);
}

static void put_end(qd_zip_writer *writer, uint64_t directory_offset)
{
    uint64_t end64_offset = writer->offset;
    put(writer, QD_ZIP_END64_SIGNATURE, 4);
    put(writer, END64_REST_BYTES, 8);
    put(writer, VERSION_ZIP64, 2);
    put(writer, VERSION_ZIP64, 2);
    put(writer, 0, 8);                     /* This disk, and the directory's. */
    put(writer, writer->members.count, 8); /* On this disk... */
    put(writer, writer->members.count, 8); /* ...and in all. */
    put(writer, end64_offset - directory_offset, 8);
    put(writer, directory_offset, 8);

    put(writer, QD_ZIP_LOCATOR_SIGNATURE, 4);
    put(writer, 0, 4); /* The disk of the record above. */
    put(writer, end64_offset, 8);
    put(writer, 1, 4); /* Disks in all. */

    put(writer, QD_ZIP_END_SIGNATURE, 4);
    put(writer, 0, 4);          /* The two disks again. */
    put(writer, UINT32_MAX, 4); /* The counts... */
    put(writer, UINT64_MAX, 8); /* ...and the size and offset are in the zip64 record. */
    put(writer, 0, 2);          /* No comment. */
}

qd_status qd_zip_commit(qd_zip_writer *writer, qd_error *err)
{
    uint64_t directory_offset = writer->offset;
    for (size_t i = 0; i < writer->members.count; i++)
        put_entry(writer, &writer->members.items[i]);
    put_end(writer, directory_offset);
    return qd_file_commit(&writer->file, QD_NO_SYNC, err);
}
