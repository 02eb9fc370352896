#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

#define CODE_ENTRY(name, code) [name] = (code),
static const char *const codes[] = {[QD_OK] = "ok", QD_FAILURES(CODE_ENTRY)};

const char *qd_status_code(qd_status status)
{
    return codes[status];
}

qd_status qd_status_from_code(const char *code)
{
    for (size_t status = 0; status < QD_COUNT(codes); status++)
        if (strcmp(codes[status], code) == 0)
            return (qd_status)status;
    return QD_INTERNAL;
}

static void append_cause(qd_error *err, const char *cause)
{
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %s", cause);
}

void qd_error_set(qd_error *err, qd_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
}

void qd_error_prefix(qd_error *err, const char *format, ...)
{
    qd_error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    /* A long name in the context must not crowd out the cause. */
    vsnprintf(err->message, sizeof err->message / 3, format, arguments);
    va_end(arguments);
    append_cause(err, cause.message);
}

static qd_status status_of_errno(int number)
{
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return QD_DISK_FULL;
    case ENOMEM:
        return QD_OUT_OF_MEMORY;
    default:
        return QD_IO_ERROR;
    }
}

void qd_error_set_errno(qd_error *err, const char *format, ...)
{
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);

    char description[128];
    append_cause(err, strerror_r(number, description, sizeof description));
    err->status = status_of_errno(number);
}
