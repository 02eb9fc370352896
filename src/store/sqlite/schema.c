#include "store/sqlite/schema.h"

#include <inttypes.h>
#include <stdio.h>

#include "store/sql/driver.h"

/* Entry N takes a database from format N to format N + 1. They have been released, so they never change. */
static const char *const migrations[QD_FOUNDATION_FORMAT] = {
    "CREATE TABLE files ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  kind TEXT NOT NULL,"
    "  id TEXT NOT NULL,"
    "  bytes INTEGER NOT NULL,"
    "  created_at INTEGER NOT NULL,"
    "  UNIQUE (kind, id));"
    "CREATE INDEX files_by_kind ON files (kind, sequence);"

    /* A row of `names` outlives its versions, so that a number is never given twice. */
    "CREATE TABLE names ("
    "  name TEXT PRIMARY KEY,"
    "  last_version INTEGER NOT NULL);"
    "CREATE TABLE versions ("
    "  name TEXT NOT NULL REFERENCES names,"
    "  version INTEGER NOT NULL,"
    "  model TEXT NOT NULL,"
    "  created_at INTEGER NOT NULL,"
    "  PRIMARY KEY (name, version));"
    "CREATE INDEX versions_by_model ON versions (model);"

    "CREATE TABLE jobs ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  id TEXT NOT NULL UNIQUE,"
    "  model TEXT NOT NULL,"
    "  calibration TEXT NOT NULL,"
    "  validation TEXT NOT NULL,"
    "  config TEXT NOT NULL,"
    "  name TEXT,"
    "  idempotency_key TEXT UNIQUE,"
    "  fingerprint TEXT,"
    "  state TEXT NOT NULL DEFAULT 'queued',"
    "  stage TEXT,"
    "  progress REAL NOT NULL DEFAULT 0,"
    "  attempts INTEGER NOT NULL DEFAULT 0,"
    "  claims INTEGER NOT NULL DEFAULT 0,"
    "  result TEXT,"
    "  version INTEGER,"
    "  error_code TEXT,"
    "  error_detail TEXT,"
    "  created_at INTEGER NOT NULL,"
    "  started_at INTEGER,"
    "  finished_at INTEGER);"
    "CREATE INDEX jobs_by_state ON jobs (state, sequence);"
    "CREATE TABLE tags ("
    "  tag TEXT NOT NULL,"
    "  job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,"
    "  PRIMARY KEY (tag, job));"
    "CREATE INDEX tags_by_job ON tags (job);"
    "CREATE TABLE reports ("
    "  job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,"
    "  report TEXT NOT NULL);",

    "ALTER TABLE jobs ADD lease_ends_at INTEGER NOT NULL DEFAULT 0;"

    /* A blob is `due_at` a collector when it may have become garbage. `removers` counts those it has been given to. */
    "CREATE TABLE blobs ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  kind TEXT NOT NULL,"
    "  id TEXT NOT NULL,"
    "  copy INTEGER NOT NULL,"
    "  holders INTEGER NOT NULL DEFAULT 0,"
    "  is_condemned BOOLEAN NOT NULL DEFAULT FALSE,"
    "  removers INTEGER NOT NULL DEFAULT 0,"
    "  due_at INTEGER,"
    "  UNIQUE (kind, id, copy));"
    "CREATE UNIQUE INDEX live_blobs ON blobs (kind, id) WHERE NOT is_condemned;"
    "CREATE INDEX due_blobs ON blobs (due_at) WHERE due_at IS NOT NULL;"
    "INSERT INTO blobs (kind, id, copy) SELECT kind, id, 0 FROM files;"

    /* Format 1 did not say how a file came, so its files are kept. One that is not kept has a `released_at` once a job
     * that had it is removed: when that job ended. */
    "ALTER TABLE files ADD is_kept BOOLEAN NOT NULL DEFAULT TRUE;"
    "ALTER TABLE files ADD released_at INTEGER;"
    "CREATE INDEX released_files ON files (released_at) WHERE released_at IS NOT NULL;"
    "CREATE INDEX ended_jobs ON jobs (finished_at) WHERE finished_at IS NOT NULL;"
    "CREATE INDEX jobs_by_model ON jobs (model);"
    "CREATE INDEX jobs_by_calibration ON jobs (calibration);"
    "CREATE INDEX jobs_by_validation ON jobs (validation);"
    "CREATE INDEX jobs_by_result ON jobs (result);"

    /* Triggers keep these two in step with the jobs, so that neither a count nor a list walks them all. */
    "CREATE TABLE job_counts ("
    "  state TEXT PRIMARY KEY,"
    "  jobs INTEGER NOT NULL DEFAULT 0);"
    "INSERT INTO job_counts (state) VALUES ('queued'), ('running'), ('succeeded'), ('failed'), ('cancelled');"
    "UPDATE job_counts SET jobs = (SELECT count(*) FROM jobs WHERE jobs.state = job_counts.state);"
    "ALTER TABLE tags ADD job_state TEXT NOT NULL DEFAULT 'queued';"
    "UPDATE tags SET job_state = (SELECT state FROM jobs WHERE sequence = job);"
    "CREATE INDEX tags_by_state ON tags (tag, job_state, job);"
    "CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN"
    "  UPDATE job_counts SET jobs = jobs + 1 WHERE state = new.state; END;"
    "CREATE TRIGGER job_removed AFTER DELETE ON jobs BEGIN"
    "  UPDATE job_counts SET jobs = jobs - 1 WHERE state = old.state; END;"
    "CREATE TRIGGER job_moved AFTER UPDATE OF state ON jobs BEGIN"
    "  UPDATE job_counts SET jobs = jobs - 1 WHERE state = old.state;"
    "  UPDATE job_counts SET jobs = jobs + 1 WHERE state = new.state;"
    "  UPDATE tags SET job_state = new.state WHERE job = new.sequence; END;",
};

int64_t qd_sqlite_read_format(qd_transaction *sql)
{
    return qd_sql_run(sql, "PRAGMA user_version", NULL) ? qd_sql_integer(sql, 0) : 0;
}

void qd_sqlite_write_format(qd_transaction *sql, int64_t format)
{
    char stamp[64];
    snprintf(stamp, sizeof stamp, "PRAGMA user_version = %" PRId64, format);
    qd_sql_script(sql, stamp);
}

void qd_sqlite_lay_foundation(qd_transaction *sql, int64_t present_format)
{
    for (int64_t format = present_format; format < QD_FOUNDATION_FORMAT; format++)
        qd_sql_script(sql, migrations[format]);
}
