/* Einsum. The factors are multiplied from left to right, each pair as one batch of matrix products, and a label is
 * summed over as soon as nothing later needs it. Integers wrap; float16 and bfloat16 are computed in float32.
 * `infer` goes through the same steps as `run`, with no memory, to learn how much they take. */
#include <string.h>

#include "base/numbers.h"
#include "ops/math/equation.h"
#include "ops/math/products.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/strided.h"

typedef uint64_t label_set;

#define LABEL(number) ((label_set)1 << (number))

/* A tensor whose axes are labels. A diagonal has the sum of its axes' strides. */
typedef struct view {
    const void *data;
    label_set labels; /* None is of size 1. */
    ptrdiff_t strides[QD_MOST_LABELS];
} view;

/* Three sets of labels, the outermost first, as the axes of a dense batch of matrices. */
typedef struct layout {
    label_set groups[3];
} layout;

typedef struct evaluation {
    const qd_call *call;
    const qd_equation *equation;
    qd_dtype dtype; /* In which it computes. */
    bool is_dry;
    size_t used_bytes; /* Of the scratch. */
    qd_error *err;
} evaluation;

static qd_status reserve(evaluation *e, size_t count, size_t item_bytes, void **memory)
{
    size_t start = qd_round_up(e->used_bytes, QD_ALIGNMENT);
    size_t bytes;
    if (!qd_checked_mul(count, item_bytes, &bytes) || !qd_checked_add(start, bytes, &e->used_bytes) ||
        e->used_bytes > PTRDIFF_MAX)
        return qd_fail_memory(e->err);
    *memory = e->is_dry ? NULL : (char *)e->call->scratch + start;
    return QD_OK;
}

/* Saturates. */
static size_t size_of(const evaluation *e, label_set labels)
{
    size_t size = 1;
    for (int label = 0; label < e->equation->label_count; label++)
        if ((labels & LABEL(label)) && !qd_checked_mul(size, e->equation->sizes[label], &size))
            return SIZE_MAX;
    return size;
}

static label_set all_of(layout order)
{
    return order.groups[0] | order.groups[1] | order.groups[2];
}

static view dense_view(const evaluation *e, layout order, const void *data)
{
    view dense = {.data = data, .labels = all_of(order)};
    ptrdiff_t stride = 1;
    for (int group = 2; group >= 0; group--) {
        for (int label = e->equation->label_count - 1; label >= 0; label--) {
            if (order.groups[group] & LABEL(label)) {
                dense.strides[label] = stride;
                stride *= e->equation->sizes[label];
            }
        }
    }
    return dense;
}

static bool lies_as(const evaluation *e, const view *tensor, layout order)
{
    view dense = dense_view(e, order, NULL);
    return memcmp(dense.strides, tensor->strides, sizeof dense.strides) == 0;
}

static void copy_as(const evaluation *e, const view *tensor, layout order, void *destination)
{
    qd_walk walk = {0};
    for (int group = 2; group >= 0; group--)
        for (int label = e->equation->label_count - 1; label >= 0; label--)
            if (order.groups[group] & LABEL(label))
                qd_copy_wrap(&walk, e->equation->sizes[label], tensor->strides[label]);
    qd_copy(e->call->threads, &walk, e->dtype, tensor->data, destination);
}

/* The elements of a tensor in that order, copied if need be. */
static qd_status arrange(evaluation *e, const view *tensor, layout order, const void **data)
{
    *data = tensor->data;
    if (lies_as(e, tensor, order))
        return QD_OK;
    void *copy = NULL;
    QD_TRY(reserve(e, size_of(e, tensor->labels), qd_dtype_bytes(e->dtype), &copy));
    if (!e->is_dry)
        copy_as(e, tensor, order, copy);
    *data = copy;
    return QD_OK;
}

/* Products of two tensors */

static qd_status multiply(evaluation *e, const qd_products *batch)
{
    size_t bytes;
    void *scratch = NULL;
    QD_TRY(qd_products_plan(batch, e->call->threads, &bytes, e->err));
    QD_TRY(reserve(e, bytes, 1, &scratch));
    if (!e->is_dry)
        qd_products_run(batch, e->call->threads, scratch);
    return QD_OK;
}

static qd_status as_matrices(evaluation *e, const view *tensor, layout order, qd_matrices *batch)
{
    layout transposed = {{order.groups[0], order.groups[2], order.groups[1]}};
    if (!lies_as(e, tensor, order) && lies_as(e, tensor, transposed)) {
        *batch = (qd_matrices){tensor->data, 1, size_of(e, order.groups[1]), .is_transposed = true};
        return QD_OK;
    }
    *batch = (qd_matrices){.row_stride = size_of(e, order.groups[2]), .column_stride = 1};
    return arrange(e, tensor, order, &batch->data);
}

/* Replaces `a` by its product with `b`. A label that is not `kept` is in both or in neither. */
static qd_status contract(evaluation *e, view *a, const view *b, label_set kept)
{
    label_set batch = a->labels & b->labels & kept;
    label_set depth = a->labels & b->labels & ~kept;
    label_set rows = a->labels & ~b->labels;
    label_set columns = b->labels & ~a->labels;
    layout result = {{batch, rows, columns}};
    if (__builtin_popcountll(all_of(result)) > QD_WALK_AXES)
        return qd_fail(e->err, QD_UNSUPPORTED, "a partial product would have more than %d axes", QD_WALK_AXES);

    qd_products p = {
        .dtype = e->dtype,
        .size = {.count = size_of(e, batch), .m = size_of(e, rows), .n = size_of(e, columns), .k = size_of(e, depth)},
    };
    QD_TRY(reserve(e, size_of(e, all_of(result)), qd_dtype_bytes(e->dtype), &p.c));
    QD_TRY(as_matrices(e, a, (layout){{batch, rows, depth}}, &p.a));
    QD_TRY(as_matrices(e, b, (layout){{batch, depth, columns}}, &p.b));
    *a = dense_view(e, result, p.c);
    return multiply(e, &p);
}

