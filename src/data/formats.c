#include "data/formats.h"

#include "archive/tar.h"
#include "base/numbers.h"
#include "data/foreign.h"
#include "data/images/images.h"
#include "data/npy_array.h"
#include "data/npz.h"
#include "data/parts.h"
#include "data/safetensors.h"
#include "data/tensor_proto.h"
#include "data/text/json_lines.h"
#include "data/text/table.h"

enum {
    MOST_POLLED_MEMBERS = 64
};

/* The first that recognises a file gets it, so text, which has no magic number, comes last. */
static const qd_format *const file_formats[] = {
    &qd_format_safetensors,  &qd_format_npz,        &qd_format_npy,
    &qd_format_tensor_proto, &qd_format_json_lines, &qd_format_table,
};

/* The earlier wins a tie. The last is for files in any of the formats above. */
static const qd_format *const collection_formats[] = {
    &qd_format_images,
    &qd_format_parts,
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
    if (qd_format_images.recognises(head))
        return qd_fail(err, QD_INVALID_DATA, "the file is a single image; give a folder, tar or zip of many");
    return qd_fail(err, QD_INVALID_DATA,
                   "the file is not an .npz, nor in any other format of datasets (.npy, safetensors, CSV, JSON Lines, "
                   "JPEG, PNG); write it with numpy.savez(file, INPUT_NAME=samples)");
}

qd_status qd_format_of_collection(const qd_collection *collection, const qd_format **format, qd_error *err)
{
    *format = &qd_format_images;
    if (qd_is_image_collection(collection))
        return QD_OK;

    size_t votes[QD_COUNT(collection_formats)] = {0};
    size_t polled = QD_MIN(collection->count, MOST_POLLED_MEMBERS);
    for (size_t i = 0; i < polled; i++) {
        const qd_member *member = &collection->members[i * collection->count / polled];
        qd_head head;
        QD_TRY_IN(qd_collection_head(collection, member, &head, err), err, "file '%s'", member->name);
        for (size_t k = 0; k < QD_COUNT(votes); k++)
            votes[k] += collection_formats[k]->recognises(&head);
    }

    *format = &qd_format_parts;
    size_t most = 0;
    for (size_t k = 0; k < QD_COUNT(votes); k++) {
        if (votes[k] > most) {
            most = votes[k];
            *format = collection_formats[k];
        }
    }
    return QD_OK;
}
