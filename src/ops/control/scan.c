/* Scan. */
#include <string.h>

#include "base/numbers.h"
#include "ops/control/iteration.h"
#include "ops/shared/common.h"

/* How a tensor is cut into the elements of iterations, or made from them. */
typedef struct cutting {
    int axis;
    bool is_reversed;
} cutting;

static size_t scan_input_count(const qd_node *node)
{
    return (size_t)qd_attr_int(node, "num_scan_inputs", 0);
}

static qd_state_layout states_of(const qd_node *node)
{
    return (qd_state_layout){.count = qd_node_operand_count(node) - scan_input_count(node)};
}

static qd_status check_lists(const qd_node *node, const char *axes, const char *directions, size_t wanted,
                             qd_error *err)
{
    size_t count;
    if (qd_attr_ints(node, axes, &count) && count != wanted)
        return qd_fail(err, QD_INVALID_MODEL, "attribute '%s' must have %zu items", axes, wanted);
    const int64_t *flags = qd_attr_ints(node, directions, &count);
    for (size_t i = 0; flags && i < wanted; i++)
        if (count != wanted || (flags[i] != 0 && flags[i] != 1))
            return qd_fail(err, QD_INVALID_MODEL, "attribute '%s' must have %zu items, each 0 or 1", directions,
                           wanted);
    return QD_OK;
}

static qd_status check(const qd_node *node, qd_error *err)
{
    size_t operands = qd_node_operand_count(node);
    size_t scanned = scan_input_count(node);
    if (scanned < 1 || scanned > operands || node->output_count < operands - scanned)
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'num_scan_inputs' does not fit its %zu inputs and %zu outputs",
                       operands, node->output_count);
    size_t piles = node->output_count - states_of(node).count;
    QD_TRY(check_lists(node, "scan_input_axes", "scan_input_directions", scanned, err));
    QD_TRY(check_lists(node, "scan_output_axes", "scan_output_directions", piles, err));
    return qd_check_body(node, "body", operands, node->output_count, err);
}

static int64_t list_item(const qd_node *node, const char *name, size_t index)
{
    size_t count;
    const int64_t *items = qd_attr_ints(node, name, &count);
    return items ? items[index] : 0;
}

static qd_status input_cutting(const qd_node *node, size_t index, int rank, cutting *cut, qd_error *err)
{
    cut->is_reversed = list_item(node, "scan_input_directions", index);
    return qd_resolve_axis(list_item(node, "scan_input_axes", index), rank, &cut->axis, err);
}

static qd_status output_cutting(const qd_node *node, size_t index, int rank, cutting *cut, qd_error *err)
{
    cut->is_reversed = list_item(node, "scan_output_directions", index);
    return qd_resolve_axis(list_item(node, "scan_output_axes", index), rank, &cut->axis, err);
}

/* Copies one iteration's element between its place in `whole` and dense memory, in either direction. */
static void move_element(const qd_tensor *whole, cutting cut, size_t iteration, uint8_t *element, bool into_whole)
{
    size_t length = (size_t)whole->shape.dims[cut.axis];
    size_t run_bytes = (size_t)qd_stride(&whole->shape, cut.axis) * qd_dtype_bytes(whole->dtype);
    size_t runs = run_bytes > 0 ? qd_shape_product(&whole->shape, 0, cut.axis) : 0;
    size_t position = cut.is_reversed ? length - 1 - iteration : iteration;
    for (size_t i = 0; i < runs; i++, element += run_bytes) {
        uint8_t *place = (uint8_t *)whole->data + (i * length + position) * run_bytes;
        memcpy(into_whole ? place : element, into_whole ? element : place, run_bytes);
    }
}

/* Gives the body's input for a scanned tensor its type and shape, and checks that all have one length. */
static qd_status shape_element(qd_iteration *iteration, size_t index, int64_t *length, qd_error *err)
{
    size_t slot = iteration->states.count + index;
    const qd_tensor *whole = iteration->call->inputs[slot];
    qd_tensor *element = &iteration->inputs[slot];
    if (whole->dtype == QD_UNTYPED)
        return QD_OK;
    cutting cut;
    QD_TRY(input_cutting(iteration->call->node, index, whole->shape.rank, &cut, err));
    if (*length >= 0 && whole->shape.dims[cut.axis] != *length)
        return qd_fail(err, QD_INVALID_DATA, "the scanned inputs differ in length");
    *length = whole->shape.dims[cut.axis];
    element->dtype = whole->dtype;
    QD_TRY(qd_append_dims(&element->shape, &whole->shape, 0, cut.axis, err));
    return qd_append_dims(&element->shape, &whole->shape, cut.axis + 1, whole->shape.rank, err);
}