/* The whole equation */

/* A sum is a product with ones. */
static qd_status sum_all_but(evaluation *e, view *tensor, label_set kept)
{
    label_set summed = tensor->labels & ~kept;
    if (!summed)
        return QD_OK;
    qd_scalar one;
    qd_convert(QD_I64, &(int64_t){1}, e->dtype, &one, 1);
    return contract(e, tensor, &(view){.data = &one, .labels = summed}, kept);
}

static view factor_view(const evaluation *e, size_t slot)
{
    const qd_tensor *input = e->call->inputs[slot];
    view factor = {.data = input->data};
    for (int axis = 0; axis < input->shape.rank; axis++) {
        uint8_t label = e->equation->factors[slot][axis];
        if (input->shape.dims[axis] != 1) {
            factor.labels |= LABEL(label);
            factor.strides[label] += qd_stride(&input->shape, axis);
        }
    }
    return factor;
}

static qd_status load_factor(evaluation *e, size_t slot, view *factor)
{
    const qd_tensor *input = e->call->inputs[slot];
    *factor = factor_view(e, slot);
    if (input->dtype == e->dtype)
        return QD_OK;
    void *converted = NULL;
    QD_TRY(reserve(e, qd_tensor_count(input), qd_dtype_bytes(e->dtype), &converted));
    if (!e->is_dry)
        qd_convert(input->dtype, input->data, e->dtype, converted, qd_tensor_count(input));
    factor->data = converted;
    return QD_OK;
}

static label_set needed_after(const evaluation *e, size_t slot)
{
    label_set needed = LABEL(e->equation->result.rank) - 1;
    for (size_t later = slot + 1; later < e->call->node->input_count; later++)
        needed |= factor_view(e, later).labels;
    return needed;
}

static qd_status store_result(evaluation *e, const view *result)
{
    const qd_tensor *output = e->call->outputs[0];
    layout order = {{result->labels}};
    if (output->dtype == e->dtype) {
        if (!e->is_dry)
            copy_as(e, result, order, output->data);
        return QD_OK;
    }
    const void *data;
    QD_TRY(arrange(e, result, order, &data));
    if (!e->is_dry)
        qd_convert(e->dtype, data, output->dtype, output->data, qd_tensor_count(output));
    return QD_OK;
}

static qd_status evaluate(evaluation *e)
{
    view product;
    QD_TRY(load_factor(e, 0, &product));
    QD_TRY(sum_all_but(e, &product, needed_after(e, 0)));
    for (size_t slot = 1; slot < e->call->node->input_count; slot++) {
        label_set kept = needed_after(e, slot);
        view factor;
        QD_TRY(load_factor(e, slot, &factor));
        QD_TRY(sum_all_but(e, &factor, kept | product.labels));
        QD_TRY(contract(e, &product, &factor, kept));
    }
    return store_result(e, &product);
}

static evaluation start_evaluation(const qd_call *call, bool is_dry, qd_error *err)
{
    qd_dtype dtype = qd_lane_dtype(qd_lane_of(call->inputs[0]->dtype));
    return (evaluation){.call = call, .equation = call->params, .dtype = dtype, .is_dry = is_dry, .err = err};
}

static bool has_empty_factor(const qd_call *call)
{
    for (size_t slot = 0; slot < call->node->input_count; slot++)
        if (qd_tensor_count(call->inputs[slot]) == 0)
            return true;
    return false;
}

static qd_status infer_einsum(qd_call *call, qd_error *err)
{
    qd_dtype dtype = call->inputs[0]->dtype;
    qd_equation *equation = call->params;
    if (dtype == QD_BOOL)
        return qd_refuse_dtype(call, 0, err);
    for (size_t slot = 1; slot < call->node->input_count; slot++)
        QD_TRY(qd_expect_dtype(call, slot, dtype, err));
    QD_TRY(qd_equation_bind(call, equation, err));
    qd_call_set_output(call, 0, dtype, &equation->result);
    if (has_empty_factor(call))
        return QD_OK;
    evaluation trial = start_evaluation(call, true, err);
    QD_TRY(evaluate(&trial));
    call->scratch_bytes = trial.used_bytes;
    return QD_OK;
}

static qd_status run_einsum(const qd_call *call, qd_error *err)
{
    if (has_empty_factor(call)) {
        memset(call->outputs[0]->data, 0, qd_tensor_bytes(call->outputs[0]));
        return QD_OK;
    }
    evaluation real = start_evaluation(call, false, err);
    return evaluate(&real);
}

static const qd_op ops[] = {
    {
        .name = "Einsum",
        .inputs = {1, QD_VARIADIC},
        .outputs = {1, 1},
        .attributes = "equation:string!",
        .params_bytes = sizeof(qd_equation),
        .check = qd_equation_check,
        .infer = infer_einsum,
        .run = run_einsum,
    },
};

const qd_op_family qd_ops_einsum = {ops, QD_COUNT(ops)};
