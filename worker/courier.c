#include "worker/courier.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "net/uri/transfer.h"
#include "worker/signature.h"

enum {
    MAX_DELIVERIES = 64,
    MAX_PER_RECEIVER = 8,
    ANSWER_S = 30,           /* How long a receiver may take. */
    LEASE_MS = 45 * 1000,    /* Longer, so that a callback is given out again only if its courier is lost. */
    POLL_INTERVAL_MS = 1000, /* For those that fall due later. Of a new one, there is word. */
    LONGEST_PAUSE_S = 300,
};

/* Its own thread has it from the start until `is_over`, but for the callback's receiver, which does not change. */
typedef struct delivery {
    qd_courier *courier; /* NULL while it is free. */
    qd_due_callback callback;
    pthread_t thread;
    double deadline_ms;
    atomic_bool is_over;
} delivery;

struct qd_courier {
    qd_courier_options options;
    pthread_t dispatcher;
    atomic_bool is_stopping;
    qd_status trouble; /* With the last dispatch, so that what lasts is logged once. */
    delivery deliveries[MAX_DELIVERIES];
};

/* One delivery */

static bool must_break_off(void *context)
{
    const delivery *self = context;
    return self->courier->is_stopping || qd_clock_ms() > self->deadline_ms;
}

static qd_status post(delivery *self, qd_error *err)
{
    const qd_courier_options *options = &self->courier->options;
    qd_uri uri;
    QD_TRY(qd_uri_policy_admit(options->policy, self->callback.url, &uri, err));
    qd_secret secret;
    QD_TRY(qd_secret_get(options->secret_file, options->records, &secret, err));
    const qd_signature signature = qd_sign(&secret, qd_timestamp_now(), self->callback.body);
    const char *const headers[] = {"Content-Type: application/json", signature.timestamp, signature.digest, NULL};
    const qd_transfer transfer = {options->policy, .is_cancelled = must_break_off, .context = self};
    qd_status status = qd_uri_post(&transfer, &uri, headers, qd_http_body_of_text(self->callback.body), err);
    if (status == QD_UNAVAILABLE && qd_clock_ms() > self->deadline_ms)
        return qd_fail(err, status, "%s: no answer within %d seconds", qd_uri_label_of(&uri).text, ANSWER_S);
    return status;
}

/* Even a refusal is tried again: a receiver may be in mid-deployment, and another instance have another policy. */
static qd_status record_failure(const delivery *self, const qd_error *cause, qd_error *err)
{
    qd_records *records = self->courier->options.records;
    const qd_due_callback *callback = &self->callback;
    if (self->courier->is_stopping)
        return records->outbox->postpone(records, callback, 0, err);
    if ((double)callback->age_ms >= 1e3 * self->courier->options.retry_s) {
        qd_log_job(QD_LOG_ERROR, callback->job.text, "callback given up at try %d: %s", (int)callback->tries,
                   cause->message);
        return records->outbox->remove(records, callback, err);
    }
    double pause_s = fmin(exp2((double)callback->tries - 1), LONGEST_PAUSE_S);
    qd_log_job(QD_LOG_WARNING, callback->job.text, "callback failed, and is due again in %s: %s",
               qd_format_duration(pause_s).text, cause->message);
    return records->outbox->postpone(records, callback, (int64_t)(1e3 * pause_s), err);
}

static qd_status deliver(delivery *self, qd_error *err)
{
    qd_records *records = self->courier->options.records;
    qd_error cause;
    if (post(self, &cause) != QD_OK)
        return record_failure(self, &cause, err);
    QD_TRY(records->outbox->remove(records, &self->callback, err));
    qd_log_job(QD_LOG_INFO, self->callback.job.text, "callback delivered");
    return QD_OK;
}

