#include "quant/narrow/ports.h"

#include "graph/attr.h"
#include "quant/narrow/casts.h"

size_t qd_slot_of_body_input(const qd_node *holder, const qd_graph *body, size_t port)
{
    size_t from_end = body->inputs.count - port;
    if (from_end <= holder->capture_count)
        return holder->input_count - from_end;
    return port < qd_node_operand_count(holder) ? port : SIZE_MAX;
}

/* The first output of a Loop's body is its condition. */
size_t qd_slot_of_body_output(const qd_node *holder, size_t port)
{
    if (!qd_node_is(holder, "Loop"))
        return port;
    return port > 0 ? port - 1 : SIZE_MAX;
}

/* What is carried from one trip to the next has the type of its first value, even if its last is not wanted. */
static qd_dtype type_of_output(const qd_typing *typing, const qd_node *holder, size_t port)
{
    size_t operands = qd_node_operand_count(holder);
    if (qd_node_is(holder, "Loop") && port + 1 < operands)
        return qd_chosen_input_type(typing, holder, port + 1);
    if (qd_node_is(holder, "Scan") && port + (size_t)qd_attr_int(holder, "num_scan_inputs", 0) < operands)
        return qd_chosen_input_type(typing, holder, port);
    return qd_chosen_output_type(typing, holder, qd_slot_of_body_output(holder, port));
}

void qd_type_body_ports(const qd_typing *typing, const qd_node *holder, qd_graph *body)
{
    for (size_t i = 0; i < body->inputs.count; i++) {
        qd_dtype dtype = qd_chosen_input_type(typing, holder, qd_slot_of_body_input(holder, body, i));
        if (dtype != QD_F32)
            body->inputs.items[i].dtype = dtype;
    }
    for (size_t i = 0; i < body->outputs.count; i++)
        if (type_of_output(typing, holder, i) != QD_F32)
            body->outputs.items[i].dtype = type_of_output(typing, holder, i);
}

static qd_dtype type_of_port(const qd_port *port)
{
    return qd_dtype_is_narrow(port->dtype) ? port->dtype : QD_F32;
}

qd_dtype qd_output_port_type(const qd_graph *graph, const qd_value *output)
{
    for (size_t i = 0; graph->scope > 0 && i < graph->outputs.count; i++)
        if (graph->outputs.items[i].value == output)
            return type_of_port(&graph->outputs.items[i]);
    return QD_F32;
}

void qd_cast_to_output_ports(qd_graph *body)
{
    for (qd_port *port = body->outputs.items; port < body->outputs.items + body->outputs.count; port++) {
        bool is_narrow = qd_dtype_is_narrow(port->dtype) || qd_dtype_is_narrow(port->value->dtype);
        if (!is_narrow || port->value->dtype == type_of_port(port))
            continue;
        qd_value *cast = qd_cast_after(body, port->value, type_of_port(port));
        port->value->is_output = false;
        port->value = cast ? cast : port->value;
    }
    for (size_t i = 0; i < body->outputs.count; i++)
        body->outputs.items[i].value->is_output = true;
}
