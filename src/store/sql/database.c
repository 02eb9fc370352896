/* The record store as a whole. */
#include "store/sql/driver.h"
#include "store/sql/tables.h"

qd_status qd_sql_look(qd_records *records, const char *query, const qd_sql_value *values, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (!qd_sql_run(&sql, query, values))
        qd_sql_fail_idle(&sql);
    return qd_sql_end(&sql);
}

void qd_sql_fail_idle(qd_transaction *sql)
{
    qd_sql_fail(sql, QD_NOT_FOUND, "there is nothing to do");
}

qd_news *qd_sql_listen(qd_records *records, qd_topic topic)
{
    qd_database *database = qd_database_of(records);
    if (database->driver->listen)
        database->driver->listen(database, topic);
    return &database->news;
}

static qd_status ping(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    qd_sql_run(&sql, "SELECT 1 FROM jobs LIMIT 1", NULL);
    return qd_sql_end(&sql);
}

static qd_status verify(qd_records *records, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_SURVEY, err);
    if (sql.status == QD_OK)
        sql.database->driver->verify(&sql);
    return qd_sql_end(&sql);
}

static void destroy(qd_records *records)
{
    qd_database *database = qd_database_of(records);
    database->driver->destroy(database);
}

void qd_database_init(qd_database *database, const qd_sql_driver *driver)
{
    database->records = (qd_records){
        .blobs = &qd_sql_blobs,
        .files = &qd_sql_files,
        .names = &qd_sql_names,
        .jobs = &qd_sql_jobs,
        .queue = &qd_sql_queue,
        .outbox = &qd_sql_outbox,
        .ping = ping,
        .verify = verify,
        .destroy = destroy,
    };
    database->driver = driver;
    qd_news_init(&database->news);
}
