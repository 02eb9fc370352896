/* Command lines, parsed from a table that also gives --help:
 *
 *     const qd_option options[] = {
 *         {"MODEL", .help = "the ONNX file", .text = &model, .required = true},
 *         {"--output", .letter = 'o', .value_name = "FILE", .help = "where to write", .text = &output},
 *         QD_COMPUTE_OPTIONS(&compute),
 *     };
 *     const qd_usage usage = {"run", "Runs one inference.", options, QD_COUNT(options)};
 *     int exit_status;
 *     if (!qd_options_parse(&usage, argc, argv, &exit_status))
 *         return exit_status;
 */
#ifndef QD_CLI_OPTIONS_H
#define QD_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/threads.h"

typedef struct qd_option {
    const char *name;       /* "--flag", or "NAME" for an argument that goes by its position. */
    const char *value_name; /* For --help: "FILE". */
    const char *help;
    char letter; /* The short form, if any. */
    bool required;

    /* Where the value goes: set one. What is there already is the default. */
    bool *flag; /* Takes no value. */
    const char **text;
    size_t *count;                                                     /* A whole number from 0 to `most`. */
    double *number;                                                    /* Finite, and not negative. */
    size_t *bytes;                                                     /* With a unit, as in 8GiB. */
    double *seconds;                                                   /* With a unit, as in 30d. */
    qd_status (*parse)(const char *text, void *target, qd_error *err); /* Called once for each occurrence. */

    size_t most;  /* 0 for no limit. */
    void *target; /* For `parse`. */
} qd_option;

typedef struct qd_usage {
    const char *command;
    const char *summary;
    const qd_option *options;
    size_t option_count;   /* At most 64. */
    bool from_environment; /* A flag that is not given is taken from QUANTD_<FLAG>, unless that is unset or empty. */
} qd_usage;

/* `argv[0]` is the command's name. If this returns false it has printed the help, or what is wrong,
 * and the command ends with `*exit_status`. */
bool qd_options_parse(const qd_usage *usage, int argc, char **argv, int *exit_status);

/* For mistakes that the table cannot express. Prints the message and where to find help; returns QD_EXIT_USAGE. */
int qd_usage_error(const qd_usage *usage, const char *format, ...) QD_PRINTF(2, 3);

/* The options of every command that computes. Zero it for the defaults. */
typedef struct qd_compute_options {
    size_t threads;     /* For qd_threads_create. */
    const char *device; /* For qd_choose_device. */
} qd_compute_options;

qd_status qd_options_parse_device(const char *text, void *compute, qd_error *err);

/* clang-format off */
#define QD_COMPUTE_OPTIONS(compute)                                                        \
    {"--threads", "N", "threads to compute on (default: one for each core)",               \
     .count = &(compute)->threads, .most = QD_MAX_THREADS},                                \
    {"--device", "auto|cpu|cuda", "where to compute (default: a GPU if there is a sound one)",  \
     .parse = qd_options_parse_device, .target = (compute)}
/* clang-format on */

#endif
