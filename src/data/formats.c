#include "data/formats.h"

#include "archive/tar.h"
#include "base/numbers.h"
#include "data/foreign.h"
#include "data/images/decode.h"
#include "data/images/images.h"
#include "data/npy_array.h"
#include "data/npz.h"
#include "data/parts.h"
#include "data/safetensors.h"
#include "data/tensor_proto.h"
#include "data/text/json_lines.h"
#include "data/text/table.h"

enum {
    MOST_TEXTS_PER_IMAGE = 8
};

/* The first that recognises a file gets it, so text, which has no magic number, comes last. */
static const qd_format *const file_formats[] = {
    &qd_format_safetensors,  &qd_format_npz,        &qd_format_npy,
    &qd_format_tensor_proto, &qd_format_json_lines, &qd_format_table,
};

qd_status qd_format_of_file(const qd_head *head, const qd_format **format, qd_error *err)
{
    if (head->bytes == 0)
        return qd_fail(err, QD_INVALID_DATA, "the file is empty");
    QD_TRY(qd_refuse_foreign(head, err));
    if (qd_tar_is_header(head->data) || qd_head_starts_with(head, "\x1f\x8b\x08"))
        return qd_fail(err, QD_INVALID_DATA, QD_NESTED_ARCHIVE);
    for (size_t i = 0; i < QD_COUNT(file_formats); i++) {
        *format = file_formats[i];
        if ((*format)->recognises(head))
            return QD_OK;
    }
    if (qd_is_image(head->data, head->bytes))
        return qd_fail(err, QD_INVALID_DATA, "the file is a single image; give a folder, tar or zip of many");
    return qd_fail(err, QD_INVALID_DATA,
                   "the file is not an .npz, nor in any other format of datasets (.npy, safetensors, CSV, JSON Lines, "
                   "JPEG, PNG); write it with numpy.savez(file, INPUT_NAME=samples)");
}

typedef struct census {
    size_t images;
    size_t arrays;
    size_t texts;
} census;

static void count_file(census *files, const qd_head *head)
{
    const qd_format *format;
    qd_error unknown;
    if (qd_is_image(head->data, head->bytes) || qd_is_image_name(head->name)) {
        files->images++;
    } else if (qd_format_of_file(head, &format, &unknown) == QD_OK) {
        bool is_text = format == &qd_format_table || format == &qd_format_json_lines;
        files->texts += is_text;
        files->arrays += !is_text;
    }
}

/* Captions and annotations often outnumber their images, but a plot among tables does not make an album of them. */
static bool is_album(const census *files)
{
    size_t most_texts = files->images > 1 ? MOST_TEXTS_PER_IMAGE * files->images : 1;
    return files->images > 0 && files->images >= files->arrays && files->texts <= most_texts;
}

qd_status qd_format_of_collection(const qd_collection *collection, const qd_format **format, qd_error *err)
{
    census files = {0};
    for (const qd_member *member = collection->members; member < collection->members + collection->count; member++) {
        qd_head head;
        QD_TRY_IN(qd_collection_head(collection, member, &head, err), err, "file '%s'", member->name);
        count_file(&files, &head);
    }
    *format = is_album(&files) ? &qd_format_images : &qd_format_parts;
    return QD_OK;
}
