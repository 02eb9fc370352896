#include "store/sql/sql.h"

#include <stdarg.h>
#include <stdio.h>

#include "store/sql/driver.h"

static const qd_sql_driver *driver_of(const qd_transaction *sql)
{
    return sql->database->driver;
}

qd_transaction qd_sql_begin(qd_records *records, qd_sql_mode mode, qd_error *err)
{
    qd_transaction sql = {.database = qd_database_of(records), .mode = mode, .err = err};
    driver_of(&sql)->begin(&sql);
    return sql;
}

qd_status qd_sql_end(qd_transaction *sql)
{
    driver_of(sql)->end(sql);
    QD_TRY(sql->status);
    if (qd_id_is_set(&sql->moved_job))
        qd_bell_ring(qd_news_of_job(&sql->database->news, sql->moved_job.text));
    if (sql->has_work)
        qd_bell_ring(&sql->database->news.work);
    return QD_OK;
}

void qd_sql_fail(qd_transaction *sql, qd_status status, const char *format, ...)
{
    if (sql->status != QD_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sql->err->message, sizeof sql->err->message, format, arguments);
    va_end(arguments);
    sql->err->status = status;
    sql->status = status;
}

bool qd_sql_run(qd_transaction *sql, const char *text, const qd_sql_value *values)
{
    static const qd_sql_value none = {0};
    return sql->status == QD_OK && driver_of(sql)->run(sql, text, values ? values : &none);
}

bool qd_sql_next(qd_transaction *sql)
{
    return sql->status == QD_OK && driver_of(sql)->next(sql);
}

void qd_sql_script(qd_transaction *sql, const char *script)
{
    if (sql->status == QD_OK)
        driver_of(sql)->script(sql, script);
}

int64_t qd_sql_integer(qd_transaction *sql, int column)
{
    return driver_of(sql)->integer(sql, column);
}

double qd_sql_real(qd_transaction *sql, int column)
{
    return driver_of(sql)->real(sql, column);
}

const char *qd_sql_text(qd_transaction *sql, int column)
{
    const char *text = driver_of(sql)->text(sql, column);
    return text ? text : "";
}

qd_id qd_sql_id(qd_transaction *sql, int column)
{
    return qd_id_from(qd_sql_text(sql, column));
}

void qd_sql_lock(qd_transaction *sql, qd_sql_lock_kind kind, const char *name)
{
    if (sql->status == QD_OK && driver_of(sql)->lock)
        driver_of(sql)->lock(sql, kind, name);
}
