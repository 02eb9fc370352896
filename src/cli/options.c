#include "cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/commands.h"

enum {
    MAX_OPTIONS = 64,
    LABEL_BYTES = 64,
};

typedef struct parser {
    const qd_usage *usage;
    char **next; /* Ends with NULL, as argv does. */
    bool given[MAX_OPTIONS];
    bool wants_help;
} parser;

static bool is_positional(const qd_option *option)
{
    return option->name[0] != '-';
}

/* Values */

static qd_status parse_flag(const char *text, bool *flag, qd_error *err)
{
    *flag = strcmp(text, "1") == 0 || strcasecmp(text, "true") == 0;
    if (*flag || strcmp(text, "0") == 0 || strcasecmp(text, "false") == 0)
        return QD_OK;
    return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not one of 1, true, 0 and false", text);
}

static qd_status parse_count(const char *text, size_t most, size_t *count, qd_error *err)
{
    char *end;
    errno = 0;
    *count = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end)
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a whole number of 0 or more", text);
    if (errno == ERANGE || *count > most)
        return qd_fail(err, QD_INVALID_REQUEST, "%s is more than the limit, %zu", text, most);
    return QD_OK;
}

static qd_status parse_number(const char *text, double *number, qd_error *err)
{
    char *end;
    *number = strtod(text, &end);
    if (end == text || *end || !isfinite(*number) || *number < 0)
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a number of 0 or more", text);
    return QD_OK;
}

qd_status qd_options_parse_device(const char *text, void *compute, qd_error *err)
{
    bool is_tests_own = strcmp(text, "test") == 0 && getenv("QUANTD_DEVICE_MODULE");
    if (strcmp(text, "auto") != 0 && strcmp(text, "cpu") != 0 && strcmp(text, "cuda") != 0 && !is_tests_own)
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a device; use auto, cpu or cuda", text);
    ((qd_compute_options *)compute)->device = text;
    return QD_OK;
}

static qd_status store(const qd_option *option, const char *text, qd_error *err)
{
    if (option->flag)
        return parse_flag(text, option->flag, err);
    if (option->count)
        return parse_count(text, option->most ? option->most : SIZE_MAX, option->count, err);
    if (option->number)
        return parse_number(text, option->number, err);
    if (option->bytes)
        return qd_parse_bytes(text, option->bytes, err);
    if (option->seconds)
        return qd_parse_duration(text, option->seconds, err);
    if (option->parse)
        return option->parse(text, option->target, err);
    if (!text[0])
        return qd_fail(err, QD_INVALID_REQUEST, "the value is empty");
    *option->text = text;
    return QD_OK;
}

/* Arguments */

/* `source` is how the user spelled the option. */
static qd_status give(parser *p, const qd_option *option, const char *source, const char *text, qd_error *err)
{
    QD_TRY_IN(store(option, text, err), err, "%s", source);
    p->given[option - p->usage->options] = true;
    return QD_OK;
}

static const qd_option *find_flag(const qd_usage *usage, const char *word, size_t length)
{
    for (size_t i = 0; i < usage->option_count; i++) {
        const qd_option *option = &usage->options[i];
        bool is_long = strlen(option->name) == length && strncmp(option->name, word, length) == 0;
        if (is_long || (length == 2 && word[1] == option->letter))
            return option;
    }
    return NULL;
}

static qd_status take_flag(parser *p, const char *word, qd_error *err)
{
    size_t length = strcspn(word, "=");
    const qd_option *option = find_flag(p->usage, word, length);
    if (!option)
        return qd_fail(err, QD_INVALID_REQUEST, "unknown option %.*s", (int)length, word);
    if (word[length] == '=')
        return give(p, option, option->name, word + length + 1, err);
    if (option->flag)
        return give(p, option, option->name, "true", err);
    if (!*p->next || strncmp(*p->next, "--", 2) == 0)
        return qd_fail(err, QD_INVALID_REQUEST, "%s needs a value", word);
    return give(p, option, option->name, *p->next++, err);
}

