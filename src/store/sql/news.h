/* Word of changes, for the threads of one process that wait for them. Safe from any thread.
 * A waiter counts a bell's rings, reads the database, and then waits for the count to move: so it misses nothing. */
#ifndef QD_STORE_SQL_NEWS_H
#define QD_STORE_SQL_NEWS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct qd_bell {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    uint64_t rings;
} qd_bell;

void qd_bell_ring(qd_bell *bell);
uint64_t qd_bell_rings(qd_bell *bell);

/* Waits until the count is other than `seen`, or until the deadline, which is on the scale of qd_clock_ms.
 * Gives the count. */
uint64_t qd_bell_await(qd_bell *bell, uint64_t seen, double deadline_ms);

typedef enum qd_topic {
    QD_TOPIC_WORK, /* Some job has been queued or cancelled. */
    QD_TOPIC_JOBS, /* A certain job has moved. */
    QD_TOPIC_COUNT,
} qd_topic;

typedef struct qd_news {
    qd_bell work;
    qd_bell jobs[256]; /* So that a change wakes few of those who wait for other jobs. */
} qd_news;

void qd_news_init(qd_news *news);
qd_bell *qd_news_of_job(qd_news *news, const char *id);

/* For when announcements may have been missed. */
void qd_news_ring_all(qd_news *news, qd_topic topic);

#endif
