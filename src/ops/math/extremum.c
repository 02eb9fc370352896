/* ArgMax and ArgMin. Elements are ranked by an unsigned key made from their bits, so one loop serves every type. */
#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

typedef struct search {
    size_t length; /* Of the axis. */
    size_t stride;
    bool takes_last;
    size_t element_bytes;
    uint64_t sign_bit; /* 0 for an unsigned type. */
    uint64_t infinity; /* Its bits; 0 for an integer type. */
    uint64_t reversal; /* All ones for ArgMin. */
} search;

static inline uint64_t bits_at(const void *elements, size_t element_bytes, size_t index)
{
    switch (element_bytes) {
    case 1:
        return ((const uint8_t *)elements)[index];
    case 2:
        return ((const uint16_t *)elements)[index];
    case 4:
        return ((const uint32_t *)elements)[index];
    default:
        return ((const uint64_t *)elements)[index];
    }
}

/* The greatest key wins. The two zeros of a float tie, and NaN beats every number, as in NumPy. */
static inline uint64_t key_of(const search *plan, uint64_t bits)
{
    if (!plan->infinity)
        return bits ^ plan->sign_bit ^ plan->reversal;
    uint64_t magnitude = bits & ~plan->sign_bit;
    if (magnitude > plan->infinity)
        return UINT64_MAX;
    return (bits & plan->sign_bit ? plan->sign_bit - magnitude : plan->sign_bit + magnitude) ^ plan->reversal;
}

static size_t find(const search *plan, const void *elements)
{
    size_t best = 0;
    uint64_t best_key = 0;
    for (size_t i = 0; i < plan->length; i++) {
        uint64_t key = key_of(plan, bits_at(elements, plan->element_bytes, i * plan->stride));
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
    size_t bytes = qd_dtype_bytes(input->dtype);
    qd_scalar highest = qd_highest(input->dtype);
    *(search *)call->params = (search){
        .length = (size_t)input->shape.dims[axis],
        .stride = (size_t)qd_stride(&input->shape, axis),
        .takes_last = qd_attr_int(call->node, "select_last_index", 0),
        .element_bytes = bytes,
        .sign_bit = (uint64_t)qd_dtype_is_signed(input->dtype) << (8 * bytes - 1),
        .infinity = qd_dtype_is_float(input->dtype) ? bits_at(&highest, bytes, 0) : 0,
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
