/* / and /console: the files of api/console. */
#include <string.h>

#include "api/http/reply.h"
#include "api/resources/console.h"
#include "api/resources/handlers.h"
#include "base/numbers.h"

/* Its own files and requests, and nothing else. With no trusted types, no text can be made into markup. */
#define CONSOLE_POLICY                                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "               \
    "trusted-types 'none'"

/* The frame that shows a report.html allows that page's styles, but no script and no request. */
#define FRAME_NAME "frame.html"
#define FRAME_POLICY                                                                                      \
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; " \
    "frame-ancestors 'self'"

static const char *type_of(const char *name)
{
    static const struct {
        const char *extension;
        const char *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    const char *extension = strrchr(name, '.');
    for (size_t i = 0; extension && i < QD_COUNT(types); i++)
        if (strcmp(extension, types[i].extension) == 0)
            return types[i].type;
    return QD_BINARY_TYPE;
}

static qd_status reply_with(qd_request *request, const qd_console_file *file, qd_error *err)
{
    qd_bytes content = {0};
    qd_bytes_append(&content, file->content, file->bytes);
    QD_TRY(qd_reply_bytes(request, MHD_HTTP_OK, type_of(file->name), &content, err));
    QD_TRY(qd_reply_header(request, "Content-Security-Policy", err, "%s",
                           strcmp(file->name, FRAME_NAME) == 0 ? FRAME_POLICY : CONSOLE_POLICY));
    QD_TRY(qd_reply_header(request, "X-Content-Type-Options", err, "nosniff"));
    /* After an upgrade, no module of the old version is to meet those of the new. */
    return qd_reply_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, err, "no-cache");
}

qd_status qd_console_get(qd_request *request, qd_error *err)
{
    const char *name = request->parameters[0] ? request->parameters[0] : "index.html";
    for (const qd_console_file *file = qd_console_files; file->name; file++)
        if (strcmp(file->name, name) == 0)
            return reply_with(request, file, err);
    return qd_fail(err, QD_NOT_FOUND, "the console has no file '%.100s': it starts at /", name);
}
