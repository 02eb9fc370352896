/* The members of the SQLite driver that know its schema. */
#ifndef QD_STORE_SQLITE_SCHEMA_H
#define QD_STORE_SQLITE_SCHEMA_H

#include "store/sql/sql.h"

int64_t qd_sqlite_read_format(qd_transaction *sql);
void qd_sqlite_write_format(qd_transaction *sql, int64_t format);
void qd_sqlite_lay_foundation(qd_transaction *sql, int64_t present_format);

#endif
