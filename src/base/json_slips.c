#include "base/json_slips.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/numbers.h"

#define BLANKS " \t\r\n"

static const char comment[] = "has a comment, which JSON does not allow; remove it";
static const char curly_quotes[] = "has curly quotes, as word processors make them; type straight ones (\")";
static const char python_word[] = "has Python's True, False or None; write true, false or null";
static const char yaml[] = "looks like YAML; write JSON, like {\"precision\": \"int8\"}";

/* What is a slip wherever it stands outside a string. */
static const struct {
    const char *text;
    const char *complaint;
} strays[] = {
    {"//", comment},
    {"/*", comment},
    {"#", comment},
    {"'", "has single quotes; JSON takes double ones (\")"},
    {"\u2018", curly_quotes},
    {"\u2019", curly_quotes},
    {"\u201c", curly_quotes},
    {"\u201d", curly_quotes},
    {"\u201e", curly_quotes},
    {"\xc2\x93", curly_quotes}, /* Of Windows-1252, read as Latin-1. */
    {"\u00a0", "has a no-break space, as web pages have them; type a plain one"},
    {"True", python_word},
    {"False", python_word},
    {"None", python_word},
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* What follows the key without quotes that is at `text`; NUL if there is none. */
static char after_bare_key(const char *text)
{
    const char *end = text;
    while (isalpha((unsigned char)*end) || *end == '_' || (end > text && isdigit((unsigned char)*end)))
        end++;
    return *(end > text ? skip_blanks(end) : "");
}

/* Looks at the first line that is no comment. */
static const char *other_language(const char **at)
{
    const char *text = skip_blanks(*at);
    while (*text == '#')
        text = skip_blanks(text + strcspn(text, "\r\n"));
    const char *complaint = NULL;
    if (starts_with(text, "---") || starts_with(text, "%YAML") || after_bare_key(text) == ':')
        complaint = yaml;
    else if (after_bare_key(text) == '=')
        complaint = "looks like TOML or INI; write JSON, like {\"precision\": \"int8\"}";
    else if (starts_with(text, "{\\rtf"))
        complaint = "starts a rich text (RTF) document; save it as plain text";
    *at = complaint ? text : *at;
    return complaint;
}

/* `last` is the character before, blanks aside. */
static const char *slip_at(const char *at, char last, bool is_in_object)
{
    for (size_t i = 0; i < QD_COUNT(strays); i++)
        if (starts_with(at, strays[i].text))
            return strays[i].complaint;
    if (*at == ',' && (*skip_blanks(at + 1) == '}' || *skip_blanks(at + 1) == ']'))
        return "has a trailing comma, which JSON does not allow; remove it";
    if (*at == ',' && is_in_object && isdigit((unsigned char)last) && isdigit((unsigned char)at[1]))
        return "has a number with a decimal comma; write a point, as in 0.99";
    if ((last == '{' || last == ',') && after_bare_key(at) == ':')
        return "has a key without double quotes; add them, and keep the shell from removing them";
    return NULL;
}

/* At the closing quote, or else at the last character. */
static const char *end_of_string(const char *at)
{
    while (at[1] && *++at != '"')
        at += *at == '\\' && at[1];
    return at;
}

static const char *first_slip(const char **place)
{
    uint64_t objects = 0; /* A bit for each open bracket, the innermost lowest: whether it is an object's. */
    char last = 0;
    for (const char *at = skip_blanks(*place); *at; at = skip_blanks(at + 1)) {
        const char *complaint = slip_at(at, last, objects & 1);
        *place = at;
        if (complaint)
            return complaint;
        last = *at;
        if (last == '"')
            at = end_of_string(at);
        else if (last == '{' || last == '[')
            objects = objects << 1 | (last == '{');
        else if (last == '}' || last == ']')
            objects >>= 1;
    }
    return NULL;
}

bool qd_json_find_slip(const char *text, qd_json_slip *slip)
{
    const char *place = text;
    *slip = (qd_json_slip){.line = 1, .complaint = other_language(&place)};
    if (!slip->complaint)
        slip->complaint = first_slip(&place);
    for (const char *at = text; at < place; at++)
        slip->line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return slip->complaint != NULL;
}
