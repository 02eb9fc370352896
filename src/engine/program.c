/* Compiling: the order of the passes, and preparing each node that they leave. */
#include "engine/program.h"

#include "engine/ahead_of_time.h"
#include "engine/passes/passes.h"
#include "ops/registry.h"

static qd_status fuse(qd_graph *graph, qd_error *err)
{
    QD_TRY(qd_fold_constants(graph, QD_FOLD_KEEPING_CODES, err));
    qd_simplify(graph);
    qd_fuse_float_patterns(graph);
    qd_lower_to_integers(graph);
    QD_TRY(qd_fold_constants(graph, QD_FOLD_ALL, err));
    qd_absorb_epilogues(graph);
    qd_propagate_channels_last(graph);
    qd_offer_residuals(graph);
    return qd_graph_sort(graph, err);
}

static qd_status run_passes(qd_graph *graph, const qd_compile_options *options, qd_error *err)
{
    QD_TRY(qd_annotate(graph, err));
    if (options->no_fusion)
        qd_wrap_channels_last(graph);
    else
        QD_TRY(fuse(graph, err));
    /* Among other things, this lays out the weights of convolutions. */
    return qd_fold_constants(graph, QD_FOLD_ALL, err);
}

static size_t count_uses(const qd_value *value)
{
    size_t count = value->is_output;
    QD_EACH_USE(use, value)
        count++;
    return count;
}

/* Once every reader of a weight has packed it, only its type and shape are kept. */
static void absorb(qd_value *weight, size_t *absorbed_uses)
{
    if (++absorbed_uses[weight->id] < count_uses(weight))
        return;
    qd_tensor *tensor = &weight->constant;
    qd_buffer_evict(tensor->buffer, tensor->data, qd_tensor_bytes(tensor));
    qd_buffer_release(tensor->buffer);
    tensor->buffer = NULL;
    tensor->data = NULL;
}

static qd_status prepare_step(qd_step *step, size_t *absorbed_uses, qd_error *err)
{
    unsigned absorbed = 0;
    QD_TRY_IN(step->op->prepare(step->node, &step->state, &absorbed, err), err, "node '%s'", qd_node_label(step->node));
    for (size_t slot = 0; absorbed; slot++, absorbed >>= 1)
        if (absorbed & 1)
            absorb(step->node->inputs[slot], absorbed_uses);
    return QD_OK;
}

static qd_status prepare_steps(qd_program *program, qd_error *err)
{
    size_t *absorbed_uses = QD_NEW_ARRAY(size_t, program->graph->values.count);
    qd_status status = absorbed_uses ? QD_OK : qd_fail_memory(err);
    for (size_t i = 0; status == QD_OK && i < program->steps.count; i++)
        if (program->steps.items[i].op->prepare)
            status = prepare_step(&program->steps.items[i], absorbed_uses, err);
    qd_free(absorbed_uses);
    return status;
}

static qd_status list_steps(qd_program *program, qd_error *err)
{
    QD_TRY(qd_graph_status(program->graph, err));
    QD_EACH_NODE(node, program->graph)
        if (!qd_list_push(&program->steps, (qd_step){node, qd_op_find(node->op), NULL}))
            return qd_fail_memory(err);
    return QD_OK;
}

/* Takes over the graph, even on failure. */
static qd_status wrap(qd_graph *graph, qd_program **program, qd_error *err)
{
    qd_program *created = QD_NEW(qd_program);
    if (!created) {
        qd_graph_destroy(graph);
        return qd_fail_memory(err);
    }
    created->graph = graph;
    qd_status status = list_steps(created, err);
    if (status != QD_OK) {
        qd_program_destroy(created);
        return status;
    }
    *program = created;
    return QD_OK;
}

qd_status qd_program_sketch(const qd_graph *graph, qd_program **program, qd_error *err)
{
    qd_graph *copy;
    QD_TRY(qd_checked_copy(graph, true, &copy, err));
    qd_wrap_channels_last(copy);
    return wrap(copy, program, err);
}

qd_status qd_program_create(const qd_graph *graph, const qd_compile_options *options, qd_program **program,
                            qd_error *err)
{
    static const qd_compile_options defaults = {0};
    options = options ? options : &defaults;
    qd_graph *copy;
    QD_TRY(qd_checked_copy(graph, options->has_taps, &copy, err));
    qd_status status = run_passes(copy, options, err);
    if (status != QD_OK) {
        qd_graph_destroy(copy);
        return status;
    }

    qd_program *created;
    QD_TRY(wrap(copy, &created, err));
    status = prepare_steps(created, err);
    if (status != QD_OK) {
        qd_program_destroy(created);
        return status;
    }
    *program = created;
    return QD_OK;
}

void qd_program_destroy(qd_program *program)
{
    if (!program)
        return;
    for (size_t i = 0; i < program->steps.count; i++) {
        const qd_step *step = &program->steps.items[i];
        if (step->state)
            step->op->release(step->state);
    }
    qd_free(program->steps.items);
    qd_graph_destroy(program->graph);
    qd_free(program);
}

const qd_graph *qd_program_graph(const qd_program *program)
{
    return program->graph;
}
