#include "store/shelves.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *qd_shelf_name(qd_file_kind kind)
{
    return kind == QD_MODEL_FILE ? "models" : "datasets";
}

static qd_blob_name name_of(const qd_blob *blob)
{
    qd_blob_name name;
    if (blob->copy == 0)
        snprintf(name.text, sizeof name.text, "%s", blob->id.text);
    else
        snprintf(name.text, sizeof name.text, "%s.%" PRId64, blob->id.text, blob->copy);
    return name;
}

qd_status qd_blob_name_make(const qd_blob *blob, qd_blob_name *name, qd_error *err)
{
    if (!qd_is_digest(blob->id.text))
        return qd_fail(err, QD_INTERNAL, "'%s' is not the id of a blob", blob->id.text);
    *name = name_of(blob);
    return QD_OK;
}

bool qd_blob_name_parse(const char *name, qd_blob *blob)
{
    const char *dot = strchr(name, '.');
    blob->id = qd_id_from(name);
    blob->copy = dot ? strtoll(dot + 1, NULL, 10) : 0;
    return qd_is_digest(blob->id.text) && strcmp(name_of(blob).text, name) == 0;
}

qd_status qd_format_check(const char *text, const char *label, bool *is_current, qd_error *err)
{
    long format = strtol(text, NULL, 10);
    long current = strtol(QD_FORMAT_TEXT, NULL, 10);
    if (format < 1)
        return qd_fail(err, QD_IO_ERROR, "%s is damaged: it should hold the number of a format", label);
    if (format > current)
        return qd_fail(err, QD_UNSUPPORTED,
                       "%s says format %ld, and this quantd reads up to format %ld: run a newer quantd", label, format,
                       current);
    *is_current = format == current;
    return QD_OK;
}
