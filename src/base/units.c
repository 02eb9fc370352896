#include "base/units.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct unit {
    const char *name;
    double size;
} unit;

/* A list of units ends with a NULL name. Those that are written run from the least to the greatest. */
static const unit written_sizes[] = {{"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0}};
static const unit other_sizes[] = {
    {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9},
    {"TB", 1e12},   {"k", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12}, {0},
};
static const unit file_sizes[] = {{"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {0}};
static const unit durations[] = {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {0}};

/* Past these, a value is a mistake, and sums with it could overflow. */
static const double most_bytes = 0x1p60;
static const double most_seconds = 100 * 365 * 86400.0;

static bool parse_in(const unit *units, const char *text, double *value)
{
    char *name;
    double number = strtod(text, &name);
    if (!isdigit((unsigned char)text[0]) || strspn(text, "0123456789.") != (size_t)(name - text))
        return false;
    *value = number;
    if (!*name)
        return true;
    name += *name == ' ';
    while (units->name && strcasecmp(units->name, name) != 0)
        units++;
    *value *= units->size;
    return units->name != NULL;
}

qd_status qd_parse_bytes(const char *text, size_t *bytes, qd_error *err)
{
    double value;
    if (!(parse_in(written_sizes, text, &value) || parse_in(other_sizes, text, &value)) || value > most_bytes)
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a size, such as 512MiB or 8GiB", text);
    *bytes = (size_t)value;
    return QD_OK;
}

qd_status qd_parse_duration(const char *text, double *seconds, qd_error *err)
{
    double value;
    if (!parse_in(durations, text, &value) || value > most_seconds)
        return qd_fail(err, QD_INVALID_REQUEST, "'%s' is not a duration, such as 90s, 15m, 12h or 30d", text);
    *seconds = value;
    return QD_OK;
}

static const unit *largest_in(const unit *units, double value)
{
    while (units[1].name && units[1].size <= value)
        units++;
    return units;
}

static qd_quantity_text format_in(const unit *units, double value)
{
    const unit *chosen = largest_in(units, value);
    qd_quantity_text written;
    snprintf(written.text, sizeof written.text, "%.4g%s", value / chosen->size, chosen->name);
    return written;
}

qd_quantity_text qd_format_bytes(size_t bytes)
{
    return format_in(written_sizes, (double)bytes);
}

qd_quantity_text qd_format_duration(double seconds)
{
    return format_in(durations, seconds);
}

qd_quantity_text qd_format_file_size(double bytes)
{
    const unit *chosen = largest_in(file_sizes, bytes);
    qd_quantity_text written;
    snprintf(written.text, sizeof written.text, "%.*f %s", chosen->size > 1, bytes / chosen->size, chosen->name);
    return written;
}
