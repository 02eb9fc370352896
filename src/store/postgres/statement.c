#include "store/postgres/statement.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

enum {
    ESCAPE_BYTES = 4,
    MARK_BYTES = 3, /* Of what QD_IF_POSTGRES puts at either end. */
};

/* No statement has a question mark but before a value's number. */
static const char *translate(qd_arena *arena, const char *shared)
{
    char *text = qd_arena_strdup(arena, shared);
    for (char *place = text; place && *place; place++) {
        if (*place == '?')
            *place = '$';
        else if (strncmp(place, "/*{", MARK_BYTES) == 0 || strncmp(place, "}*/", MARK_BYTES) == 0)
            memset(place, ' ', MARK_BYTES);
    }
    return text;
}

static size_t count_stray_bytes(const unsigned char *text)
{
    size_t strays = 0;
    while (*text) {
        size_t bytes = qd_utf8_sequence_bytes(text);
        strays += bytes == 0;
        text += bytes ? bytes : 1;
    }
    return strays;
}

static const char *as_utf8(qd_arena *arena, const char *text)
{
    const unsigned char *next = (const unsigned char *)text;
    size_t strays = count_stray_bytes(next);
    if (strays == 0)
        return text;
    char *spelled = qd_arena_alloc(arena, strlen(text) + strays * ESCAPE_BYTES, 1);
    for (char *end = spelled; end && *next;) {
        size_t bytes = qd_utf8_sequence_bytes(next);
        if (bytes == 0)
            end += snprintf(end, ESCAPE_BYTES + 1, "\\x%02x", *next++);
        else
            end = mempcpy(end, next, bytes);
        next += bytes;
    }
    return spelled;
}

static const char *spell(qd_arena *arena, const qd_sql_value *value)
{
    switch (value->type) {
    case QD_SQL_TEXT:
        return value->text ? as_utf8(arena, value->text) : NULL;
    case QD_SQL_REAL:
        return qd_arena_printf(arena, "%.17g", value->real);
    default:
        return qd_arena_printf(arena, "%" PRId64, value->integer);
    }
}

bool qd_pg_statement_make(qd_arena *arena, const char *text, const qd_sql_value *values, qd_pg_statement *statement)
{
    /* A text takes the type of the column that it meets, as in SQLite. */
    static const Oid types[] = {
        [QD_SQL_TEXT] = QD_PG_INFERRED,
        [QD_SQL_INTEGER] = QD_PG_BIGINT,
        [QD_SQL_REAL] = QD_PG_DOUBLE,
        [QD_SQL_BOOLEAN] = QD_PG_BOOLEAN,
    };
    size_t count = 0;
    while (values[count].type != QD_SQL_END)
        count++;
    *statement = (qd_pg_statement){
        .text = translate(arena, text),
        .count = (int)count,
        .types = qd_arena_alloc(arena, count, sizeof(Oid)),
        .values = qd_arena_alloc(arena, count, sizeof(char *)),
    };
    for (size_t i = 0; !arena->failed && i < count; i++) {
        statement->types[i] = types[values[i].type];
        statement->values[i] = spell(arena, &values[i]);
    }
    return !arena->failed;
}
