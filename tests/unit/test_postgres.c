/* What only a database on a server has to get right. tests/python/test_postgres.py supplies the server. */
#include <stdio.h>
#include <sys/socket.h>

#include "store/postgres/links.h"
#include "store/sql/driver.h"
#include "storing.h"

#define OTHER_SESSIONS "pg_stat_activity WHERE datname = current_database() AND application_name = 'quantd'"

/* As another process would have it. */
static qd_records *open_another(const char *parameters)
{
    char url[1024];
    snprintf(url, sizeof url, "%s%s", database_url(), parameters);
    qd_records *another;
    OK(qd_postgres_records_open(url, &another, &err));
    return another;
}

static void await_answer(const char *query, int64_t wanted)
{
    double deadline_ms = qd_clock_ms() + 60000;
    while (ask_database(query) != wanted) {
        assert_true(qd_clock_ms() < deadline_ms);
        usleep(5000);
    }
}

static void set_server_running(bool runs)
{
    char wish = runs ? '1' : '0';
    assert_int_equal(write(STDIN_FILENO, &wish, 1), 1);
    assert_int_equal(read(STDIN_FILENO, &wish, 1), 1);
}

static void no_refusal_of_a_url_quotes_the_password(void **state)
{
    (void)state;
    const char *const urls[] = {
        "password=secret",
        "postgresql://me:secret%zz@127.0.0.1/name",
        "postgresql://me:secret/secret@127.0.0.1/name",
        "postgresql://me:secret@secret@127.0.0.1/name",
        "postgresql://me:secret@[::1/name",
        "postgresql://127.0.0.1?password=secret@secret",
        "postgresql://127.0.0.1/name?password=secret&secret",
    };
    for (size_t i = 0; i < QD_COUNT(urls); i++) {
        assert_int_equal(qd_pg_check_url(urls[i], &err), QD_INVALID_REQUEST);
        assert_null(strstr(err.message, "secret"));
    }
    OK(qd_pg_check_url("postgres://me:a%40b%2Fc@127.0.0.1:1,[::1]:2/name?sslmode=require", &err));
}

static void a_wrong_password_is_named_and_not_quoted(void **state)
{
    (void)state;
    char url[1024];
    qd_records *refused;
    snprintf(url, sizeof url, "%s?password=secret", database_url());
    assert_int_equal(qd_postgres_records_open(url, &refused, &err), QD_UNAVAILABLE);
    assert_non_null(strstr(err.message, "password authentication failed"));
    assert_null(strstr(err.message, "secret"));
    assert_null(strchr(err.message, '\n'));
}

static void *open_and_close(void *why)
{
    qd_records *another;
    if (qd_postgres_records_open(database_url(), &another, why) == QD_OK)
        another->destroy(another);
    return NULL;
}

static void many_may_start_on_a_new_database_at_once(void **state)
{
    (void)state;
    clear_database();
    qd_records *reader;
    assert_int_equal(qd_postgres_records_inspect(database_url(), &reader, &err), QD_UNSUPPORTED);

    pthread_t threads[8];
    qd_error outcomes[QD_COUNT(threads)] = {0};
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, open_and_close, &outcomes[i]), 0);
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        assert_string_equal(outcomes[i].message, "");
    OK(qd_postgres_records_inspect(database_url(), &reader, &err));
    reader->destroy(reader);
}

static void a_newer_or_foreign_database_is_refused(void **state)
{
    (void)state;
    qd_records *refused;
    ask_database("ALTER TABLE quantd_format RENAME TO foreign_format");
    assert_int_equal(qd_postgres_records_open(database_url(), &refused, &err), QD_IO_ERROR);
    assert_non_null(strstr(err.message, "of its own"));
    ask_database("ALTER TABLE foreign_format RENAME TO quantd_format; UPDATE quantd_format SET format = 99");
    assert_int_equal(qd_postgres_records_open(database_url(), &refused, &err), QD_UNSUPPORTED);
    assert_non_null(strstr(err.message, "format 99"));
}

static void a_wrong_count_is_damage(void **state)
{
    (void)state;
    ask_database("UPDATE job_counts SET jobs = 1 WHERE state = 'failed'");
    assert_int_equal(records->verify(records, &err), QD_DAMAGED);
    ask_database("UPDATE job_counts SET jobs = 0");
}

/* Takes the ring with which a listener says that it has connected. */
static uint64_t start_listening(qd_records *listener)
{
    uint64_t heard = 0;
    assert_true(listener->queue->await(listener, &heard, LONG_MS));
    return heard;
}

