#include "worker/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"

struct qd_aide {
    qd_crew *crew;
    pthread_t thread;
    pthread_cond_t asked;
    qd_callback *work;  /* Until the thread takes it up. */
    qd_callback *after; /* For as long as the aide is busy. */
    void *context;
    atomic_bool is_done;
};

struct qd_crew {
    qd_aide *aides;
    size_t count; /* Of those that have a thread. */
    qd_callback *on_wake;
    void *context;
    atomic_bool is_woken;
    uv_async_t bell;
    pthread_mutex_t lock; /* For each aide's `work`, and for the next. */
    bool is_dismissed;
};

static void ring(qd_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    if (!crew->is_dismissed)
        uv_async_send(&crew->bell);
    pthread_mutex_unlock(&crew->lock);
}

static void on_bell(uv_async_t *bell)
{
    qd_crew *crew = bell->data;
    for (qd_aide *aide = crew->aides; aide < crew->aides + crew->count && !crew->is_dismissed; aide++) {
        if (!atomic_exchange(&aide->is_done, false))
            continue;
        qd_callback *after = aide->after;
        aide->after = NULL;
        after(aide->context);
    }
    if (atomic_exchange(&crew->is_woken, false) && !crew->is_dismissed)
        crew->on_wake(crew->context);
}

/* NULL once the crew is dismissed. */
static qd_callback *await_work(qd_aide *aide)
{
    qd_crew *crew = aide->crew;
    pthread_mutex_lock(&crew->lock);
    while (!aide->work && !crew->is_dismissed)
        pthread_cond_wait(&aide->asked, &crew->lock);
    qd_callback *work = crew->is_dismissed ? NULL : aide->work;
    aide->work = NULL;
    pthread_mutex_unlock(&crew->lock);
    return work;
}

static void *serve(void *argument)
{
    qd_aide *aide = argument;
    for (qd_callback *work; (work = await_work(aide));) {
        work(aide->context);
        aide->is_done = true;
        ring(aide->crew);
    }
    return NULL;
}

static void send_home(qd_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->is_dismissed = true;
    for (size_t i = 0; i < crew->count; i++)
        pthread_cond_signal(&crew->aides[i].asked);
    pthread_mutex_unlock(&crew->lock);
}

static qd_status start(qd_crew *crew, uv_loop_t *loop, size_t count, qd_error *err)
{
    crew->aides = QD_NEW_ARRAY(qd_aide, count);
    if (!crew->aides)
        return qd_fail_memory(err);
    for (; crew->count < count; crew->count++) {
        qd_aide *aide = &crew->aides[crew->count];
        *aide = (qd_aide){crew, .asked = PTHREAD_COND_INITIALIZER};
        int code = pthread_create(&aide->thread, NULL, serve, aide);
        if (code != 0)
            return qd_fail(err, QD_IO_ERROR, "cannot start the workers' %zu threads: %s", count, strerror(code));
    }
    int code = uv_async_init(loop, &crew->bell, on_bell);
    if (code != 0)
        return qd_fail(err, QD_IO_ERROR, "cannot start the workers: %s", uv_strerror(code));
    crew->bell.data = crew;
    return QD_OK;
}

qd_status qd_crew_create(uv_loop_t *loop, size_t aides, qd_callback *on_wake, void *context, qd_crew **crew,
                         qd_error *err)
{
    qd_crew *created = QD_NEW(qd_crew);
    if (!created)
        return qd_fail_memory(err);
    *created = (qd_crew){.on_wake = on_wake, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(created, loop, aides, err) != QD_OK) {
        send_home(created);
        qd_crew_destroy(created);
        return qd_error_failure(err);
    }
    *crew = created;
    return QD_OK;
}

qd_aide *qd_crew_aide(qd_crew *crew, size_t index)
{
    return &crew->aides[index];
}

void qd_crew_wake(qd_crew *crew)
{
    crew->is_woken = true;
    ring(crew);
}

void qd_crew_dismiss(qd_crew *crew)
{
    send_home(crew);
    uv_close((uv_handle_t *)&crew->bell, NULL);
}

void qd_crew_destroy(qd_crew *crew)
{
    if (!crew)
        return;
    for (size_t i = 0; i < crew->count; i++)
        pthread_join(crew->aides[i].thread, NULL);
    qd_free(crew->aides);
    qd_free(crew);
}

void qd_aide_ask(qd_aide *aide, qd_callback *work, qd_callback *after, void *context)
{
    pthread_mutex_lock(&aide->crew->lock);
    aide->work = work;
    aide->after = after;
    aide->context = context;
    pthread_cond_signal(&aide->asked);
    pthread_mutex_unlock(&aide->crew->lock);
}

bool qd_aide_is_busy(const qd_aide *aide)
{
    return aide->after != NULL;
}
