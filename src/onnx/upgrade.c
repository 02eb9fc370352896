/* Nodes have not been checked yet. A conversion leaves alone what is malformed, for qd_op_check to refuse. */
#include "onnx/upgrade.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "formats/float16.h"
#include "graph/attr.h"
#include "graph/build.h"
#include "onnx/retired.h"

/* Types */

/* The float type that a node sets by itself; QD_UNTYPED if it takes it from an input. */
static qd_dtype own_type(const qd_node *node)
{
    const qd_tensor *fill = qd_node_is(node, "ConstantOfShape") ? qd_attr_tensor(node, "value") : NULL;
    int64_t code = fill ? fill->dtype : qd_attr_int(node, qd_node_is(node, "Cast") ? "to" : "dtype", QD_UNTYPED);
    return qd_dtype_is_supported(code) ? (qd_dtype)code : QD_UNTYPED;
}

static const qd_value *type_source(const qd_node *node)
{
    if (qd_node_is(node, "OneHot"))
        return qd_node_input(node, 2);
    return qd_node_input(node, qd_node_is(node, "Where") || qd_node_is(node, "DequantizeLinear") ? 1 : 0);
}

static qd_dtype declared_type(const qd_graph *graph, const qd_value *value)
{
    for (size_t i = 0; value->is_input && i < graph->inputs.count; i++)
        if (graph->inputs.items[i].value == value)
            return graph->inputs.items[i].dtype;
    return value->producer ? own_type(value->producer) : QD_UNTYPED;
}

/* The type of input 0 of a node that takes only floats, traced back through operators from before opset 11.
 * If the trail is lost it is taken for float32; were that wrong, the node would be refused for its mixed types. */
static qd_dtype float_type_of(const qd_node *node)
{
    qd_value *input = qd_node_input(node, 0);
    qd_dtype dtype = QD_UNTYPED;
    for (const qd_value *value = input; value && dtype == QD_UNTYPED; value = type_source(value->producer))
        dtype = value->dtype != QD_UNTYPED ? value->dtype : declared_type(node->graph, value);
    if (!input || !qd_dtype_is_float(dtype))
        return QD_F32;
    input->dtype = dtype; /* The next trail ends here. */
    return dtype;
}

/* Attributes that became inputs */

static bool has_attr(const qd_node *node, const char *name, qd_attr_kind kind)
{
    const qd_attr *attr = qd_attr_find(node, name);
    return attr && attr->kind == kind;
}

static bool is_absent_or(const qd_node *node, const char *name, qd_attr_kind kind)
{
    return !qd_attr_find(node, name) || has_attr(node, name, kind);
}

static void move_to_input(qd_node *node, const char *name, size_t slot, qd_dtype dtype, qd_shape shape,
                          const void *data)
{
    if (qd_node_input(node, slot))
        return;
    qd_builder b = qd_builder_before(node);
    qd_node_set_input(node, slot, qd_build_constant(&b, name, dtype, shape, data));
    qd_attr_remove(node, name);
}

static void move_ints(qd_node *node, const char *name, size_t slot)
{
    size_t count;
    const int64_t *list = qd_attr_ints(node, name, &count);
    if (list)
        move_to_input(node, name, slot, QD_I64, QD_SHAPE((int64_t)count), list);
}

/* The new input has the type of input 0. */
static void move_float(qd_node *node, const char *name, size_t slot)
{
    if (!has_attr(node, name, QD_ATTR_FLOAT))
        return;
    float single = qd_attr_float(node, name, 0);
    double wide = single;
    qd_dtype dtype = float_type_of(node);
    uint16_t half = dtype == QD_BF16 ? qd_bf16_encode(single) : qd_f16_encode(single);
    const void *data = dtype == QD_F32 ? (void *)&single : dtype == QD_F64 ? (void *)&wide : (void *)&half;
    move_to_input(node, name, slot, dtype, QD_SCALAR_SHAPE, data);
}

/* An empty list meant every axis, as no list does. */
static void move_optional_axes(qd_node *node)
{
    size_t count;
    if (qd_attr_ints(node, "axes", &count) && count == 0)
        qd_attr_remove(node, "axes");
    move_ints(node, "axes", 1);
}

static void move_unsqueeze_axes(qd_node *node)
{
    move_ints(node, "axes", 1);
}

static void move_slice_bounds(qd_node *node)
{
    move_ints(node, "starts", 1);
    move_ints(node, "ends", 2);
    move_ints(node, "axes", 3);
}

static void move_split_sizes(qd_node *node)
{
    move_ints(node, "split", 1);
}

static void move_pads(qd_node *node)
{
    move_ints(node, "pads", 1);
    if (qd_attr_float(node, "value", 1) == 0)
        qd_attr_remove(node, "value");
    move_float(node, "value", 2);
}

