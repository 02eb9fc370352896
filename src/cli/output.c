#include "cli/output.h"

#include <ctype.h>

#include "base/file.h"
#include "report/page.h"

#define DOCUMENT_FLAGS (QD_JSON_FLAGS | JSON_INDENT(2))

qd_status qd_print_json(const json_t *document, qd_error *err)
{
    if (!document)
        return qd_fail_memory(err);
    if (json_dumpf(document, stdout, DOCUMENT_FLAGS) != 0 || putchar('\n') == EOF)
        return qd_fail_errno(err, "cannot write to standard output");
    return QD_OK;
}

static int append_to_file(const char *text, size_t bytes, void *file)
{
    qd_file_append(file, text, bytes);
    return 0;
}

qd_status qd_save_json(const json_t *document, const char *path, qd_error *err)
{
    qd_new_file file;
    QD_TRY(qd_file_begin(&file, path, err));
    if (json_dump_callback(document, append_to_file, &file, DOCUMENT_FLAGS) != 0) {
        qd_file_abandon(&file);
        return qd_fail_memory(err);
    }
    qd_file_append(&file, "\n", 1);
    return qd_file_commit(&file, QD_NO_SYNC, err);
}

qd_status qd_save_page(const json_t *report, const char *path, qd_error *err)
{
    qd_bytes html;
    QD_TRY(qd_page_write(report, &html, err));
    qd_status status = qd_file_write(path, html.items, html.count, QD_NO_SYNC, err);
    qd_bytes_deinit(&html);
    return status;
}

void qd_print_text(FILE *stream, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++) {
        if (iscntrl(*at))
            fprintf(stream, "\\x%02x", *at);
        else
            fputc(*at, stream);
    }
}
