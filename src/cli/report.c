/* quantd report: the page for a report that was saved as JSON. */
#include "base/buffer.h"
#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/overwrite.h"

static qd_status read_report(const char *path, json_t **report, qd_error *err)
{
    qd_buffer *file;
    QD_TRY(qd_buffer_map(path, &file, err));
    qd_status status = qd_json_parse_object((const char *)file->data, file->bytes, path, QD_INVALID_DATA, report, err);
    qd_buffer_release(file);
    return status;
}

static qd_status convert(const char *report_path, const char *page_path, qd_error *err)
{
    QD_TRY(qd_check_not_input(page_path, &report_path, 1, err));
    json_t *report;
    QD_TRY(read_report(report_path, &report, err));
    qd_status status = qd_save_page(report, page_path, err);
    json_decref(report);
    return status;
}

int qd_command_report(int argc, char **argv)
{
    const char *report_path = NULL;
    const char *page_path = NULL;
    const qd_option options[] = {
        {"REPORT", .help = "a job's report, as JSON", .text = &report_path, .required = true},
        {"--output", "R.html", "where to write the page", .letter = 'o', .text = &page_path, .required = true},
    };
    const qd_usage usage = {"report", "Turns a job's report into a page for a browser.", options,
                            .option_count = QD_COUNT(options)};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;
    qd_error err;
    return qd_command_exit(convert(report_path, page_path, &err), &err);
}