static void move_clip_bounds(qd_node *node)
{
    move_float(node, "min", 1);
    move_float(node, "max", 2);
}

static void move_dropout_ratio(qd_node *node)
{
    move_float(node, "ratio", 1);
}

static void move_top_k(qd_node *node)
{
    int64_t k = qd_attr_int(node, "k", 0);
    if (has_attr(node, "k", QD_ATTR_INT))
        move_to_input(node, "k", 1, QD_I64, QD_SHAPE(1), &k);
}

static void move_dft_axis(qd_node *node)
{
    int64_t axis = qd_attr_int(node, "axis", 1);
    if (is_absent_or(node, "axis", QD_ATTR_INT))
        move_to_input(node, "axis", 2, QD_I64, QD_SCALAR_SHAPE, &axis);
}

static void move_upsample_scales(qd_node *node)
{
    size_t count;
    const float *scales = qd_attr_floats(node, "scales", &count);
    if (scales)
        move_to_input(node, "scales", 1, QD_F32, QD_SHAPE((int64_t)count), scales);
}

/* Names and defaults that changed */

static bool attr_is(const qd_node *node, const char *name, const char *value)
{
    return strcmp(qd_attr_string(node, name, ""), value) == 0;
}

static void rename_modes(qd_node *node)
{
    if (attr_is(node, "mode", "bilinear"))
        qd_attr_set_string(node, "mode", "linear");
    if (attr_is(node, "mode", "bicubic"))
        qd_attr_set_string(node, "mode", "cubic");
}

static void rename_scatter(qd_node *node)
{
    node->op = "ScatterElements";
}

static void count_split_outputs(qd_node *node)
{
    if (!qd_node_input(node, 1))
        qd_attr_set_int(node, "num_outputs", (int64_t)node->output_count);
}

static void keep_roi_align_coordinates(qd_node *node)
{
    if (!qd_attr_find(node, "coordinate_transformation_mode"))
        qd_attr_set_string(node, "coordinate_transformation_mode", "output_half_pixel");
}

static void keep_hamming_coefficients(qd_node *node)
{
    qd_attr_set_float(node, "alpha", 25.0F / 46);
    qd_attr_set_float(node, "beta", 21.0F / 46);
}

/* One that only centres its input keeps `normalize_variance`, and is refused. */
static void list_normalised_axes(qd_node *node)
{
    if (qd_attr_int(node, "across_channels", 0))
        qd_attr_set_ints(node, "axes", (int64_t[]){0, 1, 2, 3}, 4);
    else /* This is the default, but ONNX's checker stumbles unless it is written. */
        qd_attr_set_ints(node, "axes", (int64_t[]){0, 2, 3}, 3);
    if (has_attr(node, "across_channels", QD_ATTR_INT))
        qd_attr_remove(node, "across_channels");
    if (qd_attr_int(node, "normalize_variance", 0))
        qd_attr_remove(node, "normalize_variance");
}

/* MXNet wrote spatial=0 on ordinary normalisations. A true one has a parameter for each position, and is refused. */
static void drop_spatial(qd_node *node)
{
    const qd_tensor *scale = qd_value_constant(qd_node_input(node, 1));
    if (qd_attr_int(node, "spatial", 0) == 1 || (scale && scale->shape.rank == 1))
        qd_attr_remove(node, "spatial");
}

/* Asking for the statistics used to be what meant training. */
static void state_training_mode(qd_node *node)
{
    for (size_t slot = 1; slot < node->output_count; slot++)
        if (node->outputs[slot])
            qd_attr_set_int(node, "training_mode", 1);
}

/* Meanings that take more nodes now */

/* Puts a new `op` between one of the node's outputs and its readers, and returns it. */
static qd_node *follow_with(qd_node *node, size_t slot, const char *op)
{
    /* A node without a name goes by its first output, which may be about to change. */
    node->name = qd_node_label(node);
    qd_value *result = node->outputs[slot];
    qd_builder after = {node->graph, node->next, node->name};
    qd_node *follower = QD_BUILD_NODE(&after, op, result);
    qd_value *between = qd_node_output(follower, 0);
    qd_value_supersede(result, between);
    qd_node_set_input(follower, 0, between);
    return follower;
}

/* The mask had the type of the data. */
static void cast_dropout_mask(qd_node *node)
{
    if (qd_node_output(node, 1))
        qd_attr_set_int(follow_with(node, 1, "Cast"), "to", float_type_of(node));
}

