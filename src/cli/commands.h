/* The subcommands of the executable, one file each. Each takes its own name as argv[0] and returns the exit status. */
#ifndef QD_CLI_COMMANDS_H
#define QD_CLI_COMMANDS_H

#include "base/error.h"

enum {
    QD_EXIT_DONE = 0,
    QD_EXIT_FAILED = 1,
    QD_EXIT_USAGE = 2,
    QD_EXIT_BUDGET_NOT_MET = 3, /* The files are written all the same. */
};

int qd_command_serve(int argc, char **argv);
int qd_command_worker(int argc, char **argv);
int qd_command_job(int argc, char **argv);
int qd_command_health(int argc, char **argv);
int qd_command_verify(int argc, char **argv);
int qd_command_copy(int argc, char **argv);
int qd_command_quantize(int argc, char **argv);
int qd_command_report(int argc, char **argv);
int qd_command_run(int argc, char **argv);
int qd_command_bench(int argc, char **argv);
int qd_command_inspect(int argc, char **argv);
int qd_command_operators(int argc, char **argv);

/* The exit status for a command's outcome. If it is a failure, its cause goes to standard error. */
int qd_command_exit(qd_status status, const qd_error *err);

#endif
