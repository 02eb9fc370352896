#include "data/images/label_table.h"

#include <string.h>

#include "base/map.h"
#include "base/settings.h"
#include "data/text/records.h"

#define NO_LABEL "-100" /* As in PyTorch. -1 may be one of two classes. */

static const char *const *const table_names = QD_WORDS("labels.tsv", "labels.csv", "metadata.csv");

/* Where a table has several, the earlier is taken. */
static const char *const *const file_headings = QD_WORDS("file", "file_name", "filename", "path", "image");
static const char *const *const class_headings =
    QD_WORDS("class_index", "class_id", "label", "labels", "class", "target");

typedef struct reader {
    const qd_album *album;
    const char **classes;
    qd_map slots;            /* From a photo's path, and from its bare name, to its place among the classes. */
    const char *shared_slot; /* For a bare name that several photos have. */
    qd_region file;
    qd_csv records;
    size_t file_column;
    size_t class_column;
} reader;

const qd_member *qd_find_label_table(const qd_album *album)
{
    const qd_member *found = NULL;
    for (size_t i = 0; !found && table_names[i]; i++)
        found = qd_album_find_file(album, table_names[i]);
    return found;
}

static bool find_column(const qd_csv *records, const char *const *headings, size_t *column)
{
    for (; *headings; headings++)
        for (*column = 0; *column < records->record.count; ++*column)
            if (strcasecmp(qd_csv_cell(records, *column), *headings) == 0)
                return true;
    return false;
}

static qd_status read_header(reader *self, qd_error *err)
{
    qd_csv *records = &self->records;
    qd_text_place start = records->lines.next;
    for (const char *separator = "\t,;"; *separator; separator++) {
        records->lines.next = start;
        records->separator = *separator;
        qd_status status = qd_csv_read(records, err);
        if (status != QD_OK && status != QD_INVALID_DATA)
            return status;
        if (status == QD_OK && find_column(records, file_headings, &self->file_column) &&
            find_column(records, class_headings, &self->class_column))
            return QD_OK;
    }
    return qd_fail(err, QD_INVALID_DATA, "its first row must name a column 'file' and a column 'label'");
}

/* Paths are from the table's own folder. */
static qd_status index_photos(reader *self, const char *table_path, qd_error *err)
{
    size_t folder_bytes = (size_t)(qd_base_name(table_path) - table_path);
    for (size_t i = 0; i < self->album->count; i++) {
        const char *name = qd_base_name(self->album->photos[i].member->name);
        if (!qd_map_put(&self->slots, name, qd_map_get(&self->slots, name) ? &self->shared_slot : &self->classes[i]))
            return qd_fail_memory(err);
    }
    for (size_t i = 0; i < self->album->count; i++) {
        const char *path = self->album->photos[i].member->name;
        if (strncmp(path, table_path, folder_bytes) == 0 &&
            !qd_map_put(&self->slots, path + folder_bytes, &self->classes[i]))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

/* NULL if the path is no photo's. One from another machine still has the photo's name at its end. */
static const char **slot_of(reader *self, const char *path)
{
    const char **slot = qd_map_get(&self->slots, path);
    while (!slot && (path = strpbrk(path, "/\\")))
        slot = qd_map_get(&self->slots, ++path);
    return slot == &self->shared_slot ? NULL : slot;
}

static qd_status read_rows(reader *self, qd_arena *arena, qd_error *err)
{
    bool has_any = false;
    for (;;) {
        QD_TRY(qd_csv_read(&self->records, err));
        if (self->records.record.count == 0)
            break;
        const char *path = qd_csv_cell(&self->records, self->file_column);
        const char *class = qd_csv_cell(&self->records, self->class_column);
        const char **slot = slot_of(self, path);
        if (!slot || class[0] == '\0' || strcmp(class, NO_LABEL) == 0)
            continue;
        if (*slot && strcmp(*slot, class) != 0)
            return qd_fail(err, QD_INVALID_DATA, "it gives '%s' two classes, '%s' and '%s'", path, *slot, class);
        *slot = *slot ? *slot : qd_arena_strdup(arena, class);
        has_any = true;
    }
    QD_TRY(qd_arena_status(arena, err));
    return has_any ? QD_OK : qd_fail(err, QD_INVALID_DATA, "none of its rows names one of the images");
}

static qd_status read_table(reader *self, const qd_member *table, qd_arena *arena, qd_error *err)
{
    QD_TRY(qd_collection_extract(self->album->collection, table, &self->file, err));
    QD_TRY(qd_csv_init(&self->records, &self->file, err));
    QD_TRY(read_header(self, err));
    QD_TRY(index_photos(self, table->name, err));
    return read_rows(self, arena, err);
}

qd_status qd_read_label_table(const qd_album *album, const qd_member *table, qd_arena *arena, const char **classes,
                              qd_error *err)
{
    reader self = {album, classes, .file = QD_NO_REGION};
    qd_status status = read_table(&self, table, arena, err);
    qd_csv_deinit(&self.records);
    qd_region_close(&self.file);
    qd_map_deinit(&self.slots);
    return status;
}
