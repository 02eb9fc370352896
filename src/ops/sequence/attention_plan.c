/* The planning half of attention_core.h. */
#include "ops/sequence/attention_core.h"

#include "base/numbers.h"
#include "kernels/sgemm/sgemm.h"
#include "ops/sequence/operands.h"

enum {
    /* Each block packs the keys and values afresh, so it should be tall; but its scores should stay in cache. */
    MOST_BLOCK_ROWS = 128,
    LEAST_BLOCK_ROWS = 16,
    WANTED_BLOCK_SCORES = 128 * 1024,
};

qd_shape qd_attention_score_shape(const qd_attention *attention)
{
    qd_shape shape = qd_heads_shape(&attention->queries);
    shape.dims[3] = (int64_t)attention->all_keys.length;
    return shape;
}

static qd_status check_heads(const qd_heads *q, const qd_heads *k, const qd_heads *v, qd_error *err)
{
    bool values_fit = v->batch == k->batch && v->count == k->count && v->length == k->length;
    bool queries_fit = q->batch == k->batch && q->size == k->size && (k->count ? q->count % k->count : q->count) == 0;
    if (values_fit && queries_fit)
        return QD_OK;
    const qd_shape shapes[] = {qd_heads_shape(q), qd_heads_shape(k), qd_heads_shape(v)};
    return qd_fail(
        err, QD_INVALID_DATA, "as [batch, heads, length, size], queries %s, keys %s and values %s do not go together",
        qd_shape_format(&shapes[0]).text, qd_shape_format(&shapes[1]).text, qd_shape_format(&shapes[2]).text);
}

static qd_status plan_results(qd_call *call, qd_attention *attention, qd_error *err)
{
    const qd_heads *q = &attention->queries;
    size_t size = attention->values.size;
    attention->results = qd_heads_apart(q->batch, q->count, q->length, size);
    qd_shape shape = qd_heads_shape(&attention->results);
    QD_TRY(qd_shape_check(&shape, QD_INVALID_DATA, err));
    if (attention->results_abreast) {
        attention->results = qd_heads_abreast(q->batch, q->count, q->length, size, q->count * size);
        shape = QD_SHAPE(shape.dims[0], shape.dims[2], shape.dims[1] * shape.dims[3]);
    }
    qd_call_set_output(call, 0, QD_F32, &shape);
    return QD_OK;
}

qd_status qd_attention_plan(qd_call *call, qd_attention *attention, qd_error *err)
{
    const qd_heads *k = &attention->keys;
    const qd_heads *v = &attention->values;
    size_t keys = attention->past + k->length;
    QD_TRY(check_heads(&attention->queries, k, v, err));
    QD_TRY(plan_results(call, attention, err));
    size_t widest = QD_MAX(QD_MAX(attention->queries.vector_stride, attention->results.vector_stride),
                           QD_MAX(k->vector_stride, v->vector_stride));
    QD_TRY(qd_sgemm_check(&(qd_sgemm_size){.m = attention->queries.length, .n = keys, .k = widest}, err));

    attention->all_keys = qd_heads_apart(k->batch, k->count, keys, k->size);
    attention->all_values = qd_heads_apart(k->batch, k->count, keys, v->size);
    if (attention->past > 0 && !attention->keeps_present) {
        size_t *offsets = attention->cache_offsets;
        QD_TRY(qd_scratch_set_aside(call, QD_F32, qd_heads_shape(&attention->all_keys), &offsets[0], err));
        QD_TRY(qd_scratch_set_aside(call, QD_F32, qd_heads_shape(&attention->all_values), &offsets[1], err));
    }

    size_t queries = QD_MAX(attention->queries.length, 1);
    size_t most_rows = QD_CLAMP(WANTED_BLOCK_SCORES / (keys + 1), LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
    attention->block_rows = qd_ceil_div(queries, qd_ceil_div(queries, most_rows));
    qd_shape scores = QD_SHAPE((int64_t)qd_threads_count(call->threads), (int64_t)attention->block_rows, (int64_t)keys);
    return qd_scratch_set_aside(call, QD_F32, scores, &attention->scores_offset, err);
}

qd_status qd_attention_plan_with_caches(qd_call *call, qd_attention *attention, size_t past_slot, qd_error *err)
{
    const qd_heads *fresh[] = {&attention->keys, &attention->values};
    const qd_tensor *past_keys = qd_call_input(call, past_slot);
    QD_TRY(qd_operand_has_rank(call, past_slot, 4, err));
    attention->past = past_keys ? (size_t)past_keys->shape.dims[2] : 0;
    attention->keeps_present = qd_call_output(call, 1) && qd_call_output(call, 2);
    for (size_t i = 0; i < QD_COUNT(fresh); i++) {
        qd_shape shape = qd_heads_shape(fresh[i]);
        shape.dims[2] = (int64_t)attention->past;
        QD_TRY(qd_operand_has_shape(call, past_slot + i, shape, err));
        shape.dims[2] += (int64_t)fresh[i]->length;
        qd_call_set_output(call, 1 + i, QD_F32, &shape);
    }
    return qd_attention_plan(call, attention, err);
}
