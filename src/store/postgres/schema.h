/* The members of the PostgreSQL driver that know its schema. */
#ifndef QD_STORE_POSTGRES_SCHEMA_H
#define QD_STORE_POSTGRES_SCHEMA_H

#include "store/sql/sql.h"

int64_t qd_pg_read_format(qd_transaction *sql);
void qd_pg_write_format(qd_transaction *sql, int64_t format);
void qd_pg_lay_foundation(qd_transaction *sql, int64_t present_format);
void qd_pg_verify(qd_transaction *sql);

extern const char qd_pg_before_copy[];
extern const char qd_pg_after_copy[];

#endif
