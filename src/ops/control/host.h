/* What the engine lends to an operator with QD_OP_RUNS_BODIES. `body` is an attribute of the call's node. */
#ifndef QD_OPS_CONTROL_HOST_H
#define QD_OPS_CONTROL_HOST_H

#include "graph/body.h"
#include "ops/op.h"

struct qd_body_host {
    /* In `run`, runs the body. In `infer`, only works out its outputs: there an untyped tensor is one of which nothing
     * is known, and one without data is one whose elements are not.
     * The outputs hold until the next evaluation of that body, and may share memory with the inputs. */
    qd_status (*evaluate)(qd_body_host *host, const qd_graph *body, const qd_tensor *inputs, const qd_tensor **outputs,
                          qd_error *err);

    /* Only in `infer`: what the last evaluation found inside the body does not hold for every iteration. */
    void (*distrust)(qd_body_host *host, const qd_graph *body);
};

/* A tensor that looks at the same elements, and owns nothing. */
static inline qd_tensor qd_borrow(const qd_tensor *tensor)
{
    return (qd_tensor){tensor->dtype, tensor->shape, tensor->data, NULL};
}

/* Whether both are known, and alike in what an annotation records. */
static inline bool qd_is_same_kind(const qd_tensor *a, const qd_tensor *b)
{
    return a->dtype != QD_UNTYPED && a->dtype == b->dtype && a->shape.rank == b->shape.rank;
}

/* Room for the inputs of a body, with the captures filled in; NULL if memory runs out. The caller frees it. */
static inline qd_tensor *qd_body_inputs(const qd_call *call, const qd_graph *body)
{
    qd_tensor *inputs = QD_NEW_ARRAY(qd_tensor, body->inputs.count);
    for (size_t back = 1; inputs && back <= call->node->capture_count; back++)
        inputs[body->inputs.count - back] = qd_borrow(call->inputs[call->node->input_count - back]);
    return inputs;
}

/* For `check`: fails unless the body has that many inputs, besides its captures, and outputs. */
static inline qd_status qd_check_body(const qd_node *node, const char *name, size_t inputs, size_t outputs,
                                      qd_error *err)
{
    const qd_graph *body = qd_node_body(node, name);
    size_t own_inputs = body->inputs.count - node->capture_count;
    if (own_inputs == inputs && body->outputs.count == outputs)
        return QD_OK;
    return qd_fail(err, QD_INVALID_MODEL, "its %s has %zu inputs and %zu outputs, and must have %zu and %zu", name,
                   own_inputs, body->outputs.count, inputs, outputs);
}

#endif
