/* A job's config: read from JSON, checked, and written back with its defaults. */
#ifndef QD_QUANT_CONFIG_H
#define QD_QUANT_CONFIG_H

#include <jansson.h>

#include "base/error.h"
#include "base/memory.h"
#include "onnx/onnx.h"

typedef enum qd_precision {
    QD_PRECISION_AUTO,
    QD_PRECISION_INT8,
    QD_PRECISION_INT8_DYNAMIC,
    QD_PRECISION_W8,
    QD_PRECISION_KEEP,
} qd_precision;

typedef enum qd_calibrator {
    QD_CALIBRATOR_AUTO,
    QD_CALIBRATOR_MINMAX,
    QD_CALIBRATOR_PERCENTILE,
    QD_CALIBRATOR_MSE,
} qd_calibrator;

typedef enum qd_result_format {
    QD_FORMAT_QDQ,
    QD_FORMAT_QOPERATOR,
} qd_result_format;

/* One entry of `layers`. A NULL `match` or `op` fits any node. */
typedef struct qd_layer_rule {
    const char *match;
    const char *op;
    qd_precision precision;
} qd_layer_rule;

typedef struct qd_config {
    json_t *filled; /* The whole config, defaults included. It owns the rules' strings. */
    qd_precision precision;
    qd_calibrator calibrator;
    qd_external_data external_data;
    qd_result_format format;
    size_t batch_size; /* 0 for the dataset's default. */
    QD_LIST(qd_layer_rule) rules;
} qd_config;

/* `json` may be NULL. Deinit the config even on failure. */
qd_status qd_config_init(qd_config *config, json_t *json, qd_error *err);
void qd_config_deinit(qd_config *config);

const char *qd_precision_name(qd_precision value);

#endif