static void other_processes_hear_of_work_and_of_changes(void **state)
{
    (void)state;
    qd_records *another = open_another("");
    uint64_t heard = start_listening(another);
    qd_id id = add_job("{}");
    assert_true(another->queue->await(another, &heard, LONG_MS));

    /* A waiter would read the job again in the end, so only its bell shows that the word came. */
    qd_database *database = qd_database_of(another);
    qd_bell *bell = qd_news_of_job(&database->news, id.text);
    database->driver->listen(database, QD_TOPIC_JOBS);
    assert_int_equal(qd_bell_await(bell, 0, qd_clock_ms() + LONG_MS), 1);
    claim_next();
    assert_int_equal(qd_bell_await(bell, 1, qd_clock_ms() + LONG_MS), 2);
    assert_false(another->queue->await(another, &heard, 1));
    another->destroy(another);
}

static void a_restart_fails_only_what_is_asked_meanwhile(void **state)
{
    (void)state;
    qd_records *reader = open_another("");
    qd_records *worker = open_another("");
    uint64_t heard = start_listening(worker);
    qd_id id = add_job("{}");
    qd_claim claim = claim_next();

    set_server_running(false);
    qd_status to_read = records->ping(records, &err);
    qd_status to_write = cancel(id, &err);
    set_server_running(true);
    assert_int_equal(to_read, QD_UNAVAILABLE);
    assert_int_equal(to_write, QD_UNAVAILABLE);

    /* These two find their old connections closed. */
    OK(reader->queue->check(reader, &claim, &err));
    OK(worker->queue->renew(worker, &claim, LONG_MS, &err));
    assert_true(worker->queue->await(worker, &heard, LONG_MS));
    OK(cancel(id, &err));
    assert_true(worker->queue->await(worker, &heard, LONG_MS));
    reader->destroy(reader);
    worker->destroy(worker);
}

static const qd_sql_driver *real_driver;

static void end_without_hearing(qd_transaction *sql)
{
    const qd_pg_link *link = sql->connection;
    PGconn *brake = PQconnectdb(database_url());
    PQclear(PQexec(brake, "SELECT pg_advisory_lock(1)"));
    if (qd_id_is_set(&sql->moved_job))
        shutdown(PQsocket(link->connection), SHUT_RD);
    real_driver->end(sql);
    PQfinish(brake);
}

/* A change to a job is committed, but only once its client has found the connection closed and has hung up. */
static void lose_answers(bool loses)
{
    static qd_sql_driver deaf;
    qd_database *database = qd_database_of(records);
    if (!loses) {
        database->driver = real_driver;
        ask_database("SET client_min_messages = warning; DROP FUNCTION linger CASCADE");
        return;
    }
    ask_database("CREATE FUNCTION linger() RETURNS TRIGGER LANGUAGE plpgsql AS $$ BEGIN"
                 "  PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;"
                 "CREATE CONSTRAINT TRIGGER linger AFTER UPDATE OF state ON jobs INITIALLY DEFERRED"
                 "  FOR EACH ROW EXECUTE FUNCTION linger()");
    real_driver = database->driver;
    deaf = *real_driver;
    deaf.end = end_without_hearing;
    database->driver = &deaf;
}

static void a_commit_whose_answer_is_lost_neither_loses_a_job_nor_ends_it_twice(void **state)
{
    (void)state;
    qd_id id = add_job("{\"name\": \"net\"}");
    qd_claim claim;
    qd_job_record job;
    lose_answers(true);
    assert_int_equal(records->queue->claim(records, (qd_claimant){.lease_ms = 0}, &claim, &job, &err), QD_UNAVAILABLE);
    lose_answers(false);
    OK(records->queue->reap(records, &id, &err));

    claim = claim_next();
    qd_file_record result;
    lose_answers(true);
    assert_int_equal(succeed(&claim, "result", &result), QD_UNAVAILABLE);
    assert_non_null(strstr(err.message, "may or may not"));
    lose_answers(false);
    assert_int_equal(succeed(&claim, "result", &result), QD_CONFLICT);
    assert_int_equal(records->queue->retry(records, &claim, &(qd_error){QD_UNAVAILABLE, "lost"}, &err), QD_CONFLICT);
    job = get_job(id);
    assert_int_equal(job.state, QD_JOB_SUCCEEDED);
    assert_int_equal(job.version, 1);
    assert_true(has_blob(&result));
}

/* Begins a transaction that moves the job, and leaves it open. */
static qd_transaction freeze_with(qd_records *client, const qd_id *job, qd_error *why)
{
    qd_transaction sql = qd_sql_begin(client, QD_SQL_WRITE, why);
    qd_sql(&sql, "UPDATE jobs SET state = 'running' WHERE id = ?1", QD_TEXT(job->text));
    return sql;
}

static void a_claim_waits_for_no_other_writer(void **state)
{
    (void)state;
    qd_id first = add_job("{}");
    qd_id second = add_job("{}");
    qd_error why;
    qd_records *slow = open_another("?options=-cidle_in_transaction_session_timeout%3D0");
    qd_transaction sql = freeze_with(slow, &first, &why);
    assert_string_equal(claim_next().job.text, second.text);
    OK(qd_sql_end(&sql));
    assert_int_equal(count_in(QD_JOB_RUNNING), 2);
    slow->destroy(slow);
}

