/* Unique. Its items are the slices along an axis, or else the elements. As in NumPy, all NaNs count as one.
 * `infer` can keep nothing whose size depends on the data, so it sorts the items to count them, and `run` sorts again.
 */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/ordering.h"

enum {
    VALUES,
    FIRSTS,
    INVERSE,
    COUNTS
};

typedef struct unique {
    qd_around around;
    qd_ordering ordering;
    size_t distinct;
} unique;

/* What is known of an item. */
typedef struct entry {
    size_t leader; /* The first item that equals it. */
    size_t place;  /* For a leader: among the outputs. */
} entry;

static int compare_contents(const qd_call *call, size_t a, size_t b)
{
    const unique *plan = call->params;
    const void *elements = call->inputs[0]->data;
    size_t inner = plan->around.inner;
    for (size_t outer = 0; outer < plan->around.outer && inner > 0; outer++) {
        size_t first = outer * plan->around.length;
        for (size_t i = 0; i < inner; i++) {
            uint64_t key_a = qd_order_key(&plan->ordering, elements, (first + a) * inner + i);
            uint64_t key_b = qd_order_key(&plan->ordering, elements, (first + b) * inner + i);
            if (key_a != key_b)
                return key_a < key_b ? -1 : 1;
        }
    }
    return 0;
}

static int compare_items(const void *left, const void *right, void *call)
{
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    int order = compare_contents(call, a, b);
    return order ? order : (a > b) - (a < b);
}

/* Lists the items by their contents, and equal ones by their index. */
static void sort_items(const qd_call *call, size_t *order)
{
    size_t count = ((const unique *)call->params)->around.length;
    qd_call context = *call;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_items, &context);
}

static bool starts_group(const qd_call *call, const size_t *order, size_t i)
{
    return i == 0 || compare_contents(call, order[i - 1], order[i]) != 0;
}

static int64_t *optional_list(const qd_call *call, size_t slot)
{
    return qd_call_output(call, slot) ? call->outputs[slot]->data : NULL;
}

static void write_leader(const qd_call *call, size_t item, size_t place)
{
    const unique *plan = call->params;
    size_t bytes = plan->around.inner * plan->ordering.element_bytes;
    for (size_t outer = 0; outer < plan->around.outer && bytes > 0; outer++)
        memcpy((char *)call->outputs[VALUES]->data + (outer * plan->distinct + place) * bytes,
               (const char *)call->inputs[0]->data + (outer * plan->around.length + item) * bytes, bytes);
    if (optional_list(call, FIRSTS))
        optional_list(call, FIRSTS)[place] = (int64_t)item;
    if (optional_list(call, COUNTS))
        optional_list(call, COUNTS)[place] = 0;
}

static qd_status run_unique(const qd_call *call, qd_error *err)
{
    (void)err;
    size_t count = ((const unique *)call->params)->around.length;
    entry *entries = call->scratch;
    size_t *order = (size_t *)(entries + count);
    sort_items(call, order);
    for (size_t i = 0; i < count; i++)
        entries[order[i]].leader = starts_group(call, order, i) ? order[i] : entries[order[i - 1]].leader;

    /* In either order, a leader comes before the items that equal it. */
    bool is_sorted = qd_attr_int(call->node, "sorted", 1);
    int64_t *inverse = optional_list(call, INVERSE);
    int64_t *counts = optional_list(call, COUNTS);
    size_t placed = 0;
    for (size_t i = 0; i < count; i++) {
        size_t item = is_sorted ? order[i] : i;
        if (entries[item].leader == item) {
            entries[item].place = placed;
            write_leader(call, item, placed++);
        }
        size_t place = entries[entries[item].leader].place;
        if (inverse)
            inverse[item] = (int64_t)place;
        if (counts)
            counts[place]++;
    }
    return QD_OK;
}

static qd_status count_distinct(const qd_call *call, unique *plan, qd_error *err)
{
    size_t *order = qd_alloc(plan->around.length, sizeof *order);
    if (!order)
        return qd_fail_memory(err);
    sort_items(call, order);
    for (size_t i = 0; i < plan->around.length; i++)
        plan->distinct += starts_group(call, order, i);
    qd_free(order);
    return QD_OK;
}

static qd_status infer_unique(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    qd_shape shape = qd_attr_find(call->node, "axis") ? input->shape : QD_SHAPE((int64_t)qd_tensor_count(input));
    int axis = 0;
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", 0), shape.rank, &axis, err));
    unique *plan = call->params;
    plan->around = qd_around_axis(&shape, axis);
    plan->ordering = qd_ordering_of(input->dtype);
    QD_TRY(count_distinct(call, plan, err));
    call->scratch_bytes = plan->around.length * (sizeof(entry) + sizeof(size_t));

    qd_call_set_output(call, INVERSE, QD_I64, &QD_SHAPE(shape.dims[axis]));
    shape.dims[axis] = (int64_t)plan->distinct;
    qd_call_set_output(call, VALUES, input->dtype, &shape);
    qd_call_set_output(call, FIRSTS, QD_I64, &QD_SHAPE(shape.dims[axis]));
    qd_call_set_output(call, COUNTS, QD_I64, &QD_SHAPE(shape.dims[axis]));
    return QD_OK;
}

static qd_status check_unique(const qd_node *node, qd_error *err)
{
    return qd_check_flag(node, "sorted", err);
}

static const qd_op ops[] = {
    {
        .name = "Unique",
        .inputs = {1, 1},
        .outputs = {1, 4},
        .attributes = "axis:int sorted:int",
        .shape_inputs = QD_SLOT(0),
        .params_bytes = sizeof(unique),
        .check = check_unique,
        .infer = infer_unique,
        .run = run_unique,
    },
};

const qd_op_family qd_ops_unique = {ops, QD_COUNT(ops)};
