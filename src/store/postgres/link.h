/* One connection to PostgreSQL, for one thread at a time. A server that is down, cut off or silent is QD_UNAVAILABLE.
 * No message holds the password. */
#ifndef QD_STORE_POSTGRES_LINK_H
#define QD_STORE_POSTGRES_LINK_H

#include <libpq-fe.h>

#include "base/memory.h"
#include "store/postgres/statement.h"

/* Zero it to start. */
typedef struct qd_pg_link {
    PGconn *connection;       /* NULL while there is none. */
    QD_LIST(char *) prepared; /* The server knows each text by its place here. */
    bool is_patient;          /* Whether it waits for an answer for as long as that takes. */
    PGresult *result;         /* Of the last statement. */
    int row;
} qd_pg_link;

/* Refuses a URL that libpq would not read, or would misread and then quote the password from. */
qd_status qd_pg_check_url(const char *url, qd_error *err);

/* Drops the connection that it has, if any, and makes a new one. */
qd_status qd_pg_link_connect(qd_pg_link *link, const char *url, qd_error *err);
void qd_pg_link_disconnect(qd_pg_link *link);

/* Both need a connection, and drop one that has fallen silent or leads to a server that has become a standby. */
qd_status qd_pg_link_run(qd_pg_link *link, const qd_pg_statement *statement, qd_error *err);
qd_status qd_pg_link_script(qd_pg_link *link, const char *script, qd_error *err);

/* Whether it has a connection that has turned out to be closed. */
bool qd_pg_link_is_cut(const qd_pg_link *link);

/* Makes it fit for the next transaction: rolls back what is open, and drops the connection unless that works. */
void qd_pg_link_reset(qd_pg_link *link);

#endif
