/* The callbacks that are still to be delivered, and the secret that signs them. */
#include <stdlib.h>

#include "base/chance.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "net/uri/uri.h"
#include "store/description.h"
#include "store/sql/tables.h"

#define SELECT_DUE                                                                                                \
    "SELECT job FROM outbox WHERE due_at <= now_ms() AND ?1 NOT LIKE ('% ' || receiver || ' %') ORDER BY due_at " \
    "LIMIT 1"

static qd_receiver receiver_of(const char *url)
{
    qd_receiver receiver = {"unknown"};
    qd_uri uri;
    qd_error err;
    if (qd_uri_parse(url, &uri, &err) == QD_OK)
        snprintf(receiver.text, sizeof receiver.text, "%.*s", (int)(uri.path_at - uri.host_at), uri.text + uri.host_at);
    return receiver;
}

void qd_sql_add_callback(qd_transaction *sql, const qd_job_record *job)
{
    const char *url = json_string_value(json_object_get(job->config, "callback_url"));
    if (!url)
        return;
    json_t *description = qd_job_describe(job);
    char *body = qd_json_dump(description, QD_JSON_FLAGS | JSON_COMPACT);
    json_decref(description);
    if (!body)
        qd_sql_fail(sql, QD_OUT_OF_MEMORY, "out of memory");
    qd_sql(
        sql,
        "INSERT INTO outbox (job, url, receiver, body, created_at, due_at) VALUES (?1, ?2, ?3, ?4, now_ms(), now_ms())",
        QD_TEXT(job->id.text), QD_TEXT(url), QD_TEXT(receiver_of(url).text), QD_TEXT(body));
    free(body);
    sql->has_work = true;
}

void qd_due_callback_deinit(qd_due_callback *callback)
{
    qd_free(callback->url);
    qd_free(callback->body);
    *callback = (qd_due_callback){0};
}

static void read_callback(qd_transaction *sql, qd_due_callback *callback)
{
    int column = 0;
    callback->job = qd_sql_id(sql, column++);
    callback->url = qd_strdup(qd_sql_text(sql, column++));
    snprintf(callback->receiver.text, sizeof callback->receiver.text, "%s", qd_sql_text(sql, column++));
    callback->body = qd_strdup(qd_sql_text(sql, column++));
    callback->tries = qd_sql_integer(sql, column++);
    callback->age_ms = qd_sql_integer(sql, column);
    if (!callback->url || !callback->body)
        qd_sql_fail(sql, QD_OUT_OF_MEMORY, "out of memory");
}

static qd_status take(qd_records *records, const char *busy, int64_t lease_ms, qd_due_callback *callback, qd_error *err)
{
    QD_TRY(qd_sql_look(records, SELECT_DUE, (const qd_sql_value[]){QD_TEXT(busy), {0}}, err));
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    *callback = (qd_due_callback){0};
    if (qd_sql(&sql,
               "UPDATE outbox SET tries = tries + 1, due_at = now_ms() + ?2 WHERE job = (" SELECT_DUE QD_SKIP_LOCKED
               ") RETURNING job, url, receiver, body, tries, now_ms() - created_at",
               QD_TEXT(busy), QD_INTEGER(lease_ms)))
        read_callback(&sql, callback);
    else
        qd_sql_fail_idle(&sql);
    qd_status status = qd_sql_end(&sql);
    if (status != QD_OK)
        qd_due_callback_deinit(callback);
    return status;
}

static qd_status postpone(qd_records *records, const qd_due_callback *callback, int64_t pause_ms, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql(&sql, "UPDATE outbox SET due_at = now_ms() + ?3 WHERE job = ?1 AND tries = ?2", QD_TEXT(callback->job.text),
           QD_INTEGER(callback->tries), QD_INTEGER(pause_ms));
    return qd_sql_end(&sql);
}

static qd_status remove_callback(qd_records *records, const qd_due_callback *callback, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql(&sql, "DELETE FROM outbox WHERE job = ?1", QD_TEXT(callback->job.text));
    return qd_sql_end(&sql);
}

static qd_status read_secret(qd_records *records, qd_id *secret, qd_error *err)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, err);
    if (qd_sql_run(&sql, "SELECT secret FROM secrets WHERE purpose = 'callbacks'", NULL))
        *secret = qd_sql_id(&sql, 0);
    else
        qd_sql_fail_idle(&sql);
    return qd_sql_end(&sql);
}

/* If several draw one at once, the first to commit decides. */
static qd_status get_secret(qd_records *records, qd_id *secret, qd_error *err)
{
    qd_status status = read_secret(records, secret, err);
    if (status != QD_NOT_FOUND)
        return status;
    qd_digest chance;
    QD_TRY(qd_chance_draw(&chance, err));

    qd_transaction sql = qd_sql_begin(records, QD_SQL_WRITE, err);
    qd_sql(&sql, "INSERT INTO secrets VALUES ('callbacks', ?1) ON CONFLICT DO NOTHING", QD_TEXT(chance.hex));
    QD_TRY(qd_sql_end(&sql));
    return read_secret(records, secret, err);
}

const qd_outbox qd_sql_outbox = {
    .take = take,
    .postpone = postpone,
    .remove = remove_callback,
    .secret = get_secret,
};
