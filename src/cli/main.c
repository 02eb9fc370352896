/* The quantd executable: sets up the process, and hands over to a subcommand. */
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/allowance.h"
#include "base/cpu.h"
#include "base/log.h"
#include "base/numbers.h"
#include "cli/blas.h"
#include "cli/commands.h"
#include "kernels/isa.h"

typedef struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL keeps it out of the help. */
} command;

static const command commands[] = {
    {"serve", qd_command_serve, "run the service"},
    {"worker", qd_command_worker, "run the jobs of services that share a database and a bucket"},
    {"quantize", qd_command_quantize, "quantize a model, here or on a service"},
    {"report", qd_command_report, "turn a job's report into a page for a browser"},
    {"run", qd_command_run, "run one inference"},
    {"bench", qd_command_bench, "time one inference"},
    {"inspect", qd_command_inspect, "list what is in a model, and whether quantd can run it"},
    {"operators", qd_command_operators, "list the operators that quantd runs"},
    {"health", qd_command_health, "ask a running service whether it is well"},
    {"verify", qd_command_verify, "check a store for damage"},
    {"copy", qd_command_copy, "copy a data folder into PostgreSQL and S3"},
    {"job", qd_command_job, NULL},
};

int qd_command_exit(qd_status status, const qd_error *err)
{
    if (status == QD_OK)
        return QD_EXIT_DONE;
    qd_error cause = *err;
    status = qd_allowance_explain(status, &cause);
    if (qd_log_configuration().format == QD_LOG_JSON)
        qd_log(QD_LOG_ERROR, "%s", cause.message);
    else
        fprintf(stderr, "quantd: %s\n", cause.message);
    return status == QD_BUDGET_NOT_MET ? QD_EXIT_BUDGET_NOT_MET : QD_EXIT_FAILED;
}

static void print_help(FILE *stream)
{
    fprintf(stream, "Usage: quantd COMMAND [options]\n\n"
                    "Makes ONNX models smaller and faster, measures what that cost, and serves them.\n\n");
    for (size_t i = 0; i < QD_COUNT(commands); i++)
        if (commands[i].summary)
            fprintf(stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fprintf(stream, "\n'quantd COMMAND --help' lists a command's options, and 'quantd --version' gives the version.\n");
}

/* The kernel grants more memory than it has, and kills the process that touches it. */
static int run_within_memory(const command *chosen, int argc, char **argv)
{
    const qd_account_terms terms = {qd_memory_capacity(), "the memory of the machine or container",
                                    .refusal = QD_OUT_OF_MEMORY};
    qd_allowance allowance = {0};
    qd_error err;
    if (qd_account_create(terms, &allowance.account, &err) != QD_OK)
        return qd_command_exit(err.status, &err);
    qd_allowance_begin(&allowance);
    int exit_status = chosen->run(argc, argv);
    qd_allowance_end(&allowance, QD_OK, &err);
    qd_account_release(allowance.account);
    return exit_status;
}

static int run_command(const command *chosen, int argc, char **argv)
{
    qd_blas_correct_core(argv);
    json_object_seed(0);
    qd_error err;
    if (qd_isa_select(getenv("QUANTD_ISA"), &err) != QD_OK) {
        fprintf(stderr, "quantd: QUANTD_ISA: %s\n", err.message);
        return QD_EXIT_USAGE;
    }
    return run_within_memory(chosen, argc - 1, argv + 1);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return QD_EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_help(stdout);
        return QD_EXIT_DONE;
    }
    if (strcmp(word, "--version") == 0) {
        printf("quantd %s\n", QD_VERSION);
        return QD_EXIT_DONE;
    }
    for (size_t i = 0; i < QD_COUNT(commands); i++)
        if (strcmp(commands[i].name, word) == 0)
            return run_command(&commands[i], argc, argv);
    fprintf(stderr, "quantd: unknown command '%s'\nTry 'quantd --help'.\n", word);
    return QD_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int exit_status = dispatch(argc, argv);
    /* What a command prints is its result, so losing that to a full disk is a failure. */
    qd_error err;
    if (exit_status == QD_EXIT_DONE && (fflush(stdout) != 0 || ferror(stdout)))
        return qd_command_exit(qd_fail_errno(&err, "cannot write to standard output"), &err);
    return exit_status;
}
