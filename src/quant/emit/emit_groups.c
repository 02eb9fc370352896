#include "quant/emit/emit_groups.h"

#include "graph/attr.h"
#include "quant/emit/columns.h"
#include "quant/emit/emit_layer.h"
#include "quant/prepare/prepare.h"

#define MICROSOFT "com.microsoft"

enum {
    BLOCKS_OPSET = 21,
    /* ONNX Runtime's level for "activations may be rounded to 8 bits", which it also gives the standard spelling. */
    INTEGER_ACCURACY = 4,
};

/* One tensor of a layer's weights, on its way into the graph. */
typedef struct subject {
    const qd_layer *layer;
    qd_node *node;
    qd_weight_view view;
    const qd_grouped_weights *grouped;
    qd_builder stored; /* It names things after the weights. */
} subject;

static qd_coded_value build_stored(const qd_builder *b, const qd_grouped_weights *grouped)
{
    qd_grouped_weights shared = qd_grouped_weights_share(grouped);
    qd_coded_value coded = {qd_build_tensor(b, "codes", &shared.codes), NULL, NULL};
    coded.scale = qd_build_tensor(b, "scales", &shared.scales);
    if (shared.zero_points.dtype != QD_UNTYPED)
        coded.zero_point = qd_build_tensor(b, "zero_points", &shared.zero_points);
    return coded;
}

static qd_value *build_restored(const qd_layer *layer, const qd_builder *b, qd_coded_value coded, int axis)
{
    qd_node *dequantize = QD_BUILD_NODE(b, "DequantizeLinear", coded.codes, coded.scale, coded.zero_point);
    qd_attr_set_int(dequantize, "axis", axis);
    qd_attr_set_int(dequantize, "block_size", (int64_t)layer->group_size);
    return qd_node_output(dequantize, 0);
}

qd_value *qd_build_groups(const qd_builder *b, const qd_layer *layer, const qd_grouped_weights *grouped)
{
    return build_restored(layer, b, build_stored(b, grouped), grouped->axis);
}

static void emit_as_it_lies(const subject *own)
{
    qd_value *weights = qd_build_groups(&own->stored, own->layer, own->grouped);
    qd_node_set_input(own->node, own->view.slot,
                      own->view.is_tied ? QD_BUILD(&own->stored, "Transpose", weights) : weights);
}

/* A runtime transposes constants as it loads them. */
static qd_coded_value build_transposed(const qd_builder *b, qd_coded_value coded)
{
    coded.codes = QD_BUILD(b, "Transpose", coded.codes);
    coded.scale = QD_BUILD(b, "Transpose", coded.scale);
    coded.zero_point = coded.zero_point ? QD_BUILD(b, "Transpose", coded.zero_point) : NULL;
    return coded;
}

/* ONNX Runtime merges a DequantizeLinear into a product only if its groups run down the columns. */
static qd_status emit_dense(const subject *own, qd_error *err)
{
    qd_coded_value coded;
    if (own->grouped->axis == 0) {
        coded = build_stored(&own->stored, own->grouped);
    } else if (own->layer->shares_weights) {
        coded = build_transposed(&own->stored, build_stored(&own->stored, own->grouped));
    } else {
        qd_grouped_weights transposed;
        qd_status status = qd_transpose_groups(own->grouped, &transposed, err);
        if (status == QD_OK)
            coded = build_stored(&own->stored, &transposed);
        qd_grouped_weights_deinit(&transposed);
        QD_TRY(status);
    }
    if (qd_attr_int(own->node, "transB", 0))
        qd_attr_set_int(own->node, "transB", 0);
    qd_node_set_input(own->node, 1, build_restored(own->layer, &own->stored, coded, 0));
    return QD_OK;
}

/* Gather takes no 4-bit type, and no float8. */
static qd_value *build_rows(const qd_builder *stored, qd_node *gather, qd_value *table, qd_dtype dtype)
{
    qd_builder b = qd_builder_before(gather);
    if (qd_dtype_is_small_float(dtype))
        return qd_build_cast(&b, QD_BUILD(&b, "Gather", qd_build_cast(stored, table, QD_F32), gather->inputs[1]),
                             dtype);
    if (dtype == QD_U4 || dtype == QD_I4)
        table = qd_build_cast(stored, table, dtype == QD_U4 ? QD_U8 : QD_I8);
    return QD_BUILD(&b, "Gather", table, gather->inputs[1]);
}

void qd_emit_grouped_lookup(const qd_layer *layer, qd_node *gather)
{
    qd_builder stored = {gather->graph, gather, gather->inputs[0]->name};
    qd_builder b = qd_builder_before(gather);
    qd_dtype dtype = layer->grouped[0].codes.dtype;
    qd_coded_value rows = build_stored(&stored, &layer->grouped[0]);
    rows.codes = build_rows(&stored, gather, rows.codes, dtype);
    rows.scale = build_rows(&stored, gather, rows.scale, QD_F32);
    rows.zero_point = rows.zero_point ? build_rows(&stored, gather, rows.zero_point, dtype) : NULL;
    qd_value_supersede(gather->outputs[0], build_restored(layer, &b, rows, -1));
}

