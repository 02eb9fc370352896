/* Which store this is. The table has at most one row. */
#include "store/sql/tables.h"

qd_status qd_records_get_identity(qd_records *records, qd_identity *identity, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    *identity = (qd_identity){0};
    if (qd_sql_run(&sql, "SELECT id, is_paired FROM store_identity", NULL))
        *identity = (qd_identity){qd_sql_id(&sql, 0), qd_sql_integer(&sql, 1) != 0};
    return qd_sql_end(&sql);
}

qd_status qd_records_offer_identity(qd_records *records, const qd_identity *identity, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql(&sql,
           "INSERT INTO store_identity (only_row, id, is_paired) VALUES (1, ?1, ?2) "
           "ON CONFLICT (only_row) DO UPDATE SET is_paired = store_identity.is_paired OR excluded.is_paired",
           QD_TEXT(identity->id.text), QD_BOOLEAN(identity->is_paired));
    return qd_sql_end(&sql);
}