static void a_client_that_freezes_in_a_transaction_loses_its_locks(void **state)
{
    (void)state;
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, &err);
    assert_true(qd_sql_run(&sql, "SHOW idle_in_transaction_session_timeout", NULL));
    assert_string_equal(qd_sql_text(&sql, 0), "5s");
    OK(qd_sql_end(&sql));

    qd_id id = add_job("{}");
    qd_error why;
    qd_records *frozen = open_another("?options=-cidle_in_transaction_session_timeout%3D300");
    sql = freeze_with(frozen, &id, &why);
    OK(cancel(id, &err));
    assert_int_equal(qd_sql_end(&sql), QD_UNAVAILABLE);
    OK(frozen->ping(frozen, &err));
    frozen->destroy(frozen);
}

static void *sleep_in_the_database(void *why)
{
    qd_transaction sql = qd_sql_begin(records, QD_SQL_READ, why);
    qd_sql_run(&sql, "SELECT pg_sleep(0.05)", NULL);
    qd_sql_end(&sql);
    return NULL;
}

static void many_threads_share_few_connections(void **state)
{
    (void)state;
    await_answer("SELECT count(*) FROM " OTHER_SESSIONS, 1);
    pthread_t threads[3 * QD_PG_MAX_LINKS];
    qd_error outcomes[QD_COUNT(threads)] = {0};
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, sleep_in_the_database, &outcomes[i]), 0);
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < QD_COUNT(threads); i++)
        assert_string_equal(outcomes[i].message, "");
    assert_in_range(ask_database("SELECT count(*) FROM " OTHER_SESSIONS), 2, QD_PG_MAX_LINKS);
}

/* Of jobs and tags. A session reports what it has read when it ends. */
static int64_t count_rows_read(void)
{
    reopen();
    await_answer("SELECT count(*) FROM " OTHER_SESSIONS, 1);
    return ask_database("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables "
                        "WHERE relname IN ('jobs', 'tags')");
}

static void claim_and_list(void)
{
    const qd_job_state queued = QD_JOB_QUEUED;
    const qd_job_state failed = QD_JOB_FAILED;
    const qd_page page = {INT64_MAX, 1};
    /* The server changes its way of planning a statement at the sixth run. */
    for (int turn = 0; turn < 8; turn++) {
        qd_id id = add_job("{}");
        assert_string_equal(claim_next().job.text, id.text);
        assert_int_equal(count_listed(&queued, NULL, page), 1);
        assert_int_equal(count_listed(&queued, "common", page), 1);
        assert_int_equal(count_listed(NULL, "rare", page), 0);
        assert_int_equal(count_listed(&failed, NULL, page), 0);
        assert_int_equal(count_listed(&failed, "common", page), 0);
        assert_int_equal(qd_store_tidy(store, LONG_MS, &err), QD_NOT_FOUND);
        assert_int_equal(records->queue->reap(records, &id, &err), QD_NOT_FOUND);
    }
}

static void claims_and_lists_do_not_read_the_jobs_that_wait_for_a_gpu(void **state)
{
    (void)state;
    ask_database("INSERT INTO jobs (id, model, calibration, validation, config, needs_gpu, created_at)"
                 "  SELECT number, '', '', '', '{}', TRUE, 0 FROM generate_series(1, 2000) AS number;"
                 "INSERT INTO tags (tag, job) SELECT 'common', sequence FROM jobs;"
                 "SELECT pg_stat_force_next_flush()");
    int64_t before = count_rows_read();
    claim_and_list();
    ask_database("ANALYZE jobs, tags");
    claim_and_list();
    assert_in_range(count_rows_read() - before, 1, 1000);
}

int main(void)
{
    const struct CMUnitTest anywhere[] = {cmocka_unit_test(no_refusal_of_a_url_quotes_the_password)};
    const struct CMUnitTest with_a_server[] = {
        TEST(a_wrong_password_is_named_and_not_quoted),
        TEST(many_may_start_on_a_new_database_at_once),
        TEST(a_newer_or_foreign_database_is_refused),
        TEST(a_wrong_count_is_damage),
        TEST(other_processes_hear_of_work_and_of_changes),
        TEST(a_restart_fails_only_what_is_asked_meanwhile),
        TEST(a_commit_whose_answer_is_lost_neither_loses_a_job_nor_ends_it_twice),
        TEST(a_claim_waits_for_no_other_writer),
        TEST(a_client_that_freezes_in_a_transaction_loses_its_locks),
        TEST(many_threads_share_few_connections),
        TEST(claims_and_lists_do_not_read_the_jobs_that_wait_for_a_gpu),
    };
    int failures = cmocka_run_group_tests(anywhere, NULL, NULL);
    return failures + (database_url() ? cmocka_run_group_tests(with_a_server, NULL, NULL) : 0);
}
