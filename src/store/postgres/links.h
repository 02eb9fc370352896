/* A process's connections for transactions, of which there are few however many threads it has. Safe from any thread.
 */
#ifndef QD_STORE_POSTGRES_LINKS_H
#define QD_STORE_POSTGRES_LINKS_H

#include <pthread.h>

#include "store/postgres/link.h"

enum {
    QD_PG_MAX_LINKS = 8
};

typedef struct qd_pg_links {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    qd_pg_link all[QD_PG_MAX_LINKS];
    bool is_taken[QD_PG_MAX_LINKS];
} qd_pg_links;

void qd_pg_links_init(qd_pg_links *links);
void qd_pg_links_deinit(qd_pg_links *links);

/* Gives a link, which may have no connection yet. NULL if none has come free for a long time. */
qd_pg_link *qd_pg_links_take(qd_pg_links *links);
void qd_pg_links_return(qd_pg_links *links, qd_pg_link *link);

#endif