static qd_status begin(qd_iteration *iteration, const qd_call *call, int64_t *length, qd_error *err)
{
    *length = -1;
    QD_TRY(qd_iteration_init(iteration, call, states_of(call->node), err));
    for (size_t i = 0; i < scan_input_count(call->node); i++)
        QD_TRY(shape_element(iteration, i, length, err));
    return QD_OK;
}

static qd_status fill_element(qd_iteration *iteration, size_t index, qd_error *err)
{
    size_t slot = iteration->states.count + index;
    const qd_tensor *whole = iteration->call->inputs[slot];
    qd_tensor *element = &iteration->inputs[slot];
    cutting cut;
    QD_TRY(input_cutting(iteration->call->node, index, whole->shape.rank, &cut, err));
    if (!element->buffer)
        QD_TRY(qd_tensor_init(element, element->dtype, &element->shape, err));
    move_element(whole, cut, iteration->done, element->data, false);
    return QD_OK;
}

static qd_shape with_first_axis_at(const qd_shape *shape, int axis)
{
    qd_shape moved = *shape;
    memmove(moved.dims, shape->dims + 1, (size_t)axis * sizeof *moved.dims);
    moved.dims[axis] = shape->dims[0];
    return moved;
}

/* A pile has its elements in order along the first axis, and the node may ask for another axis or order. */
static qd_status arrange(const qd_node *node, size_t index, int64_t length, qd_tensor *pile, qd_error *err)
{
    cutting cut;
    QD_TRY(output_cutting(node, index, pile->shape.rank, &cut, err));
    qd_shape in_order = pile->shape;
    in_order.dims[0] = length;
    qd_shape shape = with_first_axis_at(&in_order, cut.axis);
    if (!pile->data || (cut.axis == 0 && !cut.is_reversed)) {
        pile->shape = shape;
        return QD_OK;
    }

    qd_tensor arranged;
    QD_TRY(qd_tensor_init(&arranged, pile->dtype, &shape, err));
    size_t element_bytes = (size_t)qd_stride(&pile->shape, 0) * qd_dtype_bytes(pile->dtype);
    for (size_t i = 0; i < (size_t)length; i++)
        move_element(&arranged, cut, i, (uint8_t *)pile->data + i * element_bytes, true);
    qd_tensor_deinit(pile);
    *pile = arranged;
    return QD_OK;
}

static qd_status arrange_piles(const qd_iteration *iteration, int64_t length, qd_error *err)
{
    for (size_t i = 0; i < iteration->pile_count; i++) {
        qd_tensor *pile = iteration->call->outputs[iteration->states.count + i];
        if (pile && pile->dtype != QD_UNTYPED)
            QD_TRY(arrange(iteration->call->node, i, length, pile, err));
    }
    return QD_OK;
}

static qd_status foresee(qd_iteration *iteration, const qd_call *call, qd_error *err)
{
    int64_t length;
    QD_TRY(begin(iteration, call, &length, err));
    QD_TRY(qd_iteration_foresee(iteration, err));
    return arrange_piles(iteration, length < 0 ? 1 : length, err);
}

static qd_status iterate(qd_iteration *iteration, const qd_call *call, qd_error *err)
{
    int64_t length;
    QD_TRY(begin(iteration, call, &length, err));
    while (iteration->done < (size_t)length) {
        for (size_t i = 0; i < scan_input_count(call->node); i++)
            QD_TRY(fill_element(iteration, i, err));
        QD_TRY(qd_iteration_step(iteration, NULL, err));
    }
    QD_TRY(qd_iteration_finish(iteration, err));
    return arrange_piles(iteration, length, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    qd_iteration iteration;
    qd_status status = foresee(&iteration, call, err);
    qd_iteration_deinit(&iteration);
    return status;
}

static qd_status run(const qd_call *call, qd_error *err)
{
    qd_iteration iteration;
    qd_status status = iterate(&iteration, call, err);
    qd_iteration_deinit(&iteration);
    return status;
}

static const qd_op ops[] = {
    {
        .name = "Scan",
        .inputs = {1, QD_VARIADIC},
        .outputs = {0, QD_MANY},
        .attributes = "body:graph! num_scan_inputs:int! scan_input_axes:ints scan_input_directions:ints "
                      "scan_output_axes:ints scan_output_directions:ints",
        .flags = QD_OP_RUNS_BODIES | QD_OP_HAS_EFFECTS,
        .check = check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_scan = {ops, QD_COUNT(ops)};
