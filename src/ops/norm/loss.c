/* NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which takes the log-softmax of its scores first. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/norm/strand.h"
#include "ops/sequence/operands.h"
#include "ops/shared/common.h"

enum {
    SCORES,
    LABELS,
    WEIGHTS
};

static const bool applies_softmax = true; /* The variant of SoftmaxCrossEntropyLoss. */

static bool reduction_is(const qd_node *node, const char *name)
{
    return strcmp(qd_attr_string(node, "reduction", "mean"), name) == 0;
}

static qd_status check(const qd_node *node, qd_error *err)
{
    if (!reduction_is(node, "none") && !reduction_is(node, "sum") && !reduction_is(node, "mean"))
        return qd_fail(err, QD_INVALID_MODEL, "'reduction' is '%s', not none, sum or mean",
                       qd_attr_string(node, "reduction", ""));
    return QD_OK;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    const qd_tensor *scores = call->inputs[SCORES];
    QD_TRY(qd_expect_strands(call, QD_SLOT(SCORES) | QD_SLOT(WEIGHTS), err));
    QD_TRY(qd_expect_indices(call, LABELS, err));
    if (scores->shape.rank < 2)
        return qd_fail(err, QD_INVALID_DATA, "scores of shape %s have no classes",
                       qd_shape_format(&scores->shape).text);
    qd_shape places = QD_SHAPE(scores->shape.dims[0]);
    QD_TRY(qd_append_dims(&places, &scores->shape, 2, scores->shape.rank, err));
    QD_TRY(qd_operand_has_shape(call, LABELS, places, err));
    QD_TRY(qd_operand_has_shape(call, WEIGHTS, QD_SHAPE(scores->shape.dims[1]), err));
    qd_call_set_output(call, 0, scores->dtype, reduction_is(call->node, "none") ? &places : &QD_SCALAR_SHAPE);
    qd_call_set_output(call, 1, scores->dtype, &scores->shape);
    call->scratch_bytes = qd_tensor_count(scores) > 0 ? (size_t)scores->shape.dims[1] * sizeof(double) : 0;
    return QD_OK;
}

static void log_softmax(double *values, size_t count)
{
    size_t top = 0;
    for (size_t i = 0; i < count; i++)
        top = values[i] > values[top] ? i : top;
    /* The top class's own term of 1 is left to log1p, or it would round a small loss away. */
    double largest = count > 0 ? values[top] : 0;
    double others = 0;
    for (size_t i = 0; i < count; i++)
        others += i == top ? 0 : exp(values[i] - largest);
    double log_sum = log1p(others);
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] - largest - log_sum;
}

/* Of each class at one place. They are left in scratch, and in the second output if there is one. */
static const double *find_log_probabilities(const qd_call *call, size_t place)
{
    const qd_tensor *scores = call->inputs[SCORES];
    size_t classes = (size_t)scores->shape.dims[1];
    size_t inner = qd_shape_product(&scores->shape, 2, scores->shape.rank);
    qd_strand strand = {scores, (ptrdiff_t)(place / inner * classes * inner + place % inner), (ptrdiff_t)inner,
                        classes};
    qd_strand_load(strand, call->scratch);
    if (call->op->variant == &applies_softmax)
        log_softmax(call->scratch, classes);
    strand.tensor = qd_call_output(call, 1);
    if (strand.tensor)
        qd_strand_store(strand, call->scratch);
    return call->scratch;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const qd_tensor *weights = qd_call_input(call, WEIGHTS);
    const qd_tensor *losses = reduction_is(call->node, "none") ? call->outputs[0] : NULL;
    const qd_attr *ignored = qd_attr_find(call->node, "ignore_index");
    int64_t classes = call->inputs[SCORES]->shape.dims[1];
    size_t places = qd_tensor_count(call->inputs[LABELS]);
    double total_loss = 0;
    double total_weight = 0;
    for (size_t place = 0; place < places; place++) {
        const double *log_probabilities = find_log_probabilities(call, place);
        int64_t label = qd_tensor_int(call->inputs[LABELS], place);
        if (ignored && label == ignored->ints[0]) {
            qd_store_number(losses, place, 0);
            continue;
        }
        if (label < 0 || label >= classes)
            return qd_fail(err, QD_INVALID_DATA, "label %" PRId64 " is not one of %" PRId64 " classes", label, classes);
        double weight = weights ? qd_load_number(weights, (size_t)label) : 1;
        double loss = -log_probabilities[label] * weight;
        qd_store_number(losses, place, loss);
        total_loss += loss;
        total_weight += weight;
    }
    if (!losses)
        qd_store_number(call->outputs[0], 0, reduction_is(call->node, "sum") ? total_loss : total_loss / total_weight);
    return QD_OK;
}

#define LOSS_FIELDS \
    .inputs = {2, 3}, .attributes = "ignore_index:int reduction:string", .check = check, .infer = infer, .run = run

static const qd_op ops[] = {
    {.name = "NegativeLogLikelihoodLoss", .outputs = {1, 1}, LOSS_FIELDS},
    {.name = "SoftmaxCrossEntropyLoss", .outputs = {1, 2}, .variant = &applies_softmax, LOSS_FIELDS},
};

const qd_op_family qd_ops_loss = {ops, QD_COUNT(ops)};
