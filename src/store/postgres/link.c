#include "store/postgres/link.h"

#include <ctype.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"

enum {
    ANSWER_MS = 20000, /* Longer than statement_timeout, so that a server that works gives its own reason. */
    GLANCE_MS = 100,   /* The rest of a large TLS record may wait inside libpq, where poll does not see it. */
};

/* The server ends the transaction of a client that has frozen, well before those who wait for its locks give up.
 * Each statement is written for an index. The planner is kept to those, since a queue's statistics are always stale.
 * What the URL sets in `options` stays. */
static const char session_settings[] =
    "SELECT set_config(name, wanted, FALSE) FROM pg_settings JOIN (VALUES"
    "  ('idle_in_transaction_session_timeout', '5s'), ('statement_timeout', '15s'),"
    "  ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '3'), ('tcp_user_timeout', '20000'),"
    "  ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('enable_sort', 'off'), ('jit', 'off')"
    ") AS ours (name, wanted) USING (name) WHERE source <> 'client'";

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

qd_status qd_pg_check_url(const char *url, qd_error *err)
{
    if (!starts_with(url, "postgresql://") && !starts_with(url, "postgres://"))
        return qd_fail(err, QD_INVALID_REQUEST, "the database's URL must start with postgresql://");
    const char *past_password = strpbrk(strstr(url, "//") + 2, "@/?");
    bool is_ambiguous = past_password && strchr(past_password + 1, '@');
    PQconninfoOption *options = is_ambiguous ? NULL : PQconninfoParse(url, NULL);
    if (!options)
        return qd_fail(err, QD_INVALID_REQUEST,
                       "the database's URL is malformed: write postgresql://USER:PASSWORD@HOST:PORT/NAME, with only "
                       "parameters that libpq knows, and percent-encode any of @ / ? %% in a user or password");
    PQconninfoFree(options);
    return QD_OK;
}

/* Failures */

/* libpq's own messages run over several lines. */
static qd_status fail_to_reach(const qd_pg_link *link, const char *what, qd_error *err)
{
    qd_error_set(err, QD_UNAVAILABLE, "%s: %s", what, PQerrorMessage(link->connection));
    char *end = err->message;
    for (const char *next = err->message; *next; next++) {
        if (!isspace((unsigned char)*next))
            *end++ = *next;
        else if (next[1] && !isspace((unsigned char)next[1]))
            *end++ = ' ';
    }
    *end = '\0';
    return QD_UNAVAILABLE;
}

static qd_status fail_in_libpq(const qd_pg_link *link, qd_error *err)
{
    return fail_to_reach(link, "the connection to the database was lost", err);
}

#define ON_A_STANDBY "25006"

static qd_status status_of(const char *sqlstate)
{
    /* The first that fits counts. */
    static const struct {
        const char *start;
        qd_status status;
    } meanings[] = {
        {"08", QD_UNAVAILABLE},                                 /* The connection failed. */
        {"25P03", QD_UNAVAILABLE},                              /* We were idle for too long. */
        {ON_A_STANDBY, QD_UNAVAILABLE}, {"40", QD_UNAVAILABLE}, /* A deadlock. */
        {"53100", QD_DISK_FULL},        {"53", QD_UNAVAILABLE}, /* The server is short of something else. */
        {"55P03", QD_UNAVAILABLE},                              /* A lock was not to be had. */
        {"57", QD_UNAVAILABLE},                                 /* A time limit or a shutdown. */
        {"XX001", QD_DAMAGED},          {"XX002", QD_DAMAGED},
    };
    for (size_t i = 0; i < QD_COUNT(meanings); i++)
        if (starts_with(sqlstate, meanings[i].start))
            return meanings[i].status;
    return QD_IO_ERROR;
}

