#include "api/inference/errand.h"

#include <assert.h>
#include <string.h>

static size_t total_bytes(const qd_tensor *tensors, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += qd_tensor_bytes(&tensors[i]);
    return bytes;
}

size_t qd_errand_input_bytes(const qd_errand *errand, const qd_graph *graph)
{
    return total_bytes(errand->inputs, graph->inputs.count);
}

size_t qd_errand_samples(const qd_errand *errand, const qd_graph *graph)
{
    int64_t samples = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qd_shape *shape = &errand->inputs[i].shape;
        if (shape->rank == 0 || qd_shape_count(shape) == 0 || (i > 0 && shape->dims[0] != samples))
            return 0;
        samples = shape->dims[0];
    }
    return (size_t)samples;
}

bool qd_errands_match(const qd_errand *a, const qd_errand *b, const qd_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        qd_shape shape = a->inputs[i].shape;
        shape.dims[0] = b->inputs[i].shape.dims[0];
        if (!qd_shape_equal(&shape, &b->inputs[i].shape))
            return false;
    }
    return true;
}

static qd_status deliver(qd_errand *errand, const qd_desk *desk, const qd_tensor *outputs, size_t merged)
{
    qd_error *err = errand->err;
    errand->output_bytes = total_bytes(outputs, qd_program_graph(desk->terms->program)->outputs.count);
    qd_allowance allowance = {0};
    QD_TRY(qd_desk_open_answer_account(desk, &allowance.account, err));
    qd_allowance_begin(&allowance);
    qd_status status = qd_allowance_end(&allowance, errand->answer(errand->context, outputs, merged, err), err);
    qd_account_release(allowance.account);
    return status;
}

/* The errands from `first` up to `end`, which one run serves. */
typedef struct party {
    const qd_errand *first;
    const qd_errand *end;
} party;

static bool have_all_left(void *context)
{
    const party *served = context;
    for (const qd_errand *errand = served->first; errand != served->end; errand = errand->companion)
        if (!errand->is_abandoned(errand->context))
            return false;
    return true;
}

static qd_status run_for(party served, const qd_desk *desk, const qd_tensor *inputs, const qd_tensor **outputs)
{
    qd_error *err = served.first->err;
    qd_allowance allowance = qd_desk_allowance(desk);
    allowance.is_abandoned = have_all_left;
    allowance.context = &served;
    qd_allowance_begin(&allowance);
    return qd_allowance_end(&allowance, qd_session_run(desk->session, inputs, outputs, err), err);
}

static qd_status join_input(const qd_errand *first, size_t index, size_t samples, qd_tensor *joined, qd_error *err)
{
    qd_shape shape = first->inputs[index].shape;
    shape.dims[0] = (int64_t)samples;
    QD_TRY(qd_tensor_init(joined, first->inputs[index].dtype, &shape, err));
    char *next = joined->data;
    for (const qd_errand *errand = first; errand; errand = errand->companion)
        next = mempcpy(next, errand->inputs[index].data, qd_tensor_bytes(&errand->inputs[index]));
    return QD_OK;
}

/* The part of an output that belongs to `count` of its samples, from `start` on. */
static qd_tensor part_of(const qd_tensor *output, size_t samples, size_t start, size_t count)
{
    assert(samples > 0);
    size_t skipped_bytes = qd_tensor_bytes(output) / samples * start;
    qd_tensor part = {output->dtype, output->shape, output->data, NULL};
    part.shape.dims[0] = output->shape.dims[0] / (int64_t)samples * (int64_t)count;
    if (skipped_bytes > 0)
        part.data = (char *)output->data + skipped_bytes;
    return part;
}

/* `joined` has room for the inputs, and `parts` for the outputs. */
static qd_status run_joined(qd_errand *first, const qd_desk *desk, qd_tensor *joined, qd_tensor *parts)
{
    const qd_graph *graph = qd_program_graph(desk->terms->program);
    size_t samples = 0;
    size_t merged = 0;
    for (const qd_errand *errand = first; errand; errand = errand->companion, merged++)
        samples += qd_errand_samples(errand, graph);
    for (size_t i = 0; i < graph->inputs.count; i++)
        QD_TRY(join_input(first, i, samples, &joined[i], first->err));
    const qd_tensor *outputs;
    QD_TRY(run_for((party){first, NULL}, desk, joined, &outputs));

    size_t start = 0;
    for (qd_errand *errand = first; errand; errand = errand->companion) {
        size_t count = qd_errand_samples(errand, graph);
        for (size_t i = 0; i < graph->outputs.count; i++)
            parts[i] = part_of(&outputs[i], samples, start, count);
        errand->status = deliver(errand, desk, parts, merged);
        start += count;
    }
    return QD_OK;
}

static bool try_together(qd_errand *first, const qd_desk *desk)
{
    const qd_graph *graph = qd_program_graph(desk->terms->program);
    qd_tensor *tensors = QD_NEW_ARRAY(qd_tensor, graph->inputs.count + graph->outputs.count);
    bool is_done = tensors && run_joined(first, desk, tensors, tensors + graph->inputs.count) == QD_OK;
    for (size_t i = 0; tensors && i < graph->inputs.count; i++)
        qd_tensor_deinit(&tensors[i]);
    qd_free(tensors);
    return is_done;
}

void qd_errands_run(qd_errand *first, const qd_desk *desk)
{
    if (first->companion && try_together(first, desk))
        return;
    for (qd_errand *errand = first; errand; errand = errand->companion) {
        const qd_tensor *outputs;
        errand->status = run_for((party){errand, errand->companion}, desk, errand->inputs, &outputs);
        if (errand->status == QD_OK)
            errand->status = deliver(errand, desk, outputs, 1);
    }
}
