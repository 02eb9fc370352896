#include "store/sql/news.h"

#include <math.h>

#include "base/numbers.h"

void qd_bell_ring(qd_bell *bell)
{
    pthread_mutex_lock(&bell->lock);
    bell->rings++;
    pthread_cond_broadcast(&bell->rung);
    pthread_mutex_unlock(&bell->lock);
}

uint64_t qd_bell_rings(qd_bell *bell)
{
    pthread_mutex_lock(&bell->lock);
    uint64_t rings = bell->rings;
    pthread_mutex_unlock(&bell->lock);
    return rings;
}

uint64_t qd_bell_await(qd_bell *bell, uint64_t seen, double deadline_ms)
{
    int64_t whole_ms = (int64_t)ceil(deadline_ms);
    struct timespec deadline = {.tv_sec = whole_ms / 1000, .tv_nsec = whole_ms % 1000 * 1000000};
    bool in_time = true;
    pthread_mutex_lock(&bell->lock);
    while (in_time && bell->rings == seen)
        in_time = pthread_cond_clockwait(&bell->rung, &bell->lock, CLOCK_MONOTONIC, &deadline) == 0;
    uint64_t rings = bell->rings;
    pthread_mutex_unlock(&bell->lock);
    return rings;
}

static void init_bell(qd_bell *bell)
{
    *bell = (qd_bell){.lock = PTHREAD_MUTEX_INITIALIZER, .rung = PTHREAD_COND_INITIALIZER};
}

void qd_news_init(qd_news *news)
{
    init_bell(&news->work);
    for (size_t i = 0; i < QD_COUNT(news->jobs); i++)
        init_bell(&news->jobs[i]);
}

qd_bell *qd_news_of_job(qd_news *news, const char *id)
{
    size_t hash = 0;
    for (; *id; id++)
        hash = hash * 31 + (unsigned char)*id;
    return &news->jobs[hash % QD_COUNT(news->jobs)];
}

void qd_news_ring_all(qd_news *news, qd_topic topic)
{
    if (topic == QD_TOPIC_WORK) {
        qd_bell_ring(&news->work);
        return;
    }
    for (size_t i = 0; i < QD_COUNT(news->jobs); i++)
        qd_bell_ring(&news->jobs[i]);
}
