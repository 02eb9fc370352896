/* ArgMax and ArgMin. */
#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"
#include "ops/shared/ordering.h"

typedef struct search {
    size_t length; /* Of the axis. */
    size_t stride;
    bool takes_last;
    qd_ordering ordering;
    uint64_t reversal; /* All ones for ArgMin. */
} search;

/* The greatest key wins. NaN beats every number either way, as in NumPy. */
static inline uint64_t key_at(const search *plan, const void *elements, size_t index)
{
    uint64_t key = qd_order_key(&plan->ordering, elements, index);
    return plan->ordering.infinity && key == QD_NAN_KEY ? key : key ^ plan->reversal;
}

static size_t find(const search *plan, const void *elements)
{
    size_t best = 0;
    uint64_t best_key = 0;
    for (size_t i = 0; i < plan->length; i++) {
        uint64_t key = key_at(plan, elements, i * plan->stride);
        if (key > best_key || (plan->takes_last && key == best_key)) {
            best = i;
            best_key = key;
        }
    }
    return best;
}

static void search_range(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const search *plan = call->params;
    int64_t *found = call->outputs[0]->data;
    for (size_t i = begin; i < end; i++) {
        size_t first = i / plan->stride * plan->length * plan->stride + i % plan->stride;
        found[i] = (int64_t)find(plan, qd_element(call->inputs[0], (ptrdiff_t)first));
    }
}

static qd_status run_search(const qd_call *call, qd_error *err)
{
    (void)err;
    const search *plan = call->params;
    qd_call context = *call;
    qd_parallel_ranges(call->threads, qd_tensor_count(call->outputs[0]), qd_grain(plan->length), search_range,
                       &context);
    return QD_OK;
}

static qd_status check_search(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "keepdims", err));
    return qd_check_flag(node, "select_last_index", err);
}

static void plan_search(const qd_call *call, int axis)
{
    const qd_tensor *input = call->inputs[0];
    *(search *)call->params = (search){
        .length = (size_t)input->shape.dims[axis],
        .stride = (size_t)qd_stride(&input->shape, axis),
        .takes_last = qd_attr_int(call->node, "select_last_index", 0),
        .ordering = qd_ordering_of(input->dtype),
        .reversal = *(const uint64_t *)call->op->variant,
    };
}

static qd_status infer_search(qd_call *call, qd_error *err)
{
    const qd_shape *input = &call->inputs[0]->shape;
    if (call->inputs[0]->dtype == QD_BOOL)
        return qd_refuse_dtype(call, 0, err);
    int axis = 0;
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", 0), input->rank, &axis, err));
    if (input->dims[axis] == 0)
        return qd_fail(err, QD_INVALID_DATA, "axis %d of %s has no element to choose", axis,
                       qd_shape_format(input).text);
    plan_search(call, axis);

    qd_shape shape = *input;
    shape.dims[axis] = 1;
    shape.rank = qd_attr_int(call->node, "keepdims", 1) ? axis + 1 : axis;
    QD_TRY(qd_append_dims(&shape, input, axis + 1, input->rank, err));
    qd_call_set_output(call, 0, QD_I64, &shape);
    return QD_OK;
}

#define SEARCH(op_name, reversal)                                                                                \
    {                                                                                                            \
        .name = (op_name), .inputs = {1, 1}, .outputs = {1, 1},                                                  \
        .attributes = "axis:int keepdims:int select_last_index:int", .params_bytes = sizeof(search),             \
        .variant = &(const uint64_t){reversal}, .check = check_search, .infer = infer_search, .run = run_search, \
    }

static const qd_op ops[] = {SEARCH("ArgMax", 0), SEARCH("ArgMin", UINT64_MAX)};

const qd_op_family qd_ops_extremum = {ops, QD_COUNT(ops)};
