/* A shared statement and its values, as libpq takes them. */
#ifndef QD_STORE_POSTGRES_STATEMENT_H
#define QD_STORE_POSTGRES_STATEMENT_H

#include <postgres_ext.h>

#include "base/arena.h"
#include "store/sql/sql.h"

/* The numbers that PostgreSQL has fixed for its types. */
enum {
    QD_PG_INFERRED = 0,
    QD_PG_BOOLEAN = 16,
    QD_PG_BIGINT = 20,
    QD_PG_DOUBLE = 701,
};

typedef struct qd_pg_statement {
    const char *text;
    int count;
    Oid *types;
    const char **values;
} qd_pg_statement;

/* The statement borrows from the arena and from `values`. In a text value, a byte that is not part of a UTF-8 character
 * is spelled \xNN, since PostgreSQL would refuse it. False if memory is short. */
bool qd_pg_statement_make(qd_arena *arena, const char *text, const qd_sql_value *values, qd_pg_statement *statement);

#endif
