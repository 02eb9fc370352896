/* What a database must give to be a record store. */
#ifndef QD_STORE_SQL_DRIVER_H
#define QD_STORE_SQL_DRIVER_H

#include "store/sql/news.h"
#include "store/sql/sql.h"

enum {
    /* A driver's own schema ends at this format. Later ones are written once, in schema.c. */
    QD_FOUNDATION_FORMAT = 2
};

/* A script for when whoever had them is gone, so that there is no need to wait until they run out. */
#define QD_END_LEASES_AND_HOLDS                                  \
    "UPDATE jobs SET lease_ends_at = 0 WHERE state = 'running';" \
    "UPDATE outbox SET due_at = 0;"                              \
    "UPDATE blobs SET holders = 0, due_at = 0 WHERE due_at IS NOT NULL"

typedef struct qd_database qd_database;

/* Most are their namesakes in sql.h, and report through qd_sql_fail. Only `end` and those that read a column are called
 * once the transaction has failed. */
typedef struct qd_sql_driver {
    void (*begin)(qd_transaction *sql);
    void (*end)(qd_transaction *sql); /* With a commit, it makes the announcements to other processes. */
    bool (*run)(qd_transaction *sql, const char *text, const qd_sql_value *values);
    bool (*next)(qd_transaction *sql);
    void (*script)(qd_transaction *sql, const char *script);

    const char *(*column_name)(qd_transaction *sql, int column); /* NULL past the last. */
    const char *(*text)(qd_transaction *sql, int column);        /* NULL for SQL's; "0" or "1" for a boolean. */
    int64_t (*integer)(qd_transaction *sql, int column);
    double (*real)(qd_transaction *sql, int column);

    /* 0 for a new database. In a writer, it keeps others from migrating until the transaction ends. */
    int64_t (*read_format)(qd_transaction *sql);
    void (*write_format)(qd_transaction *sql, int64_t format);
    void (*lay_foundation)(qd_transaction *sql, int64_t present_format);

    void (*verify)(qd_transaction *sql);
    void (*destroy)(qd_database *database);

    /* The rest are NULL for a database that has one writer at a time, all in one process. */
    void (*lock)(qd_transaction *sql, qd_sql_lock_kind kind, const char *name);

    /* From now on, passes other processes' announcements to `news`. It is called before every wait. */
    void (*listen)(qd_database *database, qd_topic topic);

    /* Scripts round a copy into it. They keep other writers out, and put counts and sequences right. */
    const char *before_copy;
    const char *after_copy;
} qd_sql_driver;

/* A driver's own structure starts with this. */
struct qd_database {
    qd_records records;
    const qd_sql_driver *driver;
    qd_news news;
};

void qd_database_init(qd_database *database, const qd_sql_driver *driver);

static inline qd_database *qd_database_of(qd_records *records)
{
    return (qd_database *)records;
}

/* Both refuse a newer format. The first brings an older one up to date, and the second refuses that too. */
qd_status qd_database_migrate(qd_database *database, qd_error *err);
qd_status qd_database_check_format(qd_database *database, qd_error *err);

#endif
