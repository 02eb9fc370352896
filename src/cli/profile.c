#include "cli/profile.h"

#include <stdlib.h>

#include "cli/output.h"
#include "device/ops/op.h"

typedef struct tally {
    const qd_node *node; /* Of an operator's tally, the first. */
    qd_shape shape;      /* Of the node's first output. */
    size_t nodes;
    double total_ms;
    const qd_device *device; /* Of a node's tally. */
} tally;

typedef QD_LIST(tally) tally_list;

typedef struct profiler {
    tally_list nodes;
    size_t step; /* Within the current run. Every run of one feed takes the same steps. */
    bool out_of_memory;
    size_t runs;
    double total_ms;
} profiler;

static void observe(void *context, const qd_step_event *event)
{
    profiler *p = context;
    if (p->step == p->nodes.count) {
        const qd_tensor *output = event->node->output_count > 0 ? event->outputs[0] : NULL;
        tally first = {event->node, output ? output->shape : QD_SCALAR_SHAPE, .nodes = 1};
        first.device = event->on_device ? qd_queue_device(event->on_device->queue) : NULL;
        p->out_of_memory |= !qd_list_push(&p->nodes, first);
    }
    if (p->out_of_memory)
        return;
    p->nodes.items[p->step++].total_ms += event->elapsed_ms;
    p->total_ms += event->elapsed_ms;
}

static qd_status measure(profiler *p, const qd_inference *inference, qd_error *err)
{
    qd_status status = QD_OK;
    qd_session_time_steps(inference->session, observe, p);
    for (size_t run = 0; run < p->runs && status == QD_OK; run++) {
        const qd_tensor *outputs;
        p->step = 0;
        status = qd_session_run(inference->session, inference->inputs, &outputs, err);
    }
    qd_session_observe(inference->session, NULL, NULL);
    return p->out_of_memory ? qd_fail_memory(err) : status;
}

static double share_of(const profiler *p, const tally *part)
{
    return p->total_ms > 0 ? part->total_ms / p->total_ms : 0;
}

static json_t *describe_nodes(const profiler *p)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < p->nodes.count; i++) {
        const tally *row = &p->nodes.items[i];
        json_t *shape = json_array();
        for (int axis = 0; axis < row->shape.rank; axis++)
            shape = qd_json_appended(shape, json_integer(row->shape.dims[axis]));
        rows = qd_json_appended(
            rows, json_pack("{s:o, s:o, s:o, s:s, s:f, s:f}", "name", qd_json_text(qd_node_label(row->node)), "op",
                            qd_json_text(row->node->op), "shape", shape, "device", qd_device_kind(row->device), "ms",
                            row->total_ms / (double)p->runs, "share", share_of(p, row)));
    }
    return rows;
}

static bool add_to_operator(tally_list *operators, const tally *node)
{
    for (size_t i = 0; i < operators->count; i++) {
        tally *sum = &operators->items[i];
        if (qd_node_is(sum->node, node->node->op)) {
            sum->nodes++;
            sum->total_ms += node->total_ms;
            return true;
        }
    }
    return qd_list_push(operators, *node);
}

static int slowest_first(const void *a, const void *b)
{
    double first = ((const tally *)a)->total_ms;
    double second = ((const tally *)b)->total_ms;
    return (first < second) - (first > second);
}

static json_t *describe_operators(const profiler *p)
{
    tally_list operators = {0};
    bool complete = true;
    for (size_t i = 0; i < p->nodes.count; i++)
        complete &= add_to_operator(&operators, &p->nodes.items[i]);
    if (operators.count > 1)
        qsort(operators.items, operators.count, sizeof(tally), slowest_first);

    json_t *rows = complete ? json_array() : NULL;
    for (size_t i = 0; i < operators.count; i++) {
        const tally *row = &operators.items[i];
        rows = qd_json_appended(rows, json_pack("{s:o, s:I, s:f, s:f}", "op", qd_json_text(row->node->op), "nodes",
                                                (json_int_t)row->nodes, "ms", row->total_ms / (double)p->runs, "share",
                                                share_of(p, row)));
    }
    qd_free(operators.items);
    return rows;
}

qd_status qd_profile(const qd_inference *inference, size_t runs, json_t *result, qd_error *err)
{
    profiler p = {.runs = runs};
    qd_status status = measure(&p, inference, err);
    if (status == QD_OK && (json_object_set_new(result, "operators", describe_operators(&p)) != 0 ||
                            json_object_set_new(result, "profile", describe_nodes(&p)) != 0))
        status = qd_fail_memory(err);
    qd_free(p.nodes.items);
    return status;
}
