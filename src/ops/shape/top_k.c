/* TopK. The best k of a row so far are kept in a heap with the worst of them on top, so most elements cost one
 * comparison. The result is always sorted; ties go to the lower index, and NaN counts as the largest number. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/ordering.h"

typedef struct top_k {
    qd_around around;
    size_t k;
    qd_ordering ordering;
    uint64_t reversal; /* All ones if the smallest are wanted. */
    size_t rows_per_task;
} top_k;

typedef struct candidate {
    uint64_t key;
    size_t index;
} candidate;

static inline bool is_worse(candidate a, candidate b)
{
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* Puts `entry` into the heap through a hole at `place`. */
static void sift_down(candidate *heap, size_t count, size_t place, candidate entry)
{
    for (size_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = entry;
}

static inline candidate candidate_at(const top_k *plan, const void *row, size_t index)
{
    return (candidate){qd_order_key(&plan->ordering, row, index * plan->around.inner) ^ plan->reversal, index};
}

/* Leaves the best first. */
static void select_best(const top_k *plan, const void *row, candidate *heap)
{
    for (size_t i = plan->k; i-- > 0;)
        sift_down(heap, plan->k, i, candidate_at(plan, row, i));
    for (size_t i = plan->k; i < plan->around.length; i++) {
        candidate next = candidate_at(plan, row, i);
        if (next.key > heap[0].key)
            sift_down(heap, plan->k, 0, next);
    }
    for (size_t count = plan->k; count-- > 1;) {
        candidate last = heap[count];
        heap[count] = heap[0];
        sift_down(heap, count, 0, last);
    }
}

static void rank_row(const qd_call *call, size_t number, candidate *best)
{
    const top_k *plan = call->params;
    size_t inner = plan->around.inner;
    size_t bytes = plan->ordering.element_bytes;
    const char *row =
        (const char *)call->inputs[0]->data + (number / inner * plan->around.length * inner + number % inner) * bytes;
    select_best(plan, row, best);

    size_t place = number / inner * plan->k * inner + number % inner;
    for (size_t i = 0; i < plan->k; i++, place += inner) {
        memcpy((char *)call->outputs[0]->data + place * bytes, row + best[i].index * inner * bytes, bytes);
        if (qd_call_output(call, 1))
            ((int64_t *)call->outputs[1]->data)[place] = (int64_t)best[i].index;
    }
}

static void rank_rows(void *context, size_t task, size_t thread)
{
    const qd_call *call = context;
    const top_k *plan = call->params;
    size_t end = QD_MIN((task + 1) * plan->rows_per_task, plan->around.outer * plan->around.inner);
    for (size_t row = task * plan->rows_per_task; row < end; row++)
        rank_row(call, row, (candidate *)call->scratch + thread * plan->k);
}

static qd_status run_top_k(const qd_call *call, qd_error *err)
{
    (void)err;
    const top_k *plan = call->params;
    qd_call context = *call;
    size_t tasks = qd_ceil_div(plan->around.outer * plan->around.inner, plan->rows_per_task);
    qd_parallel_for(call->threads, tasks, rank_rows, &context);
    return QD_OK;
}

static qd_status check_top_k(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "largest", err));
    return qd_check_flag(node, "sorted", err);
}

static qd_status infer_top_k(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    qd_shape shape = input->shape;
    int axis = 0;
    int64_t k = 0;
    if (input->dtype == QD_BOOL)
        return qd_refuse_dtype(call, 0, err);
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape.rank, &axis, err));
    QD_TRY(qd_read_integer(call, 1, &k, err));
    if (k < 0 || k > shape.dims[axis])
        return qd_fail(err, QD_INVALID_DATA, "cannot take %" PRId64 " of %" PRId64 " elements", k, shape.dims[axis]);

    *(top_k *)call->params = (top_k){
        .around = qd_around_axis(&shape, axis),
        .k = (size_t)k,
        .ordering = qd_ordering_of(input->dtype),
        .reversal = qd_attr_int(call->node, "largest", 1) ? 0 : UINT64_MAX,
        .rows_per_task = qd_grain((size_t)shape.dims[axis]),
    };
    if (!qd_checked_mul(qd_threads_count(call->threads) * sizeof(candidate), k, &call->scratch_bytes))
        return qd_fail_memory(err);
    shape.dims[axis] = k;
    qd_call_set_output(call, 0, input->dtype, &shape);
    qd_call_set_output(call, 1, QD_I64, &shape);
    return QD_OK;
}

/* Not QD_OP_KEEPS_SCALE: rounding the input makes ties, and so changes the indices. */
static const qd_op ops[] = {
    {
        .name = "TopK",
        .inputs = {2, 2},
        .outputs = {1, 2},
        .attributes = "axis:int largest:int sorted:int",
        .shape_inputs = QD_SLOT(1),
        .params_bytes = sizeof(top_k),
        .check = check_top_k,
        .infer = infer_top_k,
        .run = run_top_k,
    },
};

const qd_op_family qd_ops_top_k = {ops, QD_COUNT(ops)};
