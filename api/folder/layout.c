#include "api/folder/layout.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/http/request.h"
#include "archive/archive.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

#define SUFFIX ".onnx"

typedef QD_LIST(int64_t) version_list;

/* What one reading of a folder tells. */
typedef struct survey {
    version_list numbers; /* The entries that are named as versions are, from the lowest. */
    size_t model_count;   /* Of those that are named as models are. */
    char model[NAME_MAX + 1];
} survey;

static bool is_file(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

/* What starts with a dot is a tool's own: a file that is being copied, or the ..data of a Kubernetes volume. */
static const char *next_entry(DIR *listing)
{
    const struct dirent *entry = readdir(listing);
    while (entry && entry->d_name[0] == '.')
        entry = readdir(listing);
    return entry ? entry->d_name : NULL;
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* A folder that is not there is an empty one. The caller frees the numbers, even on failure. */
static qd_status survey_folder(const char *folder, survey *seen, qd_error *err)
{
    *seen = (survey){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? QD_OK : qd_fail_errno(err, "cannot read the folder %s", folder);
    bool has_room = true;
    for (const char *entry; has_room && (entry = next_entry(listing));) {
        int64_t number;
        if (entry[0] != '0' && qd_parse_whole(entry, &number))
            has_room = qd_list_push(&seen->numbers, number);
        else if (qd_has_suffix(entry, SUFFIX) && seen->model_count++ == 0)
            snprintf(seen->model, sizeof seen->model, "%s", entry);
    }
    closedir(listing);
    if (seen->numbers.count > 1)
        qsort(seen->numbers.items, seen->numbers.count, sizeof(int64_t), compare_numbers);
    return has_room ? QD_OK : qd_fail_memory(err);
}

/* From here on, a search that finds nothing gives QD_NOT_FOUND and leaves the message to qd_layout_find. */

static qd_status try_file(const char *folder, const char *name, qd_local_path *file, qd_error *err)
{
    QD_TRY(qd_local_path_join(file, folder, name, err));
    return is_file(file->text) ? QD_OK : QD_NOT_FOUND;
}

static qd_status find_file(const char *folder, qd_local_path *file, qd_error *err)
{
    qd_status status = try_file(folder, "model" SUFFIX, file, err);
    if (status == QD_NOT_FOUND)
        status = try_file(folder, "model" SUFFIX "/model" SUFFIX, file, err);
    if (status != QD_NOT_FOUND)
        return status;

    survey seen;
    status = survey_folder(folder, &seen, err);
    qd_free(seen.numbers.items);
    QD_TRY(status);
    return seen.model_count == 1 ? try_file(folder, seen.model, file, err) : QD_NOT_FOUND;
}

static qd_status find_version(const char *home, int64_t version, qd_local_path *file, qd_error *err)
{
    qd_local_path folder;
    QD_TRY(qd_path_format(folder.text, err, "%s/%" PRId64, home, version));
    return find_file(folder.text, file, err);
}

/* A version whose folder is still empty is passed over. */
static qd_status find_in_home(qd_placement *found, qd_error *err)
{
    survey seen;
    qd_status status = survey_folder(found->home.text, &seen, err);
    if (status == QD_OK)
        status = QD_NOT_FOUND;
    for (size_t i = seen.numbers.count; status == QD_NOT_FOUND && i > 0; i--) {
        found->version = seen.numbers.items[i - 1];
        status = find_version(found->home.text, found->version, &found->file, err);
    }
    qd_free(seen.numbers.items);
    if (status != QD_NOT_FOUND)
        return status;
    found->version = 0;
    return find_file(found->home.text, &found->file, err);
}

static qd_status find_current(qd_layout layout, const char *name, qd_placement *found, qd_error *err)
{
    /* This is also what keeps '/' and ".." out of the paths. */
    QD_TRY(qd_name_check(name, QD_NOT_FOUND, err));
    QD_TRY(qd_local_path_join(&found->home, layout.root, name, err));
    found->version = 0;
    qd_status status = qd_is_folder(found->home.text) ? find_in_home(found, err) : QD_NOT_FOUND;
    if (status != QD_NOT_FOUND)
        return status;

    QD_TRY(qd_path_format(found->file.text, err, "%s" SUFFIX, found->home.text));
    if (is_file(found->file.text))
        return QD_OK;
    if (!layout.root_name || strcmp(name, layout.root_name) != 0)
        return QD_NOT_FOUND;
    QD_TRY(qd_path_format(found->home.text, err, "%s", layout.root));
    return find_in_home(found, err);
}

qd_status qd_layout_find(qd_layout layout, const char *name, int64_t version, qd_placement *found, qd_error *err)
{
    qd_status status = find_current(layout, name, found, err);
    if (status == QD_NOT_FOUND)
        return qd_fail(err, QD_NOT_FOUND,
                       "no model has the name '%.200s': none is stored under it, and the folder of models has no "
                       "NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx",
                       name);
    if (status != QD_OK || version == 0)
        return status;

    status = found->version ? find_version(found->home.text, version, &found->file, err) : QD_NOT_FOUND;
    found->version = version;
    if (status == QD_NOT_FOUND)
        return qd_fail(err, QD_NOT_FOUND, "the folder of models has no version %" PRId64 " of '%s'", version, name);
    return status;
}

qd_status qd_layout_history(const qd_placement *found, qd_name_visitor *visit, void *context, qd_error *err)
{
    survey seen;
    qd_status status = survey_folder(found->home.text, &seen, err);
    for (size_t i = 0; status == QD_OK && i < seen.numbers.count; i++) {
        qd_name_record record = {.version = seen.numbers.items[i]};
        qd_local_path file;
        status = find_version(found->home.text, record.version, &file, err);
        if (status == QD_OK)
            visit(context, &record);
        else if (status == QD_NOT_FOUND)
            status = QD_OK;
    }
    qd_free(seen.numbers.items);
    return status;
}

static void visit_name(qd_layout layout, const char *name, qd_placement_visitor *visit, void *context)
{
    qd_placement found;
    qd_error err;
    qd_status status = find_current(layout, name, &found, &err);
    if (status == QD_OK)
        visit(context, name, &found);
    else if (status != QD_NOT_FOUND)
        qd_log(QD_LOG_WARNING, "%s", err.message);
}

qd_status qd_layout_list(qd_layout layout, qd_placement_visitor *visit, void *context, qd_error *err)
{
    DIR *listing = opendir(layout.root);
    if (!listing)
        return qd_fail_errno(err, "cannot read the folder %s", layout.root);
    for (const char *entry; (entry = next_entry(listing));) {
        char name[NAME_MAX + 1];
        size_t bytes = strlen(entry) - (qd_has_suffix(entry, SUFFIX) ? strlen(SUFFIX) : 0);
        snprintf(name, sizeof name, "%.*s", (int)bytes, entry);
        qd_error flaw;
        if (!layout.root_name && qd_has_suffix(entry, SUFFIX) && qd_name_check(name, QD_NOT_FOUND, &flaw) != QD_OK)
            qd_log(QD_LOG_WARNING, "%s/%s is not served: %s", layout.root, entry, flaw.message);
        else if (!layout.root_name || strcmp(name, layout.root_name) != 0)
            visit_name(layout, name, visit, context);
    }
    closedir(listing);
    if (layout.root_name)
        visit_name(layout, layout.root_name, visit, context);
    return QD_OK;
}