static void *run_delivery(void *context)
{
    delivery *self = context;
    qd_records *records = self->courier->options.records;
    qd_error err;
    if (deliver(self, &err) != QD_OK)
        qd_log_job(QD_LOG_WARNING, self->callback.job.text, "callback may come again, since it is not recorded: %s",
                   err.message);
    self->is_over = true;
    records->queue->interrupt(records); /* Another may be waiting for its place. */
    return NULL;
}

/* Dispatching */

static void free_delivery(delivery *done)
{
    qd_due_callback_deinit(&done->callback);
    done->courier = NULL;
}

static void collect(qd_courier *self, bool waits)
{
    for (delivery *each = self->deliveries; each < self->deliveries + MAX_DELIVERIES; each++) {
        if (each->courier && (waits || each->is_over)) {
            pthread_join(each->thread, NULL);
            free_delivery(each);
        }
    }
}

typedef struct receiver_list {
    char text[MAX_DELIVERIES / MAX_PER_RECEIVER * sizeof(qd_receiver) + sizeof " "];
} receiver_list;

/* Each that has its share is listed once: at the last of its deliveries. */
static receiver_list list_busy_receivers(const qd_courier *self)
{
    receiver_list list = {" "};
    for (const delivery *each = self->deliveries; each < self->deliveries + MAX_DELIVERIES; each++) {
        const char *receiver = each->callback.receiver.text;
        size_t count = 0;
        for (const delivery *other = self->deliveries; each->courier && other <= each; other++)
            count += other->courier && strcmp(other->callback.receiver.text, receiver) == 0;
        size_t length = strlen(list.text);
        if (count == MAX_PER_RECEIVER)
            snprintf(list.text + length, sizeof list.text - length, "%s ", receiver);
    }
    return list;
}

static qd_status start_delivery(qd_courier *self, delivery *next, qd_error *err)
{
    qd_records *records = self->options.records;
    QD_TRY(records->outbox->take(records, list_busy_receivers(self).text, LEASE_MS, &next->callback, err));
    next->courier = self;
    next->deadline_ms = qd_clock_ms() + 1e3 * ANSWER_S;
    next->is_over = false;
    if (pthread_create(&next->thread, NULL, run_delivery, next) == 0)
        return QD_OK;
    free_delivery(next);
    return qd_fail(err, QD_OUT_OF_MEMORY, "cannot start a thread");
}

static qd_status dispatch(qd_courier *self, qd_error *err)
{
    collect(self, false);
    for (delivery *each = self->deliveries; each < self->deliveries + MAX_DELIVERIES && !self->is_stopping; each++)
        if (!each->courier)
            QD_TRY(start_delivery(self, each, err));
    return QD_OK;
}

static void *run_dispatcher(void *context)
{
    qd_courier *self = context;
    qd_records *records = self->options.records;
    uint64_t heard = 0;
    while (!self->is_stopping) {
        qd_error err;
        qd_status status = dispatch(self, &err);
        if (status != QD_OK && status != QD_NOT_FOUND && status != self->trouble)
            qd_log(QD_LOG_WARNING, "cannot send callbacks for now: %s", err.message);
        self->trouble = status;
        records->queue->await(records, &heard, POLL_INTERVAL_MS);
    }
    collect(self, true);
    return NULL;
}

qd_status qd_courier_create(qd_courier_options options, qd_courier **courier, qd_error *err)
{
    qd_courier *self = QD_NEW(qd_courier);
    if (!self)
        return qd_fail_memory(err);
    self->options = options;
    if (pthread_create(&self->dispatcher, NULL, run_dispatcher, self) != 0) {
        qd_free(self);
        return qd_fail(err, QD_OUT_OF_MEMORY, "cannot start the thread that sends callbacks");
    }
    *courier = self;
    return QD_OK;
}

void qd_courier_destroy(qd_courier *courier)
{
    if (!courier)
        return;
    courier->is_stopping = true;
    courier->options.records->queue->interrupt(courier->options.records);
    pthread_join(courier->dispatcher, NULL);
    qd_free(courier);
}
