/* What the store keeps: files (models and datasets), names and jobs. */
#ifndef QD_STORE_TYPES_H
#define QD_STORE_TYPES_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/name.h"
#include "base/timestamp.h"

/* How a message of QD_DISK_FULL ends. */
#define QD_DISK_CURE "delete models, datasets or jobs, or give it more room"

/* A file's SHA-256 or a job's random number, in lower-case hex. Empty where there is none. */
typedef struct qd_id {
    char text[65];
} qd_id;

/* Cuts a text that is too long to be an id. */
qd_id qd_id_from(const char *text);

static inline bool qd_id_is_set(const qd_id *id)
{
    return id->text[0] != '\0';
}

typedef enum qd_file_kind {
    QD_MODEL_FILE,
    QD_DATASET_FILE,
} qd_file_kind;

/* "model" or "dataset". */
const char *qd_file_kind_name(qd_file_kind kind);

typedef struct qd_file_record {
    qd_file_kind kind;
    qd_id id;
    int64_t bytes;
    qd_timestamp created_at;
    int64_t sequence; /* Grows with each record; lists are paged by it. */
    int64_t blob;     /* Only in a file that is being added: the `sequence` of the held blob that has its bytes. */
} qd_file_record;

/* A place for a file's bytes in the blob store, which knows it by the first three members. */
typedef struct qd_blob {
    qd_file_kind kind;
    qd_id id;
    int64_t copy;     /* 0, unless the removal of an earlier copy might still have been under way. */
    int64_t sequence; /* Of its record. It is never given twice. */
} qd_blob;

/* One version of a name. */
typedef struct qd_name_record {
    char name[QD_MAX_NAME_BYTES + 1];
    int64_t version;
    qd_id model;
    qd_timestamp created_at;
    int64_t sequence; /* Of the name, and only in a list of names. */
} qd_name_record;

typedef enum qd_job_state {
    QD_JOB_QUEUED,
    QD_JOB_RUNNING,
    QD_JOB_SUCCEEDED,
    QD_JOB_FAILED,
    QD_JOB_CANCELLED,
} qd_job_state;

enum {
    QD_JOB_STATE_COUNT = QD_JOB_CANCELLED + 1
};

const char *qd_job_state_name(qd_job_state state);

/* False if no state has that name. */
bool qd_job_state_parse(const char *name, qd_job_state *state);

static inline bool qd_job_state_is_final(qd_job_state state)
{
    return state != QD_JOB_QUEUED && state != QD_JOB_RUNNING;
}

typedef enum qd_job_input {
    QD_INPUT_MODEL,
    QD_INPUT_CALIBRATION,
    QD_INPUT_VALIDATION,
    QD_INPUT_COUNT,
} qd_job_input;

/* "model", "calibration" or "validation". */
const char *qd_job_input_name(qd_job_input input);

static inline qd_file_kind qd_job_input_kind(qd_job_input input)
{
    return input == QD_INPUT_MODEL ? QD_MODEL_FILE : QD_DATASET_FILE;
}

enum {
    QD_MAX_ATTEMPTS = 3,
    QD_STAGE_BYTES = 32,
};

/* What a job that ran to its end has to show, besides its model. */
typedef struct qd_job_outcome {
    const char *report;        /* JSON text. */
    const qd_error *shortfall; /* Why the job fails all the same; NULL if it succeeds. */
} qd_job_outcome;

/* The right to run a job. Each claim of a job has a higher number than the last, and only the last can change it, so a
 * worker that was taken for lost cannot commit. It is taken for lost when the claim's lease has run out. */
typedef struct qd_claim {
    qd_id job;
    int64_t number;
} qd_claim;

typedef struct qd_job_record {
    qd_id id;
    int64_t sequence;
    qd_id inputs[QD_INPUT_COUNT];
    json_t *config; /* With its defaults filled in. The record holds a reference. */

    qd_job_state state;
    char stage[QD_STAGE_BYTES]; /* Empty until the job has reported one. */
    double progress;
    int64_t attempts;
    int64_t claims; /* Unlike `attempts`, it also counts the runs that an orderly stop cut short. */

    qd_id result;    /* A job that failed has one too, if it only missed its budget. */
    int64_t version; /* That the result has under the config's name; else 0. */
    qd_error error;  /* Its status is QD_OK unless the job failed. */

    qd_timestamp created_at;
    qd_timestamp started_at; /* 0 until then, as is the next. */
    qd_timestamp finished_at;
} qd_job_record;

void qd_job_record_deinit(qd_job_record *job);

/* Whether two readings of a job differ in state, stage, progress or claims. It reads neither config. */
bool qd_job_has_moved(const qd_job_record *before, const qd_job_record *after);

#endif
