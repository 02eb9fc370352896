/* quantd verify: reads all of a data folder, and says what is damaged. */
#include <stdio.h>

#include "base/numbers.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/storage.h"

enum {
    PAGE_FILES = 64
};

/* The files are hashed between the pages, so that no transaction stays open for long. */
typedef struct page_of_files {
    qd_file_record items[PAGE_FILES];
    size_t count;
} page_of_files;

typedef struct tally {
    size_t sound;
    size_t sound_bytes;
    size_t damaged;
} tally;

static void add_to_page(void *context, const qd_file_record *file)
{
    page_of_files *page = context;
    page->items[page->count++] = *file;
}

static qd_status verify_file(qd_store *store, const qd_file_record *file, tally *so_far, qd_error *err)
{
    qd_fetched fetched;
    qd_status status = qd_store_fetch(store, file->kind, &file->id, &fetched, err);
    qd_fetched_close(&fetched);
    switch (status) {
    case QD_OK:
        so_far->sound++;
        so_far->sound_bytes += (size_t)file->bytes;
        return QD_OK;
    case QD_DAMAGED:
        so_far->damaged++;
        puts(err->message);
        return QD_OK;
    case QD_NOT_FOUND: /* A running service has deleted it since. */
        return QD_OK;
    default:
        return status;
    }
}

static qd_status verify_files(qd_store *store, qd_file_kind kind, tally *so_far, qd_error *err)
{
    for (qd_page next = {.before = INT64_MAX, .limit = PAGE_FILES};;) {
        page_of_files page = {0};
        QD_TRY(store->records->files->list(store->records, kind, next, add_to_page, &page, err));
        for (size_t i = 0; i < page.count; i++)
            QD_TRY(verify_file(store, &page.items[i], so_far, err));
        if (page.count < PAGE_FILES)
            return QD_OK;
        next.before = page.items[PAGE_FILES - 1].sequence;
    }
}

static qd_status verify_store(qd_store *store, qd_error *err)
{
    tally all = {0};
    QD_TRY(store->records->verify(store->records, err));
    QD_TRY(verify_files(store, QD_MODEL_FILE, &all, err));
    QD_TRY(verify_files(store, QD_DATASET_FILE, &all, err));
    if (all.damaged > 0)
        return qd_fail(err, QD_DAMAGED, "damaged files: %zu of %zu", all.damaged, all.damaged + all.sound);
    printf("the records and all files are sound (%zu, %s)\n", all.sound, qd_format_bytes(all.sound_bytes).text);
    return QD_OK;
}

int qd_command_verify(int argc, char **argv)
{
    const char *data = QD_DEFAULT_STORE.folder;
    const qd_option options[] = {
        {"--data", "DIR", "the data folder, which may be in use (default: ./quantd-data)", .text = &data},
    };
    const qd_usage usage = {"verify", "Checks the records, and every stored file against its hash. Changes nothing.",
                            options, QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    qd_error err;
    qd_store *store = NULL;
    qd_status status = qd_store_inspect(data, &store, &err);
    if (status == QD_OK)
        status = verify_store(store, &err);
    qd_store_close(store);
    return qd_command_exit(status, &err);
}
