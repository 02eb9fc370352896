#include "quant/search/costs.h"

#include <math.h>

/* In nanoseconds, from profiles on AVX2. Only their ratios matter, and a CPU with VNNI would only favour int8 more. */
typedef struct rates {
    double product;           /* For each multiply-add. */
    double depthwise_product; /* Those wait for memory. */
    double attention_product; /* Their right operand is packed in every run. */
    double weight;            /* To fetch one, which bounds a product of few rows. */
    double input;             /* To quantize one element. */
    double output;
    double call;
} rates;

static const rates in_float = {0.024, 0.10, 0.028, 0.25, 0, 0.20, 500};
static const rates in_int8 = {0.011, 0.07, 0.017, 0.06, 0.10, 0.15, 1000};
static const rates in_dynamic = {0.011, 0.07, 0.017, 0.06, 0.25, 0.20, 2000};

static const rates *rates_of(qd_precision precision)
{
    if (precision == QD_PRECISION_INT8)
        return &in_int8;
    return precision == QD_PRECISION_INT8_DYNAMIC ? &in_dynamic : &in_float;
}

static double product_rate(const rates *rate, const qd_node *node, qd_layer_kind kind)
{
    if (kind == QD_LAYER_ATTENTION)
        return rate->attention_product;
    qd_weight_view view = qd_layer_weights(node, kind);
    return qd_is_depthwise(&view) ? rate->depthwise_product : rate->product;
}

qd_cost qd_layer_cost(const qd_node *node, qd_layer_kind kind, const qd_layer_work *work, qd_precision precision)
{
    qd_cost cost = {0};
    double weights = 0;
    qd_weight_view views[QD_MOST_WEIGHTS];
    for (size_t i = qd_layer_all_weights(node, kind, views); i-- > 0;) {
        double count = (double)qd_tensor_count(views[i].tensor);
        weights += count;
        /* A column has a float32 scale and a zero point. */
        cost.bytes += precision == QD_PRECISION_KEEP ? 4 * count : count + 5 * (double)views[i].columns;
    }

    const rates *rate = rates_of(precision);
    double computing = work->products * product_rate(rate, node, kind);
    double fetching = kind == QD_LAYER_EMBEDDING ? 0 : work->calls * weights * rate->weight;
    /* A convolution mostly finds its input in codes already. */
    double quantizing = qd_is_convolution(kind) ? 0 : work->inputs * rate->input;
    cost.nanoseconds = fmax(computing, fetching) + quantizing + work->outputs * rate->output + work->calls * rate->call;
    return cost;
}
