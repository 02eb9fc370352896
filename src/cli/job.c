/* quantd job: the process that the service starts for each job. Not for users. */
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "worker/body.h"
#include "worker/protocol.h"

int qd_command_job(int argc, char **argv)
{
    const char *folder = NULL;
    const qd_option options[] = {
        {"FOLDER", .help = "where the service has put the job's order", .text = &folder, .required = true},
    };
    const qd_usage usage = {QD_JOB_COMMAND,
                            "Runs one job for 'quantd serve'. To quantize a file, see 'quantd quantize'.", options,
                            .option_count = QD_COUNT(options)};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;
    qd_error err;
    return qd_command_exit(qd_worker_run_order(folder, &err), &err);
}
