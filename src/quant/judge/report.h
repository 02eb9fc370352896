/* The report of a job, as docs/report.md describes it. */
#ifndef QD_QUANT_JUDGE_REPORT_H
#define QD_QUANT_JUDGE_REPORT_H

#include "quant/judge/verify.h"
#include "quant/plan.h"

enum {
    QD_REPORT_VERSION = 1
};

typedef struct qd_findings {
    const qd_job_spec *spec;
    const qd_config *config;
    const qd_graph *graph;
    const qd_plan *plan;
    const qd_judge *judge;
    qd_latencies latencies;
    bool has_budget;
    json_t *search;        /* Its account; NULL if there was none. */
    bool is_held_out;      /* The judge's samples did not shape the result. */
    uint64_t source_bytes; /* With external data, as is the result's. */
    uint64_t result_bytes;
} qd_findings;

/* Adds the warnings that the findings call for to those of the workshop, and writes them all up. */
qd_status qd_report_write(qd_workshop *shop, const qd_findings *findings, json_t **report, qd_error *err);

#endif
