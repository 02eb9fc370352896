#include "data/formats.h"

#include "base/numbers.h"
#include "data/npz.h"
#include "data/parts.h"

enum {
    MOST_POLLED_MEMBERS = 64
};

/* The first that recognises a file gets it, so text, which has no magic number, comes last. */
static const qd_format *const file_formats[] = {
    &qd_format_npz,
};

/* The earlier wins a tie. The last is for files in any of the formats above. */
static const qd_format *const collection_formats[] = {
    &qd_format_parts,
};

qd_status qd_format_of_file(const qd_head *head, const qd_format **format, qd_error *err)
{
    if (head->bytes == 0)
        return qd_fail(err, QD_INVALID_DATA, "the file is empty");
    if (qd_head_starts_with(head, "version https://git-lfs"))
        return qd_fail(err, QD_INVALID_DATA, "the file is a Git LFS pointer; fetch the real one with 'git lfs pull'");
    for (size_t i = 0; i < QD_COUNT(file_formats); i++) {
        *format = file_formats[i];
        if ((*format)->recognises(head))
            return QD_OK;
    }
    return qd_fail(err, QD_INVALID_DATA, "the file is %s an .npz; write it with numpy.savez(file, INPUT_NAME=samples)",
                   qd_head_starts_with(head, "\x93NUMPY") ? "a single .npy array, not" : "not");
}

qd_status qd_format_of_collection(const qd_collection *collection, const qd_format **format, qd_error *err)
{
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
