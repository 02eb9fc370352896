#include "store/walk.h"

enum {
    PAGE_FILES = 64
};

typedef struct page_of_files {
    qd_file_record items[PAGE_FILES];
    size_t count;
} page_of_files;

static void add_to_page(void *context, const qd_file_record *file)
{
    page_of_files *page = context;
    page->items[page->count++] = *file;
}

static qd_status walk_kind(qd_records *records, qd_file_kind kind, qd_file_step *step, void *context, qd_error *err)
{
    for (qd_page next = {.before = INT64_MAX, .limit = PAGE_FILES};;) {
        page_of_files page = {0};
        QD_TRY(records->files->list(records, kind, next, add_to_page, &page, err));
        for (size_t i = 0; i < page.count; i++)
            QD_TRY(step(context, &page.items[i], err));
        if (page.count < PAGE_FILES)
            return QD_OK;
        next.before = page.items[PAGE_FILES - 1].sequence;
    }
}

qd_status qd_walk_files(qd_records *records, qd_file_step *step, void *context, qd_error *err)
{
    QD_TRY(walk_kind(records, QD_MODEL_FILE, step, context, err));
    return walk_kind(records, QD_DATASET_FILE, step, context, err);
}
