#include "ops/sequence/contrib_attention.h"

#include <inttypes.h>
#include <math.h>

#include "ops/sequence/operands.h"
#include "ops/shared/common.h"

qd_status qd_contrib_attention_check(const qd_node *node, qd_error *err)
{
    int64_t heads = qd_attr_int(node, "num_heads", 0);
    if (heads <= 0)
        return qd_fail(err, QD_INVALID_MODEL, "'num_heads' is %" PRId64 ", and must be positive", heads);
    return qd_check_flag(node, "unidirectional", err);
}

void qd_contrib_attention_read_options(const qd_node *node, qd_attention *attention)
{
    float scale = qd_attr_float(node, "scale", 0);
    attention->scale = scale != 0 ? scale : 1 / sqrtf((float)attention->queries.size);
    attention->reach_behind = QD_UNBOUNDED;
    attention->reach_ahead = qd_attr_int(node, "unidirectional", 0) != 0 ? 0 : QD_UNBOUNDED;
    attention->results_abreast = true;
}

/* Exporters write a mask of one column where there is no padding. */
static bool is_placeholder(const qd_shape *padding, const qd_shape *scores)
{
    return padding->rank == 2 && padding->dims[1] == 1 && scores->dims[3] != 1 &&
           (padding->dims[0] == 1 || padding->dims[0] == scores->dims[0]);
}

static qd_status plan_padding(qd_call *call, const qd_shape *scores, qd_contrib_masks *masks, qd_error *err)
{
    const qd_shape *shape = &call->inputs[masks->padding_slot]->shape;
    int64_t batch = scores->dims[0];
    qd_shape by_key = QD_SHAPE(batch, scores->dims[3]);
    QD_TRY(qd_expect_indices(call, masks->padding_slot, err));
    if (qd_shape_equal(shape, &QD_SHAPE(batch)) || qd_shape_equal(shape, &QD_SHAPE(2 * batch)))
        return qd_scratch_set_aside(call, QD_BOOL, by_key, &masks->flags_offset, err);
    if (qd_shape_equal(shape, &by_key) || qd_shape_equal(shape, &QD_SHAPE(batch, scores->dims[2], scores->dims[3])) ||
        is_placeholder(shape, scores))
        return QD_OK;
    return qd_fail(err, QD_UNSUPPORTED, "a mask of shape %s is not supported for scores of shape %s",
                   qd_shape_format(shape).text, qd_shape_format(scores).text);
}

qd_status qd_contrib_masks_plan(qd_call *call, const qd_attention *attention, qd_contrib_masks *masks, qd_error *err)
{
    qd_shape scores = qd_attention_score_shape(attention);
    const qd_tensor *bias = qd_call_input(call, masks->bias_slot);
    if (bias) {
        const int64_t *dims = bias->shape.dims;
        QD_TRY(qd_operand_broadcasts_to(call, masks->bias_slot, &scores, err));
        QD_TRY(qd_operand_has_shape(call, masks->bias_slot, QD_SHAPE(dims[0], dims[1], dims[2], scores.dims[3]), err));
    }
    return qd_call_input(call, masks->padding_slot) ? plan_padding(call, &scores, masks, err) : QD_OK;
}

/* The ends of all items come first, and then their starts. */
static void flag_keys(const qd_tensor *bounds, size_t batch, int64_t keys, bool *flags)
{
    for (size_t item = 0; item < batch; item++) {
        int64_t end = qd_tensor_int(bounds, item);
        int64_t start = qd_tensor_count(bounds) > batch ? qd_tensor_int(bounds, batch + item) : 0;
        for (int64_t key = 0; key < keys; key++)
            *flags++ = key >= start && key < end;
    }
}

void qd_contrib_masks_load(const qd_call *call, const qd_attention *attention, const qd_contrib_masks *masks,
                           qd_attention_data *data)
{
    const qd_tensor *bias = qd_call_input(call, masks->bias_slot);
    const qd_tensor *padding = qd_call_input(call, masks->padding_slot);
    qd_shape scores = qd_attention_score_shape(attention);
    if (bias)
        data->masks[0] = (qd_attention_mask){.tensor = *bias};
    if (!padding || is_placeholder(&padding->shape, &scores))
        return;

    qd_tensor flags = *padding;
    flags.shape = QD_SHAPE(scores.dims[0], 1, padding->shape.rank == 3 ? scores.dims[2] : 1, scores.dims[3]);
    if (padding->shape.rank == 1) {
        flags.dtype = QD_BOOL;
        flags.data = qd_scratch_array(call, masks->flags_offset);
        flag_keys(padding, attention->queries.batch, scores.dims[3], flags.data);
    }
    float penalty = qd_attr_float(call->node, "mask_filter_value", -10000);
    data->masks[1] = (qd_attention_mask){.tensor = flags, .has_flags = true, .penalty = penalty};
}
