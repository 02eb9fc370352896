#include "net/s3/client.h"

#include "base/memory.h"

qd_status qd_s3_create(qd_s3 **s3, qd_error *err)
{
    qd_s3 *self = QD_NEW(qd_s3);
    if (!self)
        return qd_fail_memory(err);
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->keyring = (qd_s3_keyring){.settings = &self->settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    qd_status status = qd_s3_settings_read(&self->arena, &self->settings, err);
    if (status == QD_OK)
        *s3 = self;
    else
        qd_s3_destroy(self);
    return status;
}

void qd_s3_destroy(qd_s3 *s3)
{
    if (!s3)
        return;
    for (size_t i = 0; i < s3->idle_count; i++)
        qd_http_destroy(s3->idle[i]);
    qd_arena_deinit(&s3->arena);
    qd_free(s3);
}

qd_status qd_s3_borrow_http(qd_s3 *s3, qd_http **http, qd_error *err)
{
    pthread_mutex_lock(&s3->lock);
    *http = s3->idle_count > 0 ? s3->idle[--s3->idle_count] : NULL;
    pthread_mutex_unlock(&s3->lock);
    return *http ? QD_OK : qd_http_create(&(qd_http_options){0}, http, err);
}

void qd_s3_return_http(qd_s3 *s3, qd_http *http)
{
    pthread_mutex_lock(&s3->lock);
    bool is_kept = s3->idle_count < QD_S3_MOST_IDLE;
    if (is_kept)
        s3->idle[s3->idle_count++] = http;
    pthread_mutex_unlock(&s3->lock);
    if (!is_kept)
        qd_http_destroy(http);
}
