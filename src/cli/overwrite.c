#include "cli/overwrite.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "data/collection.h"

#define START_OF_REPORT "{\n  \"version\": *,\n  \"quantd_version\": *"
#define START_OF_PAGE "<!DOCTYPE html>"

/* A model needs no case here, since a collection leaves models out. */
static bool is_earlier_result(const qd_collection *files, const qd_head *head)
{
    bool is_of_a_run = strcmp(qd_suffix_of(head->name), ".npz") == 0 && qd_archive_find(files->archive, "input_0.pb");
    return is_of_a_run || qd_head_starts_with(head, START_OF_PAGE) ||
           fnmatch(START_OF_REPORT, (const char *)head->data, 0) == 0;
}

static qd_status refuse(const char *output, const char *input, qd_error *err)
{
    return qd_fail(err, QD_INVALID_REQUEST, "writing %s would replace the input %s; choose another name", output,
                   input);
}

/* Files are compared, and not paths, since a link in the folder may lead anywhere. */
static qd_status check_members(const char *output, const char *folder, const qd_collection *files, qd_error *err)
{
    for (size_t i = 0; i < files->count; i++) {
        char path[PATH_MAX];
        QD_TRY(qd_path_format(path, err, "%s/%s", folder, files->members[i].name));
        if (!qd_file_same(output, path))
            continue;
        qd_head head;
        QD_TRY_IN(qd_collection_head(files, &files->members[i], &head, err), err, "%s", path);
        if (!is_earlier_result(files, &head))
            return refuse(output, path, err);
    }
    return QD_OK;
}

static qd_status check_folder(const char *output, const char *folder, qd_error *err)
{
    qd_collection *files;
    qd_status status = qd_collection_open_folder(folder, &files, err);
    /* Whether a folder that is no dataset will do is for its reader to say: a model may have no inputs. */
    if (status != QD_OK)
        return status == QD_OUT_OF_MEMORY ? status : QD_OK;
    status = check_members(output, folder, files, err);
    qd_collection_destroy(files);
    return status;
}

qd_status qd_check_not_input(const char *output, const char *const *inputs, size_t input_count, qd_error *err)
{
    if (access(output, F_OK) != 0)
        return QD_OK;
    for (size_t i = 0; i < input_count; i++) {
        if (inputs[i] && qd_file_same(output, inputs[i]))
            return refuse(output, inputs[i], err);
        if (inputs[i] && qd_is_folder(inputs[i]))
            QD_TRY(check_folder(output, inputs[i], err));
    }
    return QD_OK;
}
