/* A thread, with a connection of its own, that passes one topic's announcements from PostgreSQL to this process.
 * It connects again for as long as it takes. With one for each topic, workers are not sent every job's progress. */
#ifndef QD_STORE_POSTGRES_LISTENER_H
#define QD_STORE_POSTGRES_LISTENER_H

#include "store/sql/news.h"

#define QD_PG_WORK_CHANNEL "quantd_work"
#define QD_PG_JOBS_CHANNEL "quantd_jobs" /* Its payload is the job's id. */

typedef struct qd_pg_listener {
    const char *url;
    qd_news *news;
    qd_topic topic;

    pthread_mutex_t lock; /* Of the start. */
    bool is_running;
    pthread_t thread;
    int stop_event;
} qd_pg_listener;

/* It borrows `url` and `news`. */
void qd_pg_listener_init(qd_pg_listener *listener, const char *url, qd_news *news, qd_topic topic);
void qd_pg_listener_deinit(qd_pg_listener *listener);

/* Starts it unless it runs. If that fails, waiters make do with polling until the next call. Safe from any thread. */
void qd_pg_listener_start(qd_pg_listener *listener);

#endif
