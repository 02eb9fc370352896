/* A job's config: read from JSON, checked, and written back with its defaults. */
#ifndef QD_QUANT_CONFIG_CONFIG_H
#define QD_QUANT_CONFIG_CONFIG_H

#include <jansson.h>

#include "base/error.h"
#include "base/memory.h"
#include "onnx/onnx.h"
#include "quant/config/budget.h"
#include "quant/config/precision.h"

typedef enum qd_target {
    QD_TARGET_CPU,
    QD_TARGET_QUANTD,
    QD_TARGET_TENSORRT,
} qd_target;

typedef enum qd_calibrator {
    QD_CALIBRATOR_AUTO,
    QD_CALIBRATOR_MINMAX,
    QD_CALIBRATOR_PERCENTILE,
    QD_CALIBRATOR_ENTROPY,
    QD_CALIBRATOR_MSE,
} qd_calibrator;

typedef enum qd_result_format {
    QD_FORMAT_QDQ,
    QD_FORMAT_QOPERATOR,
    QD_FORMAT_BFP_OPS,
} qd_result_format;

typedef enum qd_optimize {
    QD_OPTIMIZE_LATENCY,
    QD_OPTIMIZE_SIZE,
} qd_optimize;

/* What `skip` can turn off. */
typedef enum qd_technique {
    QD_SMOOTHING,
    QD_EQUALISING,
    QD_COMPENSATION,
    QD_BIAS_CORRECTION,
    QD_RANGE_SEARCH,
    QD_TECHNIQUE_COUNT
} qd_technique;

/* One entry of `layers`. A NULL `match` or `op` fits any node. */
typedef struct qd_layer_rule {
    const char *match;
    const char *op;
    qd_precision precision;
    qd_variant variant;
} qd_layer_rule;

enum {
    QD_PLAN_VERSION = 1
};

/* One layer of an earlier job's plan. */
typedef struct qd_plan_entry {
    const char *name;
    qd_precision precision;
    qd_variant variant;
    qd_precision fitted_as; /* What it was analysed as before a search raised it; else auto. */
    size_t group_size;      /* 0 if it gives none. */
} qd_plan_entry;

typedef struct qd_config {
    json_t *filled; /* The whole config, defaults included. It owns the strings below. */
    qd_precision precision;
    qd_variant variant;
    qd_calibrator calibrator;
    bool skips[QD_TECHNIQUE_COUNT];
    qd_external_data external_data;
    qd_result_format format;
    qd_target target;
    const char *device; /* NULL for auto. */
    qd_dtype rest;      /* The type of what is left in floating point; QD_UNTYPED to keep the source's. */
    size_t group_size;  /* 0 if none was given. */
    size_t batch_size;  /* 0 for the dataset's default. */
    QD_LIST(qd_layer_rule) rules;
    struct qd_preprocess *preprocess; /* NULL if none was given. */

    qd_budget budget;
    qd_optimize optimize;
    double time_limit_s; /* May be infinite. */
    bool has_plan;
    QD_LIST(qd_plan_entry) plan;
} qd_config;

/* `json` may be NULL. Deinit the config even on failure. */
qd_status qd_config_init(qd_config *config, json_t *json, qd_error *err);
void qd_config_deinit(qd_config *config);

/* Takes on the settings that a dataset of images has filled in, in `filled` too. */
qd_status qd_config_set_preprocess(qd_config *config, const struct qd_preprocess *settings, qd_error *err);

/* Whether its precision, its `rest`, a rule or its plan names that precision. */
bool qd_config_asks_for(const qd_config *config, qd_precision wanted);

/* The first variant in which it asks for fp8 or a block format, or with `must_round`, the first that rounds
 * activations. NULL if there is none. */
const qd_variant *qd_config_variant(const qd_config *config, qd_precision wanted, bool must_round);

#endif
