/* Copying one record store into another. Both have the present format, so rows go column by column, as text. */
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "store/sql/driver.h"

enum {
    MAX_COLUMNS = 64,
    STATEMENT_BYTES = 2048,
};

/* Each comes after those that it refers to. The counts of jobs are not copied, but made anew. */
static const struct table {
    const char *name;
    const char *columns;
} tables[] = {
    {"blobs", "*"},    {"files", "*"},  {"names", "rowid, name, last_version"},
    {"versions", "*"}, {"jobs", "*"},   {"tags", "*"},
    {"reports", "*"},  {"outbox", "*"}, {"secrets", "*"},
};

/* A statement that is cut short is refused by the database. */
static void append(char statement[STATEMENT_BYTES], const char *first, const char *second)
{
    size_t length = strlen(statement);
    snprintf(statement + length, STATEMENT_BYTES - length, "%s%s", first, second);
}

/* Writes the statement that inserts rows like the source's current one, and gives the number of columns. */
static int spell_insertion(qd_transaction *source, const char *table, char statement[STATEMENT_BYTES])
{
    int count = 0;
    snprintf(statement, STATEMENT_BYTES, "INSERT INTO %s", table);
    for (const char *name; count < MAX_COLUMNS && (name = source->database->driver->column_name(source, count));
         count++)
        append(statement, count == 0 ? " (" : ", ", name);
    for (int column = 0; column < count; column++) {
        char number[16];
        snprintf(number, sizeof number, "%d", column + 1);
        append(statement, column == 0 ? ") VALUES (?" : ", ?", number);
    }
    append(statement, ")", "");
    return count;
}

static void copy_table(qd_transaction *source, qd_transaction *target, const struct table *table)
{
    char statement[STATEMENT_BYTES];
    snprintf(statement, sizeof statement, "SELECT %s FROM %s", table->columns, table->name);
    if (!qd_sql_run(source, statement, NULL))
        return;
    int count = spell_insertion(source, table->name, statement);
    do {
        qd_sql_value row[MAX_COLUMNS + 1] = {0};
        for (int column = 0; column < count; column++)
            row[column] = QD_TEXT(source->database->driver->text(source, column));
        qd_sql_run(target, statement, row);
    } while (target->status == QD_OK && qd_sql_next(source));
}

static void refuse_unless_empty(qd_transaction *sql)
{
    for (size_t i = 0; i < QD_COUNT(tables); i++) {
        char query[STATEMENT_BYTES];
        snprintf(query, sizeof query, "SELECT 1 FROM %s LIMIT 1", tables[i].name);
        if (qd_sql_run(sql, query, NULL))
            qd_sql_fail(sql, QD_CONFLICT, "the database has records already: use a new one");
    }
}

qd_status qd_records_check_empty(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    refuse_unless_empty(&sql);
    return qd_sql_end(&sql);
}

qd_status qd_records_copy(qd_records *from, qd_records *to, qd_error *err)
{
    qd_error why;
    qd_transaction source = qd_sql_begin(from, QD_SQL_SURVEY, &why);
    qd_transaction target = qd_sql_begin(to, QD_SQL_REBUILD, err);
    const qd_sql_driver *driver = target.database->driver;
    if (driver->before_copy)
        qd_sql_script(&target, driver->before_copy);
    refuse_unless_empty(&target);
    for (size_t i = 0; target.status == QD_OK && i < QD_COUNT(tables); i++)
        copy_table(&source, &target, &tables[i]);
    if (qd_sql_end(&source) != QD_OK)
        qd_sql_fail(&target, why.status, "%s", why.message);

    qd_sql_script(&target, QD_END_LEASES_AND_HOLDS);
    if (driver->after_copy)
        qd_sql_script(&target, driver->after_copy);
    target.has_work = true;
    return qd_sql_end(&target);
}