static qd_status take_positional(parser *p, const char *word, qd_error *err)
{
    for (size_t i = 0; i < p->usage->option_count; i++) {
        const qd_option *option = &p->usage->options[i];
        if (is_positional(option) && !p->given[i])
            return give(p, option, option->name, word, err);
    }
    return qd_fail(err, QD_INVALID_REQUEST, "unexpected argument '%s'", word);
}

static qd_status take_arguments(parser *p, qd_error *err)
{
    bool flags_ended = false;
    while (*p->next && !p->wants_help) {
        const char *word = *p->next++;
        if (flags_ended || word[0] != '-' || !word[1])
            QD_TRY(take_positional(p, word, err));
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            p->wants_help = true;
        else
            QD_TRY(take_flag(p, word, err));
    }
    return QD_OK;
}

static qd_status take_from_environment(parser *p, const qd_option *option, qd_error *err)
{
    char variable[LABEL_BYTES];
    snprintf(variable, sizeof variable, "QUANTD_%s", option->name + strlen("--"));
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    const char *text = getenv(variable);
    return text && text[0] ? give(p, option, variable, text, err) : QD_OK;
}

static qd_status complete(parser *p, qd_error *err)
{
    for (size_t i = 0; i < p->usage->option_count; i++) {
        const qd_option *option = &p->usage->options[i];
        if (!p->given[i] && p->usage->from_environment && !is_positional(option))
            QD_TRY(take_from_environment(p, option, err));
        if (!p->given[i] && option->required)
            return qd_fail(err, QD_INVALID_REQUEST, "%s is missing", option->name);
    }
    return QD_OK;
}

/* Help */

static void print_synopsis(const qd_usage *usage)
{
    printf("Usage: quantd %s", usage->command);
    for (size_t i = 0; i < usage->option_count; i++) {
        const qd_option *option = &usage->options[i];
        if (is_positional(option))
            printf(option->required ? " %s" : " [%s]", option->name);
        else if (option->required && option->letter)
            printf(" -%c %s", option->letter, option->value_name);
        else if (option->required)
            printf(" %s %s", option->name, option->value_name);
    }
    printf(" [options]\n\n%s\n\n", usage->summary);
}

static void print_option(const qd_option *option)
{
    const char short_form[] = {'-', option->letter, ',', ' ', '\0'};
    char label[LABEL_BYTES];
    snprintf(label, sizeof label, "%s%s %s", option->letter ? short_form : "", option->name,
             option->value_name ? option->value_name : "");
    printf("  %-24s %s\n", label, option->help ? option->help : "");
}

static void print_help(const qd_usage *usage)
{
    print_synopsis(usage);
    for (size_t i = 0; i < usage->option_count; i++)
        print_option(&usage->options[i]);
    print_option(&(qd_option){"--help", .letter = 'h', .help = "print this help"});
    if (usage->from_environment)
        printf("\nEach --flag-name can also be set in the environment, as QUANTD_FLAG_NAME.\n");
}

int qd_usage_error(const qd_usage *usage, const char *format, ...)
{
    fprintf(stderr, "quantd %s: ", usage->command);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nTry 'quantd %s --help'.\n", usage->command);
    return QD_EXIT_USAGE;
}

bool qd_options_parse(const qd_usage *usage, int argc, char **argv, int *exit_status)
{
    assert(usage->option_count <= MAX_OPTIONS && argc >= 1 && !argv[argc]);
    parser p = {.usage = usage, .next = argv + 1};
    qd_error err;
    *exit_status = QD_EXIT_DONE;
    if (take_arguments(&p, &err) != QD_OK || (!p.wants_help && complete(&p, &err) != QD_OK))
        *exit_status = qd_usage_error(usage, "%s", err.message);
    else if (p.wants_help)
        print_help(usage);
    return *exit_status == QD_EXIT_DONE && !p.wants_help;
}
