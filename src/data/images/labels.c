#include "data/images/labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "data/images/label_table.h"

enum {
    MOST_INDEX_DIGITS = 9
};

static const char *const *const splits =
    QD_WORDS("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing");
static const char *const *const split_endings = QD_WORDS("/", "set/", "_set/", "-set/", "_data/", "_images/");

typedef struct labelling {
    qd_album *album;
    const qd_reading *reading;
    qd_arena arena;
    const qd_member *table; /* NULL if the folders tell. */
    const char **classes;   /* For each photo its class's name, or NULL. */
    const char **distinct;  /* Sorted by their bytes, as torchvision's ImageFolder sorts them. */
    size_t distinct_count;
} labelling;

/* Folders */

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool starts_with_split(const char *path)
{
    for (size_t i = 0; splits[i]; i++)
        for (size_t j = 0; split_endings[j] && starts_with(path, splits[i]); j++)
            if (starts_with(path + strlen(splits[i]), split_endings[j]))
                return true;
    return false;
}

/* The first folder in which the paths differ, or the next if those are all splits: one class may be trains. */
static qd_status name_by_folders(labelling *self, qd_error *err)
{
    const qd_album *album = self->album;
    bool has_splits = true;
    for (size_t i = 0; i < album->count; i++) {
        const char *path = album->photos[i].member->name + album->top_bytes;
        has_splits &= !strchr(path, '/') || starts_with_split(path);
    }
    for (size_t i = 0; i < album->count; i++) {
        const char *path = album->photos[i].member->name + album->top_bytes;
        if (has_splits && strchr(path, '/'))
            path = strchr(path, '/') + 1;
        if (strchr(path, '/'))
            self->classes[i] = qd_arena_copy(&self->arena, path, strcspn(path, "/"));
    }
    return qd_arena_status(&self->arena, err);
}

/* From names to numbers */

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void list_distinct(labelling *self)
{
    size_t count = 0;
    for (size_t i = 0; i < self->album->count; i++)
        if (self->classes[i])
            self->distinct[count++] = self->classes[i];
    qsort(self->distinct, count, sizeof *self->distinct, compare_names);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(self->distinct[i], self->distinct[self->distinct_count - 1]) != 0)
            self->distinct[self->distinct_count++] = self->distinct[i];
}

/* -1 unless the name is a whole number. pandas writes 7 as 7.0 if its column has a gap. */
static int64_t index_in_name(const char *name)
{
    size_t digits = strspn(name, "0123456789");
    const char *rest = name + digits;
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0");
    return *rest == '\0' && digits > 0 && digits <= MOST_INDEX_DIGITS ? strtol(name, NULL, 10) : -1;
}

/* The width of the output that looks most like scores for these classes; 0 if no output shows one. */
static size_t count_model_classes(const labelling *self)
{
    const qd_graph *model = self->reading->model;
    size_t found = 0;
    for (size_t i = 0; i < model->outputs.count; i++) {
        const qd_port *port = &model->outputs.items[i];
        if (!port->has_shape || port->shape.rank != 2 || port->shape.dims[1] < 1)
            continue;
        if (found == 0 || (size_t)port->shape.dims[1] == self->distinct_count)
            found = (size_t)port->shape.dims[1];
    }
    return found;
}

static bool names_are_indices(const labelling *self, size_t model_classes)
{
    for (size_t i = 0; i < self->distinct_count; i++) {
        int64_t index = index_in_name(self->distinct[i]);
        if (index < 0 || (model_classes > 0 && (size_t)index >= model_classes))
            return false;
    }
    return true;
}

/* A model that was trained on these very folders may have met them in either order. */
static void warn_of_numeric_order(const labelling *self, bool are_indices)
{
    for (size_t i = 1; i < self->distinct_count; i++) {
        int64_t later = index_in_name(self->distinct[i]);
        if (later < 0 || index_in_name(self->distinct[i - 1]) <= later)
            continue;
        qd_reading_warn(
            self->reading,
            "the classes were %s; if the model has them otherwise, give a labels.tsv with each file's index",
            are_indices ? "taken by their numbers, though torchvision's ImageFolder would put 10 before 2"
                        : "sorted as text, with 10 before 2, as torchvision's ImageFolder sorts them");
        return;
    }
}

static qd_status number_classes(labelling *self, qd_error *err)
{
    size_t model_classes = count_model_classes(self);
    bool are_indices = names_are_indices(self, model_classes);
    if (!are_indices && model_classes > 0 && model_classes != self->distinct_count)
        return qd_fail(err, QD_INVALID_DATA,
                       "there are %zu classes, such as '%s', but the model scores %zu, so their places are unknown; %s "
                       "by their indices, from 0",
                       self->distinct_count, self->distinct[self->distinct_count - 1], model_classes,
                       self->table ? "give the classes" : "name the folders, or list the classes in a labels.tsv,");
    if (model_classes == self->distinct_count && !(self->table && are_indices))
        warn_of_numeric_order(self, are_indices);

    size_t unlabelled = 0;
    for (size_t i = 0; i < self->album->count; i++) {
        qd_photo *photo = &self->album->photos[i];
        if (!self->classes[i]) {
            if (unlabelled++ == 0)
                qd_reading_warn(self->reading, "images that have no class, such as '%s', do not count for accuracy",
                                photo->member->name);
            continue;
        }
        const char **place =
            bsearch(&self->classes[i], self->distinct, self->distinct_count, sizeof *self->distinct, compare_names);
        photo->label = are_indices ? index_in_name(self->classes[i]) : place - self->distinct;
    }
    return QD_OK;
}

static qd_status label(labelling *self, qd_error *err)
{
    self->classes = QD_ARENA_NEW(&self->arena, const char *, self->album->count);
    self->distinct = QD_ARENA_NEW(&self->arena, const char *, self->album->count);
    if (!self->classes || !self->distinct)
        return qd_fail_memory(err);
    QD_TRY(self->table ? qd_read_label_table(self->album, self->table, &self->arena, self->classes, err)
                       : name_by_folders(self, err));
    list_distinct(self);
    if (self->distinct_count > 0)
        return number_classes(self, err);
    if (self->reading->options.needs_labels)
        return qd_fail(err, QD_INVALID_DATA, "put them in a folder for each class, or add a labels.tsv");
    return QD_OK;
}

qd_status qd_label_photos(qd_album *album, const qd_reading *reading, bool *has_labels, qd_error *err)
{
    labelling self = {album, reading, .table = qd_find_label_table(album)};
    qd_status status = label(&self, err);
    qd_arena_deinit(&self.arena);
    *has_labels = status == QD_OK && self.distinct_count > 0;
    if (status != QD_INVALID_DATA)
        return status;

    if (self.table)
        qd_error_prefix(err, "'%s'", self.table->name);
    qd_error_prefix(err, "the images have no labels");
    if (reading->options.needs_labels)
        return err->status = QD_DATA_REQUIRED;
    qd_reading_warn(reading, "%s", err->message);
    return QD_OK;
}
