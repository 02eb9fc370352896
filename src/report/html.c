#include "report/html.h"

#include <assert.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_escaped(qd_bytes *html, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        char spelled[8] = {(char)*at};
        if (iscntrl(*at))
            snprintf(spelled, sizeof spelled, "\\x%02x", *at);
        else if (strchr("&<>\"'", *at))
            snprintf(spelled, sizeof spelled, "&#%d;", *at);
        qd_bytes_append_text(html, spelled);
    }
}

static bool skip(const char **markup, const char *start)
{
    bool is_there = strncmp(*markup, start, strlen(start)) == 0;
    *markup += is_there ? strlen(start) : 0;
    return is_there;
}

void qd_html(qd_bytes *html, const char *markup, ...)
{
    va_list arguments;
    va_start(arguments, markup);
    while (*markup) {
        size_t plain_bytes = strcspn(markup, "%");
        qd_bytes_append(html, markup, plain_bytes);
        markup += plain_bytes;

        char number[32] = "";
        if (skip(&markup, "%s"))
            append_escaped(html, va_arg(arguments, const char *));
        else if (skip(&markup, "%zu"))
            snprintf(number, sizeof number, "%zu", va_arg(arguments, size_t));
        else if (skip(&markup, "%.2f"))
            snprintf(number, sizeof number, "%.2f", va_arg(arguments, double));
        else if (skip(&markup, "%%"))
            qd_bytes_append_text(html, "%");
        else
            assert(!*markup);
        qd_bytes_append_text(html, number);
    }
    va_end(arguments);
}