/* The operator worked on all the axes from `axis` on, as one. */
static void flatten_softmax(qd_node *node)
{
    qd_value *x = qd_node_input(node, 0);
    if (!x || !qd_node_output(node, 0) || !is_absent_or(node, "axis", QD_ATTR_INT))
        return;
    int64_t axis = qd_attr_int(node, "axis", 1);
    qd_attr_set_int(node, "axis", -1);
    if (axis == -1 || (x->rank > 0 && axis == x->rank - 1))
        return;

    qd_builder b = qd_builder_before(node);
    qd_value *shape = QD_BUILD(&b, "Shape", x);
    qd_node *flatten = QD_BUILD_NODE(&b, "Flatten", x);
    qd_attr_set_int(flatten, "axis", axis);
    qd_node_set_input(node, 0, qd_node_output(flatten, 0));
    qd_node *restore = follow_with(node, 0, "Reshape");
    qd_node_set_input(restore, 1, shape);
    /* Else an empty axis would be taken for one to copy. */
    if (node->graph->opset >= 14)
        qd_attr_set_int(restore, "allowzero", 1);
}

/* The scale and the bias had an element for each group, not for each channel. */
static void repeat_group_parameters(qd_node *node)
{
    int64_t groups = qd_attr_int(node, "num_groups", 0);
    if (groups <= 0 || !qd_node_input(node, 0) || !qd_node_input(node, 1) || !qd_node_input(node, 2))
        return;
    qd_builder b = qd_builder_before(node);
    qd_node *channels = QD_BUILD_NODE(&b, "Shape", node->inputs[0]);
    qd_attr_set_int(channels, "start", 1);
    qd_attr_set_int(channels, "end", 2);
    qd_value *group_size = QD_BUILD(&b, "Div", qd_node_output(channels, 0), qd_build_ints(&b, &groups, 1));
    for (size_t slot = 1; slot <= 2; slot++) {
        qd_value *column = QD_BUILD(&b, "Reshape", node->inputs[slot], qd_build_ints(&b, (int64_t[]){groups, 1}, 2));
        qd_value *repeated = QD_BUILD(&b, "Expand", column, group_size);
        qd_node_set_input(node, slot, QD_BUILD(&b, "Reshape", repeated, qd_build_ints(&b, (int64_t[]){-1}, 1)));
    }
}

/* Upsample and Resize */

static void upsample_to_resize(qd_node *node)
{
    node->op = "Resize";
    rename_modes(node);
    /* It never shrinks, which spares widen_resize a question that it may be unable to answer. */
    if (node->graph->opset >= 11)
        qd_attr_set_string(node, "nearest_mode", "floor");
}

static void set_resize_scales(qd_node *node, qd_value *scales)
{
    /* Until opset 13, the region of interest has to be there even though it is not used. */
    qd_builder b = qd_builder_before(node);
    qd_node_set_input(node, 1,
                      node->graph->opset < 13 ? qd_build_constant(&b, "roi", QD_F32, QD_SHAPE(0), NULL) : NULL);
    qd_node_set_input(node, 2, scales);
    qd_attr_set_string(node, "coordinate_transformation_mode", "asymmetric");
}

/* Resize-10 rounds down on the axes that it enlarges, and up on those that it shrinks; now one mode serves them all. */
static void widen_resize(qd_node *node)
{
    qd_value *scales = qd_node_input(node, 1);
    if (!qd_node_input(node, 0) || !scales || node->input_count != 2)
        return;
    const qd_tensor *known = qd_value_constant(scales);
    bool enlarges = !known;
    bool shrinks = !known;
    for (size_t axis = 0; known && axis < qd_tensor_count(known); axis++) {
        enlarges |= qd_tensor_number(known, axis) > 1;
        shrinks |= qd_tensor_number(known, axis) < 1;
    }
    if (attr_is(node, "mode", "linear") || qd_attr_find(node, "nearest_mode")) {
        set_resize_scales(node, scales);
        return;
    }

    if (enlarges && shrinks) {
        qd_builder b = qd_builder_before(node);
        qd_value *one = qd_build_float(&b, 1);
        qd_value *shrinking = QD_BUILD(&b, "Min", scales, one);
        scales = QD_BUILD(&b, "Max", scales, one);
        qd_node *shrink = QD_BUILD_NODE(&b, "Resize", node->inputs[0]);
        if (!shrink)
            return;
        set_resize_scales(shrink, shrinking);
        qd_attr_set_string(shrink, "nearest_mode", "ceil");
        qd_node_set_input(node, 0, shrink->outputs[0]);
    }
    set_resize_scales(node, scales);
    qd_attr_set_string(node, "nearest_mode", shrinks && !enlarges ? "ceil" : "floor");
}

/* An empty tensor stood for an input that could not be omitted. */
static void omit_empty_resize_inputs(qd_node *node)
{
    for (size_t slot = 1; slot <= 2; slot++) {
        const qd_tensor *input = qd_value_constant(qd_node_input(node, slot));
        if (input && qd_tensor_count(input) == 0)
            qd_node_set_input(node, slot, NULL);
    }
}

/* The table */

typedef struct change {
    int64_t opset; /* The first that has the new form. */
    const char *op;
    void (*convert)(qd_node *node); /* NULL if the old form is not supported. The graph has its final opset already. */
} change;

