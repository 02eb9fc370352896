/* quantd verify: reads all of a store, and says what is damaged. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/storage.h"
#include "store/walk.h"

typedef struct tally {
    qd_store *store;
    size_t sound;
    size_t sound_bytes;
    size_t damaged;
} tally;

static qd_status verify_file(void *context, const qd_file_record *file, qd_error *err)
{
    tally *so_far = context;
    qd_fetched fetched;
    qd_status status = qd_store_fetch(so_far->store, file->kind, &file->id, &fetched, err);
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

static qd_status verify_store(qd_store *store, qd_error *err)
{
    tally all = {.store = store};
    QD_TRY(store->records->verify(store->records, err));
    QD_TRY(qd_walk_files(store->records, verify_file, &all, err));
    if (all.damaged > 0)
        return qd_fail(err, QD_DAMAGED, "damaged files: %zu of %zu", all.damaged, all.damaged + all.sound);
    printf("the records and all files are sound (%zu, %s)\n", all.sound, qd_format_bytes(all.sound_bytes).text);
    return QD_OK;
}

static qd_status verify_at(const qd_store_location *location, qd_error *err)
{
    qd_store *store;
    QD_TRY(qd_store_inspect(location, &store, err));
    qd_status status = verify_store(store, err);
    qd_store_close(store);
    return status;
}

static qd_status choose_scratch(const char *data, qd_local_path *scratch, qd_error *err)
{
    if (data) {
        QD_TRY(qd_local_path_join(scratch, data, "scratch", err));
        return qd_make_folders(scratch->text, err);
    }
    const char *temporary = getenv("TMPDIR");
    return qd_path_format(scratch->text, err, "%s", temporary && *temporary ? temporary : "/tmp");
}

/* The files pass through an empty cache of its own, since a service's would hide what the bucket has lost. */
static qd_status verify_shared(qd_store_location location, qd_error *err)
{
    qd_local_path scratch;
    qd_local_path folder;
    QD_TRY(choose_scratch(location.folder, &scratch, err));
    QD_TRY(qd_scratch_make_folder(&scratch, &folder, err));
    location.folder = folder.text;
    qd_status status = verify_at(&location, err);
    qd_local_path_remove(&folder);
    return status;
}

int qd_command_verify(int argc, char **argv)
{
    qd_store_location location = {0};
    const qd_option options[] = {
        {"--data", "DIR", "the data folder (default: ./quantd-data); with --database, room for one file at a time",
         .text = &location.folder},
        QD_SHARED_STORE_OPTIONS(&location),
    };
    const qd_usage usage = {"verify",
                            "Checks the records, and every stored file against its hash. The store may be in use.",
                            options, QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    qd_error err;
    if (qd_storage_check(&location, &err) != QD_OK)
        return qd_usage_error(&usage, "%s", err.message);
    if (location.database)
        return qd_command_exit(verify_shared(location, &err), &err);
    if (!location.folder)
        location = QD_DEFAULT_STORE;
    return qd_command_exit(verify_at(&location, &err), &err);
}
