#include "base/log.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/timestamp.h"
#include "base/utf8.h"

enum {
    LINE_BYTES = PIPE_BUF, /* So many are written to a pipe in one piece. */
    MOST_MESSAGE_BYTES = 2 * QD_MESSAGE_BYTES,
    MOST_VALUE_BYTES = 256,
    MOST_FIELD_BYTES = MOST_VALUE_BYTES + 64, /* With its key and punctuation. */
};

static qd_log_options settings;
static _Thread_local const char *request_id;

static const char *level_name(qd_log_level level)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    return names[level - QD_LOG_DEBUG];
}

void qd_log_configure(qd_log_options options)
{
    settings = options;
}

qd_log_options qd_log_configuration(void)
{
    return settings;
}

qd_status qd_log_parse_format(const char *text, void *options, qd_error *err)
{
    bool is_json = strcmp(text, "json") == 0;
    if (!is_json && strcmp(text, "text") != 0)
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a format: give text or json", text);
    ((qd_log_options *)options)->format = is_json ? QD_LOG_JSON : QD_LOG_TEXT;
    return QD_OK;
}

qd_status qd_log_parse_level(const char *text, void *options, qd_error *err)
{
    for (qd_log_level level = QD_LOG_DEBUG; level <= QD_LOG_ERROR; level++) {
        if (strcmp(text, level_name(level)) == 0) {
            ((qd_log_options *)options)->level = level;
            return QD_OK;
        }
    }
    return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a level: give debug, info, warning or error", text);
}

void qd_log_set_request(const char *id)
{
    request_id = id;
}

/* Writing a line. The start always fits, and a field is put only if it does. */

typedef struct line {
    char text[LINE_BYTES];
    size_t bytes;
} line;

static void put(line *out, const char *format, ...) QD_PRINTF(2, 3);

static void put(line *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    out->bytes += (size_t)vsnprintf(out->text + out->bytes, LINE_BYTES - out->bytes, format, arguments);
    va_end(arguments);
}

/* Some readers also end a line at U+0085, U+2028 and U+2029, and terminals obey U+0080 to U+009F. */
static bool is_control(const unsigned char *at)
{
    return iscntrl(at[0]) || (at[0] == 0xc2 && at[1] < 0xa0) ||
           (at[0] == 0xe2 && at[1] == 0x80 && (at[2] == 0xa8 || at[2] == 0xa9));
}

/* Whole characters of UTF-8, up to about `most` bytes. Whatever else there is becomes '?'. */
static void put_text(line *out, const char *text, size_t most, bool is_quoted)
{
    char *next = out->text + out->bytes;
    const char *end = next + most;
    if (is_quoted)
        *next++ = '"';
    for (const unsigned char *at = (const unsigned char *)text; *at && next < end;) {
        size_t bytes = is_control(at) ? 0 : qd_utf8_sequence_bytes(at);
        if (is_quoted && (*at == '"' || *at == '\\'))
            *next++ = '\\';
        next = bytes ? mempcpy(next, at, bytes) : mempcpy(next, "?", 1);
        at += bytes ? bytes : 1;
    }
    if (is_quoted)
        *next++ = '"';
    out->bytes = (size_t)(next - out->text);
}

static void put_field(line *out, qd_log_field field)
{
    if ((!field.text && !field.number) || out->bytes + MOST_FIELD_BYTES > LINE_BYTES)
        return;
    bool is_json = settings.format == QD_LOG_JSON;
    put(out, is_json ? ",\"%.32s\":" : " %.32s=", field.key);
    if (field.number)
        put(out, "%.15g", *field.number);
    else
        put_text(out, field.text, MOST_VALUE_BYTES, is_json || strpbrk(field.text, " \""));
}

static void put_start(line *out, qd_log_level level, const char *job_id, const char *message)
{
    qd_timestamp_text now = qd_timestamp_format(qd_timestamp_now());
    if (settings.format == QD_LOG_JSON) {
        put(out, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":", now.text, level_name(level));
        put_text(out, message, MOST_MESSAGE_BYTES, true);
        put_field(out, (qd_log_field){"job_id", .text = job_id});
        return;
    }
    put(out, "%s %s ", now.text, level_name(level));
    if (job_id)
        put(out, "job %.64s: ", job_id);
    put_text(out, message, MOST_MESSAGE_BYTES, false);
}

static void write_line(qd_log_level level, const char *job_id, const char *message, const qd_log_field *fields)
{
    line out;
    out.bytes = 0;
    put_start(&out, level, job_id, message);
    put_field(&out, (qd_log_field){"request_id", .text = request_id});
    for (; fields && fields->key; fields++)
        put_field(&out, *fields);
    put(&out, settings.format == QD_LOG_JSON ? "}\n" : "\n");

    int cause = errno; /* The caller may be about to report it. */
    qd_write_all(STDERR_FILENO, out.text, out.bytes);
    errno = cause;
}

QD_PRINTF(3, 0) static void write_formatted(qd_log_level level, const char *job_id, const char *format, va_list values)
{
    if (level < settings.level)
        return;
    char message[MOST_MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, values);
    write_line(level, job_id, message, NULL);
}

void qd_log(qd_log_level level, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_formatted(level, settings.job_id, format, values);
    va_end(values);
}

void qd_log_job(qd_log_level level, const char *job_id, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_formatted(level, job_id, format, values);
    va_end(values);
}

void qd_log_fields(qd_log_level level, const char *message, const qd_log_field *fields)
{
    if (level >= settings.level)
        write_line(level, settings.job_id, message, fields);
}
