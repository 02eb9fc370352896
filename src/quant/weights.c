#include "quant/weights.h"

#include <math.h>

/* One weight tensor, as one layer reads it. */
typedef struct claim {
    const qd_layer *layer;
    const qd_node *node;
    qd_weight_view view;
    qd_rounded_weights *rounded;
} claim;

typedef QD_LIST(claim) claim_list;

static qd_status list_claims(const qd_graph *model, qd_plan *plan, claim_list *claims, qd_error *err)
{
    for (qd_layer *layer = plan->layers.items; layer < plan->layers.items + plan->layers.count; layer++) {
        const qd_node *node = qd_layer_node(layer, model);
        qd_weight_view views[QD_MOST_WEIGHTS];
        size_t count = layer->precision == QD_PRECISION_KEEP ? 0 : qd_layer_all_weights(node, layer->kind, views);
        for (size_t i = 0; i < count; i++)
            if (!qd_list_push(claims, (claim){layer, node, views[i], &layer->rounded[i]}))
                return qd_fail_memory(err);
    }
    return QD_OK;
}

static bool can_share(const claim *a, const claim *b)
{
    return a->view.tensor->data == b->view.tensor->data && a->view.axis == b->view.axis &&
           qd_shape_equal(&a->view.tensor->shape, &b->view.tensor->shape);
}

/* Depthwise kernels add no pairs in 16 bits. */
static bool needs_safe_pairs(const claim *own)
{
    bool is_one_to_one = qd_is_depthwise(&own->view) && own->view.groups == own->view.columns;
    qd_precision precision = own->layer->precision;
    return (precision == QD_PRECISION_INT8 || precision == QD_PRECISION_INT8_DYNAMIC) && !is_one_to_one;
}

/* A bias must fit in int32 beside the sums. Where it would not, the weights are so small beside it that they can take a
 * coarser scale. */
static void make_room_for_bias(const claim *own, const qd_placement *placement, float *least_scales)
{
    const qd_tensor *bias =
        own->layer->precision == QD_PRECISION_INT8 ? qd_layer_bias(own->node, own->layer->kind) : NULL;
    if (!bias)
        return;
    float input_scale = qd_site_of(placement, own->node->graph, own->node->inputs[0])->owner->coding.scale;
    for (size_t i = 0; i < qd_tensor_count(bias); i++) {
        float *least = &least_scales[i % own->view.columns];
        *least = fmaxf(*least, fabsf(((const float *)bias->data)[i]) / input_scale / 0x1p30F);
    }
}

/* Rounds the tensor of `first`, for it and the later claims that share it. */
static qd_status round_shared(qd_threads *threads, const qd_placement *placement, const claim *first, const claim *end,
                              qd_error *err)
{
    float *least_scales = QD_NEW_ARRAY(float, first->view.columns);
    if (!least_scales)
        return qd_fail_memory(err);
    qd_rounding rounding = {.least_scales = least_scales, .input = first->layer->input};
    for (const claim *other = first; other < end; other++) {
        if (!can_share(first, other))
            continue;
        rounding.pair_safe |= needs_safe_pairs(other);
        make_room_for_bias(other, placement, least_scales);
    }
    qd_status status = qd_round_weights(threads, &first->view, &rounding, first->rounded, err);
    qd_free(least_scales);

    for (const claim *other = first + 1; status == QD_OK && other < end; other++)
        if (can_share(first, other))
            *other->rounded =
                (qd_rounded_weights){qd_tensor_share(&first->rounded->codes), qd_tensor_share(&first->rounded->scales)};
    return status;
}

qd_status qd_round_layers(qd_workshop *shop, const qd_graph *model, const qd_samples *samples, const qd_config *config,
                          const qd_placement *placement, qd_plan *plan, qd_error *err)
{
    (void)samples;
    (void)config;
    claim_list claims = {0};
    qd_status status = list_claims(model, plan, &claims, err);
    for (size_t i = 0; status == QD_OK && i < claims.count; i++)
        if (claims.items[i].rounded->codes.dtype == QD_UNTYPED)
            status = round_shared(shop->threads, placement, &claims.items[i], claims.items + claims.count, err);
    qd_free(claims.items);
    return status;
}
