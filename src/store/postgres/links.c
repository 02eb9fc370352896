#include "store/postgres/links.h"

#include <time.h>

enum {
    PATIENCE_S = 10
};

void qd_pg_links_init(qd_pg_links *links)
{
    *links = (qd_pg_links){.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER};
}

void qd_pg_links_deinit(qd_pg_links *links)
{
    for (size_t i = 0; i < QD_PG_MAX_LINKS; i++)
        qd_pg_link_disconnect(&links->all[i]);
}

/* The first that is free, so that a process only connects as often as it has had transactions at once. */
static qd_pg_link *take_first(qd_pg_links *links)
{
    for (size_t i = 0; i < QD_PG_MAX_LINKS; i++) {
        if (!links->is_taken[i]) {
            links->is_taken[i] = true;
            return &links->all[i];
        }
    }
    return NULL;
}

qd_pg_link *qd_pg_links_take(qd_pg_links *links)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += PATIENCE_S;
    pthread_mutex_lock(&links->lock);
    qd_pg_link *link = take_first(links);
    for (bool in_time = true; !link && in_time; link = take_first(links))
        in_time = pthread_cond_clockwait(&links->returned, &links->lock, CLOCK_MONOTONIC, &deadline) == 0;
    pthread_mutex_unlock(&links->lock);
    return link;
}

void qd_pg_links_return(qd_pg_links *links, qd_pg_link *link)
{
    qd_pg_link_reset(link);
    pthread_mutex_lock(&links->lock);
    links->is_taken[link - links->all] = false;
    pthread_cond_signal(&links->returned);
    pthread_mutex_unlock(&links->lock);
}
