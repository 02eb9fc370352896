#include "store/postgres/listener.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "store/postgres/link.h"

enum {
    RETRY_MS = 500
};

/* Waits for the socket, which may be -1, or for the time. False once the listener is to stop. */
static bool await_socket(const qd_pg_listener *self, int socket, int timeout_ms)
{
    struct pollfd sources[] = {{self->stop_event, .events = POLLIN}, {socket, .events = POLLIN}};
    return poll(sources, 2, timeout_ms) <= 0 || sources[0].revents == 0;
}

/* Until the connection is lost, or the listener is to stop. */
static void relay(const qd_pg_listener *self, PGconn *connection)
{
    do {
        for (PGnotify *word; (word = PQnotifies(connection)); PQfreemem(word))
            qd_bell_ring(self->topic == QD_TOPIC_WORK ? &self->news->work : qd_news_of_job(self->news, word->extra));
    } while (await_socket(self, PQsocket(connection), -1) && PQconsumeInput(connection));
}

static qd_status subscribe(const qd_pg_listener *self, qd_pg_link *link, qd_error *err)
{
    const char *script = self->topic == QD_TOPIC_WORK ? "LISTEN " QD_PG_WORK_CHANNEL : "LISTEN " QD_PG_JOBS_CHANNEL;
    QD_TRY(qd_pg_link_connect(link, self->url, err));
    return qd_pg_link_script(link, script, err);
}

static void *keep_listening(void *listener)
{
    const qd_pg_listener *self = listener;
    qd_status before = QD_OK;
    do {
        qd_pg_link link = {0};
        qd_error err;
        qd_status status = subscribe(self, &link, &err);
        if (status == QD_OK) {
            qd_news_ring_all(self->news, self->topic);
            relay(self, link.connection);
        } else if (before == QD_OK) {
            qd_log(QD_LOG_WARNING, "cannot listen for changes to jobs, and will keep trying: %s", err.message);
        }
        before = status;
        qd_pg_link_disconnect(&link);
    } while (await_socket(self, -1, RETRY_MS));
    return NULL;
}

void qd_pg_listener_init(qd_pg_listener *listener, const char *url, qd_news *news, qd_topic topic)
{
    *listener = (qd_pg_listener){url, news, topic, .lock = PTHREAD_MUTEX_INITIALIZER, .stop_event = -1};
}

void qd_pg_listener_start(qd_pg_listener *listener)
{
    pthread_mutex_lock(&listener->lock);
    if (listener->stop_event < 0)
        listener->stop_event = eventfd(0, EFD_CLOEXEC);
    if (listener->stop_event >= 0 && !listener->is_running)
        listener->is_running = pthread_create(&listener->thread, NULL, keep_listening, listener) == 0;
    pthread_mutex_unlock(&listener->lock);
}

void qd_pg_listener_deinit(qd_pg_listener *listener)
{
    if (listener->is_running) {
        eventfd_write(listener->stop_event, 1);
        pthread_join(listener->thread, NULL);
    }
    if (listener->stop_event >= 0)
        close(listener->stop_event);
}