static qd_status judge_result(qd_pg_link *link, qd_error *err)
{
    ExecStatusType outcome = PQresultStatus(link->result);
    if (outcome == PGRES_COMMAND_OK || outcome == PGRES_TUPLES_OK)
        return QD_OK;
    const char *sqlstate = PQresultErrorField(link->result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(link->result, PG_DIAG_MESSAGE_PRIMARY);
    if (!sqlstate || !message)
        return fail_in_libpq(link, err);
    qd_status status = qd_fail(err, status_of(sqlstate), "the database failed: %s", message);
    if (strcmp(sqlstate, ON_A_STANDBY) == 0)
        qd_pg_link_disconnect(link);
    return status;
}

/* Exchanges. They do not use libpq's blocking calls, which would wait for ever on a server that has frozen. */

static qd_status await_result(qd_pg_link *link, double deadline_ms, qd_error *err)
{
    for (bool is_late = false;;) {
        int unsent = PQflush(link->connection);
        if (unsent < 0)
            return fail_in_libpq(link, err);
        if (!PQisBusy(link->connection))
            return QD_OK;
        if (is_late)
            break;
        struct pollfd socket = {PQsocket(link->connection), .events = unsent ? POLLIN | POLLOUT : POLLIN};
        is_late = poll(&socket, 1, GLANCE_MS) == 0 && !link->is_patient && qd_clock_ms() > deadline_ms;
        if (!PQconsumeInput(link->connection))
            return fail_in_libpq(link, err);
    }
    qd_pg_link_disconnect(link);
    return qd_fail(err, QD_UNAVAILABLE, "the database has not answered for %d seconds", ANSWER_MS / 1000);
}

static void keep_result(qd_pg_link *link, PGresult *result)
{
    PQclear(link->result);
    link->result = result;
    link->row = 0;
}

/* Takes what a PQsend function gave. The server stops a script at its first failure, so the last result tells. */
static qd_status receive(qd_pg_link *link, int was_sent, qd_error *err)
{
    keep_result(link, NULL);
    if (!was_sent)
        return fail_in_libpq(link, err);
    double deadline_ms = qd_clock_ms() + ANSWER_MS;
    for (;;) {
        QD_TRY(await_result(link, deadline_ms, err));
        PGresult *result = PQgetResult(link->connection);
        if (!result)
            return judge_result(link, err);
        keep_result(link, result);
    }
}

qd_status qd_pg_link_script(qd_pg_link *link, const char *script, qd_error *err)
{
    return receive(link, PQsendQuery(link->connection, script), err);
}

static qd_status prepare(qd_pg_link *link, const char *name, const qd_pg_statement *statement, qd_error *err)
{
    char *text = qd_list_reserve(&link->prepared, 1) ? qd_strdup(statement->text) : NULL;
    if (!text)
        return qd_fail_memory(err);
    qd_status status =
        receive(link, PQsendPrepare(link->connection, name, text, statement->count, statement->types), err);
    if (status == QD_OK)
        link->prepared.items[link->prepared.count++] = text;
    else
        qd_free(text);
    return status;
}

qd_status qd_pg_link_run(qd_pg_link *link, const qd_pg_statement *statement, qd_error *err)
{
    size_t place = 0;
    while (place < link->prepared.count && strcmp(link->prepared.items[place], statement->text) != 0)
        place++;
    char name[32];
    snprintf(name, sizeof name, "quantd_%zu", place);
    if (place == link->prepared.count)
        QD_TRY(prepare(link, name, statement, err));
    int was_sent = PQsendQueryPrepared(link->connection, name, statement->count, statement->values, NULL, NULL, 0);
    return receive(link, was_sent, err);
}

/* The connection */

static void log_notice(void *context, const char *message)
{
    (void)context;
    qd_log(QD_LOG_DEBUG, "the database says: %.*s", (int)strcspn(message, "\n"), message);
}

static qd_status check_encoding(const qd_pg_link *link, qd_error *err)
{
    const char *encoding = PQparameterStatus(link->connection, "server_encoding");
    if (encoding && strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0)
        return qd_fail(err, QD_UNSUPPORTED, "the database has the encoding %s: create it with ENCODING 'UTF8'",
                       encoding);
    return QD_OK;
}

static qd_status start_session(qd_pg_link *link, qd_error *err)
{
    if (PQstatus(link->connection) != CONNECTION_OK || PQsetnonblocking(link->connection, 1) != 0)
        return fail_to_reach(link, "cannot connect to the database", err);
    PQsetNoticeProcessor(link->connection, log_notice, NULL);
    QD_TRY(check_encoding(link, err));
    return qd_pg_link_script(link, session_settings, err);
}

static PGconn *dial(const char *url)
{
    /* The URL overrides what comes before it. */
    const char *const settings[][2] = {
        {"fallback_application_name", "quantd"},
        {"target_session_attrs", "read-write"},
        {"connect_timeout", "5"},
        {"keepalives_idle", "5"},
        {"keepalives_interval", "2"},
        {"tcp_user_timeout", "10000"},
        {"dbname", url},
        {"client_encoding", "UTF8"},
    };
    const char *keys[QD_COUNT(settings) + 1] = {0};
    const char *values[QD_COUNT(settings) + 1] = {0};
    for (size_t i = 0; i < QD_COUNT(settings); i++) {
        keys[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return PQconnectdbParams(keys, values, true);
}

qd_status qd_pg_link_connect(qd_pg_link *link, const char *url, qd_error *err)
{
    qd_pg_link_disconnect(link);
    link->connection = dial(url);
    qd_status status = link->connection ? start_session(link, err) : qd_fail_memory(err);
    if (status != QD_OK)
        qd_pg_link_disconnect(link);
    return status;
}

void qd_pg_link_disconnect(qd_pg_link *link)
{
    PQclear(link->result);
    PQfinish(link->connection);
    for (size_t i = 0; i < link->prepared.count; i++)
        qd_free(link->prepared.items[i]);
    qd_free(link->prepared.items);
    *link = (qd_pg_link){0};
}

bool qd_pg_link_is_cut(const qd_pg_link *link)
{
    return link->connection && PQstatus(link->connection) == CONNECTION_BAD;
}

void qd_pg_link_reset(qd_pg_link *link)
{
    link->is_patient = false;
    PGTransactionStatusType state = PQtransactionStatus(link->connection);
    qd_error ignored;
    if (state == PQTRANS_INTRANS || state == PQTRANS_INERROR)
        qd_pg_link_script(link, "ROLLBACK", &ignored);
    keep_result(link, NULL);
    if (PQtransactionStatus(link->connection) != PQTRANS_IDLE)
        qd_pg_link_disconnect(link);
}
