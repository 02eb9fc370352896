#include "base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/timestamp.h"

void qd_log(qd_log_level level, const char *format, ...)
{
    static const char *const levels[] = {
        [QD_LOG_INFO] = "info", [QD_LOG_WARNING] = "warning", [QD_LOG_ERROR] = "error"};

    char message[2 * QD_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    for (char *at = message; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(stderr, "%s %s %s\n", qd_timestamp_format(qd_timestamp_now()).text, levels[level], message);
}
