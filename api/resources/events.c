/* /jobs/{id}/events: a job's changes as server-sent events. */
#include <string.h>

#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "api/resources/jobs.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "store/description.h"

enum {
    KEEP_ALIVE_MS = 15000
};

typedef struct stream {
    const qd_request *request;
    qd_job_record job; /* As it was last described, and deinited. */
    qd_bytes text;     /* The event that is being sent. */
    size_t sent_bytes;
} stream;

static void destroy_stream(void *context)
{
    stream *self = context;
    qd_bytes_deinit(&self->text);
    qd_free(self);
}

/* Takes over the record. */
static qd_status write_event(stream *self, qd_job_record *job, qd_error *err)
{
    qd_bytes_append_text(&self->text, "data: ");
    qd_bytes_append_json(&self->text, qd_job_describe(job));
    qd_bytes_append_text(&self->text, "\n\n");
    qd_job_record_deinit(job);
    self->job = *job;
    return qd_bytes_status(&self->text, err);
}

/* libmicrohttpd takes a stream that is quiet for an idle connection. */
static double longest_silence_ms(const qd_request *request)
{
    unsigned idle_s =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_TIMEOUT)->connection_timeout;
    return idle_s > 0 ? QD_MIN(KEEP_ALIVE_MS, 1e3 * idle_s / 3) : KEEP_ALIVE_MS;
}

/* Waits until there is something to send. Where the stream should end, the text stays empty. */
static qd_status write_next(stream *self, qd_error *err)
{
    qd_records *records = self->request->service->store->records;
    double deadline_ms = qd_clock_ms() + longest_silence_ms(self->request);
    self->text.count = 0;
    self->sent_bytes = 0;
    while (!qd_job_state_is_final(self->job.state) && !qd_request_should_end(self->request)) {
        qd_job_record job;
        qd_status status = records->jobs->await_change(records, &self->job, QD_WAIT_SLICE_MS, &job, err);
        if (status == QD_OK && qd_job_has_moved(&self->job, &job))
            return write_event(self, &job, err);
        if (status == QD_OK)
            qd_job_record_deinit(&job);
        else if (!qd_jobs_sit_out(status))
            return status == QD_NOT_FOUND ? QD_OK : status;
        if (qd_clock_ms() >= deadline_ms) {
            qd_bytes_append_text(&self->text, ": keep-alive\n\n");
            break;
        }
    }
    return qd_bytes_status(&self->text, err);
}

static ssize_t read_stream(void *context, uint64_t offset, char *data, size_t room)
{
    (void)offset;
    stream *self = context;
    qd_error err;
    if (self->sent_bytes == self->text.count && write_next(self, &err) != QD_OK)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (self->text.count == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t bytes = QD_MIN(room, self->text.count - self->sent_bytes);
    memcpy(data, self->text.items + self->sent_bytes, bytes);
    self->sent_bytes += bytes;
    return (ssize_t)bytes;
}

static qd_status begin_stream(stream *self, qd_error *err)
{
    qd_records *records = self->request->service->store->records;
    qd_job_record job;
    QD_TRY(records->jobs->get(records, self->request->parameters[0], &job, err));
    return write_event(self, &job, err);
}

qd_status qd_jobs_get_events(qd_request *request, qd_error *err)
{
    stream *self = QD_NEW(stream);
    if (!self)
        return qd_fail_memory(err);
    self->request = request;
    if (begin_stream(self, err) != QD_OK) {
        destroy_stream(self);
        return qd_error_failure(err);
    }
    QD_TRY(qd_reply_stream(request, "text/event-stream", read_stream, self, destroy_stream, err));
    QD_TRY(qd_reply_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, err, "no-store"));
    /* Or else nginx holds the events back until it has a buffer full. */
    return qd_reply_header(request, "X-Accel-Buffering", err, "no");
}