/* In order of opset, so that each conversion finds what the earlier ones have left. An operator that only gained
 * types, optional inputs, or attributes whose defaults keep its meaning, needs no entry. */
static const change changes[] = {
    {9, "BatchNormalization", drop_spatial},
    {9, "MeanVarianceNormalization", list_normalised_axes},
    {9, "Scan", NULL},
    {9, "Upsample", move_upsample_scales},
    {10, "Affine", qd_retire_affine},
    {10, "Crop", qd_retire_crop},
    {10, "Dropout", cast_dropout_mask},
    {10, "DynamicSlice", qd_retire_dynamic_slice},
    {10, "ImageScaler", qd_retire_image_scaler},
    {10, "ParametricSoftplus", qd_retire_parametric_softplus},
    {10, "Scale", qd_retire_scale},
    {10, "ScaledTanh", qd_retire_scaled_tanh},
    {10, "Slice", move_slice_bounds},
    {10, "TopK", move_top_k},
    {10, "Upsample", upsample_to_resize},
    {11, "Clip", move_clip_bounds},
    {11, "Pad", move_pads},
    {11, "Resize", widen_resize},
    {11, "Scatter", rename_scatter},
    {12, "Dropout", move_dropout_ratio},
    {13, "Hardmax", flatten_softmax},
    {13, "LogSoftmax", flatten_softmax},
    {13, "ReduceSum", move_optional_axes},
    {13, "Resize", omit_empty_resize_inputs},
    {13, "Softmax", flatten_softmax},
    {13, "Split", move_split_sizes},
    {13, "Squeeze", move_optional_axes},
    {13, "Unsqueeze", move_unsqueeze_axes},
    {14, "BatchNormalization", state_training_mode},
    {16, "RoiAlign", keep_roi_align_coordinates},
    {18, "ReduceL1", move_optional_axes},
    {18, "ReduceL2", move_optional_axes},
    {18, "ReduceLogSum", move_optional_axes},
    {18, "ReduceLogSumExp", move_optional_axes},
    {18, "ReduceMax", move_optional_axes},
    {18, "ReduceMean", move_optional_axes},
    {18, "ReduceMin", move_optional_axes},
    {18, "ReduceProd", move_optional_axes},
    {18, "ReduceSumSquare", move_optional_axes},
    {18, "Split", count_split_outputs},
    {20, "DFT", move_dft_axis},
    {20, "GridSample", rename_modes},
    {21, "GroupNormalization", repeat_group_parameters},
    {29, "HammingWindow", keep_hamming_coefficients},
};

static int64_t least_ir_version(int64_t opset)
{
    /* The opset that came with each IR version from 4 on. */
    static const int64_t first_opsets[] = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int64_t version = 3;
    for (size_t i = 0; i < QD_COUNT(first_opsets); i++)
        version += opset >= first_opsets[i];
    return version;
}

static qd_status apply(qd_graph *graph, const change *step, qd_error *err)
{
    QD_EACH_NODE(node, graph) {
        if (!qd_node_is(node, step->op))
            continue;
        if (!step->convert)
            return qd_fail(err, QD_UNSUPPORTED, "node '%s': %s is not supported before opset %" PRId64,
                           qd_node_label(node), node->op, step->opset);
        step->convert(node);
    }
    return qd_graph_status(graph, err);
}

qd_status qd_onnx_upgrade(qd_graph *graph, int64_t opset, qd_error *err)
{
    int64_t source = graph->opset;
    if (source < QD_OLDEST_OPSET || source > QD_NEWEST_OPSET)
        return qd_fail(err, QD_UNSUPPORTED,
                       "the model has opset %" PRId64 ", and quantd supports %d to %d; export it with one of those",
                       source, QD_OLDEST_OPSET, QD_NEWEST_OPSET);
    QD_TRY(apply(graph, &(change){.op = "SplitToSequence", .convert = qd_retire_split_to_sequence}, err));
    if (source >= opset)
        return QD_OK;

    graph->opset = opset;
    graph->ir_version = QD_MAX(graph->ir_version, least_ir_version(opset));
    for (size_t i = 0; i < QD_COUNT(changes); i++)
        if (changes[i].opset > source && changes[i].opset <= opset)
            QD_TRY(apply(graph, &changes[i], err));
    return QD_OK;
}

bool qd_onnx_is_unchanged(const char *op, int64_t one, int64_t other)
{
    int64_t older = QD_MIN(one, other);
    int64_t newer = QD_MAX(one, other);
    for (size_t i = 0; i < QD_COUNT(changes); i++)
        if (strcmp(changes[i].op, op) == 0 && changes[i].opset > older && changes[i].opset <= newer)
            return false;
    return older >= QD_OLDEST_OPSET && newer <= QD_NEWEST_OPSET;
}
