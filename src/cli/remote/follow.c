#include "cli/remote/follow.h"

#include <string.h>

#include "base/bytes.h"
#include "base/file.h"
#include "store/types.h"

#define DATA_FIELD "data:"

typedef struct follower {
    qd_link *link;
    qd_bytes line; /* As far as it has come. */
    json_t *ended; /* The job, once it has. */
} follower;

static qd_status take_job(follower *self, json_t *job, qd_error *err)
{
    const char *state_name;
    double progress;
    qd_job_state state;
    if (json_unpack(job, "{s:s, s:F}", "state", &state_name, "progress", &progress) != 0 ||
        !qd_job_state_parse(state_name, &state))
        return qd_fail(err, QD_URI_FAILED, "an event is not a job");
    const char *stage = json_string_value(json_object_get(job, "stage"));
    qd_bar_draw(&self->link->bar, stage && state != QD_JOB_QUEUED ? stage : state_name, progress);
    self->link->retry.failures = 0;
    if (qd_job_state_is_final(state) && !self->ended)
        self->ended = json_incref(job);
    return QD_OK;
}

/* Each event is one line of data. The other lines are blank, or comments. */
static qd_status take_line(follower *self, const char *line, size_t bytes, qd_error *err)
{
    size_t lead = strlen(DATA_FIELD);
    if (bytes < lead || memcmp(line, DATA_FIELD, lead) != 0)
        return QD_OK;
    json_t *job;
    QD_TRY(qd_json_parse_object(line + lead, bytes - lead, "an event", QD_URI_FAILED, &job, err));
    qd_status status = take_job(self, job, err);
    json_decref(job);
    return status;
}

static qd_status take_piece(void *context, const char *data, size_t bytes, qd_error *err)
{
    follower *self = context;
    for (const char *end = data + bytes; data < end;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        const char *next = newline ? newline + 1 : end;
        qd_bytes_append(&self->line, data, (size_t)(next - data));
        QD_TRY(qd_bytes_status(&self->line, err));
        if (self->line.count > QD_MOST_JSON_BYTES)
            return qd_fail(err, QD_TOO_LARGE, "an event has no end");
        if (newline) {
            QD_TRY(take_line(self, self->line.items, self->line.count, err));
            self->line.count = 0;
        }
        data = next;
    }
    return QD_OK;
}

static qd_status listen_once(follower *self, const char *path, qd_error *err)
{
    self->line.count = 0;
    qd_status status =
        qd_link_try(self->link, &(qd_link_call){"GET", path, .sink = take_piece, .context = self}, NULL, err);
    if (self->ended)
        return QD_OK;
    QD_TRY(status);
    return qd_fail(err, QD_UNAVAILABLE, "%s stopped sending the job's progress", self->link->url);
}

qd_status qd_follow_job(qd_link *link, const char *job_path, json_t **job, qd_error *err)
{
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "%s/events", job_path));
    follower self = {.link = link};
    qd_status status;
    do
        status = listen_once(&self, path, err);
    while (qd_link_recovers(link, status, err));
    qd_bytes_deinit(&self.line);
    *job = self.ended;
    return status;
}
