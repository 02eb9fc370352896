/* quantd copy: from a data folder into PostgreSQL and S3. */
#include "store/copy.h"

#include <signal.h>
#include <stdio.h>

#include "base/numbers.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/storage.h"

static qd_status copy_and_tell(qd_store *from, qd_store *to, qd_error *err)
{
    qd_copy_tally tally;
    QD_TRY(qd_store_copy(from, to, &tally, err));
    if (tally.was_done)
        puts("the database has this store's records already, so there is nothing to copy");
    else
        printf("copied the records and all files (%zu, of which %zu were sent now: %s)\n", tally.files,
               tally.sent_files, qd_format_bytes(tally.sent_bytes).text);
    return QD_OK;
}

/* The target needs a data folder too. It gets one with no cache, among the source's scratch files. */
static qd_status copy_from(qd_store *from, qd_store_location target, qd_error *err)
{
    qd_local_path folder;
    QD_TRY(qd_scratch_make_folder(&from->scratch, &folder, err));
    target.folder = folder.text;
    target.cache_bytes = 0;
    qd_store *to = NULL;
    qd_status status = qd_store_open_shared(&target, &to, err);
    if (status == QD_OK)
        status = copy_and_tell(from, to, err);
    qd_store_close(to);
    qd_local_path_remove(&folder);
    return status;
}

/* It takes the folder's lock, since a service that went on there would leave the copy behind. */
static qd_status copy(const qd_store_location *location, qd_error *err)
{
    QD_TRY(qd_store_check_folder(location->folder, err));
    qd_store *from;
    QD_TRY_IN(qd_store_open(location->folder, &from, err), err, "cannot copy");
    qd_status status = copy_from(from, *location, err);
    qd_store_close(from);
    return status;
}

int qd_command_copy(int argc, char **argv)
{
    qd_store_location location = QD_DEFAULT_STORE;
    const qd_option options[] = {
        {"--data", "DIR", "the data folder of a stopped service (default: ./quantd-data)", .text = &location.folder},
        QD_SHARED_STORE_OPTIONS(&location),
    };
    const qd_usage usage = {"copy",
                            "Copies a data folder into an empty --database and its --blobs. It can be run again.",
                            options, QD_COUNT(options), .from_environment = true};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;

    qd_error err;
    if (qd_storage_check_shared(&location, &err) != QD_OK)
        return qd_usage_error(&usage, "%s", err.message);
    signal(SIGPIPE, SIG_IGN);
    return qd_command_exit(copy(&location, &err), &err);
}