static int64_t depth_of(const subject *own)
{
    return own->grouped->codes.shape.dims[own->grouped->axis];
}

static void set_layout(qd_node *node, const subject *own)
{
    qd_attr_set_int(node, "bits", (int64_t)qd_dtype_bits(own->grouped->codes.dtype));
    qd_attr_set_int(node, "block_size", (int64_t)own->layer->group_size);
}

static void emit_packed_table(const subject *own, const qd_grouped_weights *packed)
{
    qd_builder b = qd_builder_before(own->node);
    qd_coded_value table = build_stored(&own->stored, packed);
    qd_node *gather = QD_BUILD_NODE(&b, MICROSOFT ":GatherBlockQuantized", table.codes, own->node->inputs[1],
                                    table.scale, table.zero_point);
    set_layout(gather, own);
    qd_value_supersede(own->node->outputs[0], qd_node_output(gather, 0));
}

/* The codes have an axis for the groups here, and none in a lookup. So a tied table is stored as for the lookup. */
static qd_coded_value build_packed_matrix(const subject *own, qd_grouped_weights *packed)
{
    const int64_t *counts = packed->scales.shape.dims;
    qd_shape in_groups = QD_SHAPE(counts[0], counts[1], packed->codes.shape.dims[1] / counts[1]);
    if (!own->layer->shares_weights)
        packed->codes.shape = in_groups;
    qd_coded_value coded = build_stored(&own->stored, packed);
    if (own->layer->shares_weights)
        coded.codes = QD_BUILD(&own->stored, "Reshape", coded.codes, qd_build_ints(&own->stored, in_groups.dims, 3));
    return coded;
}

static void emit_packed_product(const subject *own, qd_grouped_weights *packed)
{
    qd_node *node = own->node;
    qd_builder b = qd_builder_before(node);
    qd_coded_value weights = build_packed_matrix(own, packed);
    qd_value *input = qd_build_operand(&b, node->inputs[0], node, "transA");
    qd_node *product =
        QD_BUILD_NODE(&b, MICROSOFT ":MatMulNBits", input, weights.codes, weights.scale, weights.zero_point);
    set_layout(product, own);
    qd_attr_set_int(product, "K", depth_of(own));
    qd_attr_set_int(product, "N", (int64_t)own->view.columns);
    qd_attr_set_int(product, "accuracy_level", INTEGER_ACCURACY);
    qd_value *scaled = qd_build_times(&b, qd_node_output(product, 0), qd_attr_float(node, "alpha", 1));
    qd_value_supersede(node->outputs[0], qd_build_plus_bias(&b, scaled, node));
}

/* A lookup would return the padding of a short last group. */
static bool has_packed_operator(const subject *own)
{
    if (own->layer->kind == QD_LAYER_EMBEDDING)
        return (size_t)depth_of(own) % own->layer->group_size == 0;
    return own->layer->kind == QD_LAYER_DENSE;
}

static qd_status emit_packed(const subject *own, qd_error *err)
{
    qd_grouped_weights packed;
    qd_status status = qd_pack_columns(own->grouped, own->layer->group_size, &packed, err);
    if (status == QD_OK && own->layer->kind == QD_LAYER_EMBEDDING)
        emit_packed_table(own, &packed);
    else if (status == QD_OK)
        emit_packed_product(own, &packed);
    qd_grouped_weights_deinit(&packed);
    return status;
}

static qd_status emit_tensor(const subject *own, const qd_target_rules *target, qd_result_format format, qd_error *err)
{
    bool is_bare = target->has_bare_weights;
    if (format == QD_FORMAT_QOPERATOR && has_packed_operator(own))
        return emit_packed(own, err);
    if (own->layer->kind == QD_LAYER_DENSE && !is_bare)
        return emit_dense(own, err);
    if (own->layer->kind == QD_LAYER_EMBEDDING && !is_bare)
        qd_emit_grouped_lookup(own->layer, own->node);
    else
        emit_as_it_lies(own);
    return QD_OK;
}

qd_status qd_emit_groups(const qd_layer *layer, qd_node *node, const qd_target_rules *target, qd_result_format format,
                         qd_error *err)
{
    qd_weight_view views[QD_MOST_WEIGHTS];
    size_t count = qd_layer_all_weights(node, layer->kind, views);
    for (size_t i = 0; i < count; i++) {
        qd_builder stored = {node->graph, node, node->inputs[views[i].slot]->name};
        QD_TRY(emit_tensor(&(subject){layer, node, views[i], &layer->grouped[i], stored}, target, format, err));
    }
    return qd_graph_status(node->graph, err);
}

qd_status qd_finish_groups(qd_graph *model, const qd_plan *plan, qd_result_format format, qd_error *err)
{
    bool has_groups = false;
    for (size_t i = 0; i < plan->layers.count; i++)
        has_groups |= qd_layer_is_grouped(&plan->layers.items[i]);
    if (!has_groups)
        return QD_OK;
    if (format == QD_FORMAT_QOPERATOR)
        QD_TRY(qd_share_equal_weights(model, err));
    return qd_raise_opset(model, BLOCKS_OPSET, err);
}
