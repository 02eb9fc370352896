/* JAX spells an embedding as a product with one-hot rows, which it makes by comparing each index with 0, 1, 2...
 * There are few different rows, so the row-wise operators are given each of them once, as a constant that is then
 * folded, and the indices look up the results. */
#include <string.h>

#include "engine/passes/rows/rows.h"
#include "graph/attr.h"
#include "graph/build.h"

enum {
    MOST_CLASSES = 1024 /* The constant has the square of this. */
};

typedef struct one_hot {
    qd_value *indices; /* With a last axis of 1. */
    qd_value *rows;
    int64_t classes;
} one_hot;

/* Whether the value is a constant that is the same for every row, and gives none more axes. */
static bool is_constant_row(const qd_value *value, int rank)
{
    const qd_tensor *tensor = qd_value_constant(value);
    return tensor && value->rank <= rank &&
           (value->rank == 0 || qd_shape_product(&tensor->shape, 0, value->rank - 1) == 1);
}

static bool counts_up(const qd_tensor *tensor)
{
    size_t count = qd_tensor_count(tensor);
    if ((tensor->dtype != QD_I32 && tensor->dtype != QD_I64) || count < 2 || count > MOST_CLASSES)
        return false;
    for (size_t i = 0; i < count; i++)
        if (qd_tensor_int(tensor, i) != (int64_t)i)
            return false;
    return true;
}

static bool find_one_hot(const qd_outlines *outlines, const qd_node *cast, one_hot *found)
{
    bool gives_floats = qd_node_is(cast, "Cast") && qd_attr_int(cast, "to", 0) == QD_F32;
    const qd_node *equal = gives_floats ? qd_value_made_by(cast->inputs[0], "Equal") : NULL;
    if (!equal)
        return false;
    size_t slot = qd_value_constant(equal->inputs[0]) != NULL;
    qd_value *indices = equal->inputs[slot];
    const qd_value *classes = equal->inputs[1 - slot];
    *found = (one_hot){indices, cast->outputs[0], (int64_t)qd_tensor_count(&classes->constant)};
    return indices->rank >= 2 && qd_row_length(outlines, indices) == 1 && is_constant_row(classes, indices->rank) &&
           indices->dtype == classes->dtype && counts_up(&classes->constant);
}

/* A constant, perhaps dequantized. */
static bool is_fixed(const qd_value *value)
{
    const qd_node *dequantize = qd_value_made_by(value, "DequantizeLinear");
    for (size_t slot = 0; dequantize && slot < dequantize->input_count; slot++)
        if (dequantize->inputs[slot] && !qd_value_constant(dequantize->inputs[slot]))
            return false;
    return dequantize || qd_value_constant(value);
}

static bool depends_only_on(const qd_node *node, const qd_value *rows, int rank)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const qd_value *input = node->inputs[slot];
        if (input && !(qd_reads_by_rows(node, slot) ? input == rows || is_constant_row(input, rank) : is_fixed(input)))
            return false;
    }
    return true;
}

/* The last value whose rows depend on the index alone; NULL unless there is a product on the way. */
static qd_value *last_function(const one_hot *from)
{
    qd_value *rows = from->rows;
    bool has_product = false;
    for (;;) {
        const qd_node *reader = qd_value_sole_reader(rows);
        if (!reader || !depends_only_on(reader, rows, from->indices->rank))
            return has_product ? rows : NULL;
        has_product |= qd_is_row_product(reader);
        rows = reader->outputs[0];
    }
}

/* A row for each class, and one of zeros for any other index. */
static void list_every_row(qd_graph *graph, const one_hot *hot)
{
    qd_shape shape = {.rank = hot->indices->rank};
    for (int axis = 0; axis < shape.rank - 2; axis++)
        shape.dims[axis] = 1;
    shape.dims[shape.rank - 2] = hot->classes + 1;
    shape.dims[shape.rank - 1] = hot->classes;
    qd_tensor rows;
    qd_error ignored;
    if (qd_tensor_init(&rows, QD_F32, &shape, &ignored) != QD_OK) {
        graph->arena.failed = true;
        return;
    }
    memset(rows.data, 0, qd_tensor_bytes(&rows));
    for (int64_t i = 0; i < hot->classes; i++)
        ((float *)rows.data)[i * hot->classes + i] = 1;
    qd_value_set_constant(hot->rows, &rows);
}

/* Both bounds lead to the last row. */
static qd_value *build_bounded_indices(const qd_builder *b, const one_hot *hot)
{
    qd_value *squeezed = QD_BUILD(b, "Squeeze", hot->indices, qd_build_ints(b, &(int64_t){-1}, 1));
    qd_value *wide = qd_build_cast(b, squeezed, QD_I64);
    qd_value *low = qd_build_constant(b, "low", QD_I64, QD_SCALAR_SHAPE, &(int64_t){-1});
    qd_value *high = qd_build_constant(b, "high", QD_I64, QD_SCALAR_SHAPE, &hot->classes);
    return QD_BUILD(b, "Clip", wide, low, high);
}

static void look_up_results(qd_graph *graph, const one_hot *hot, qd_value *results)
{
    qd_builder b = qd_builder_after(graph, results);
    qd_value *shape = qd_build_ints(&b, (int64_t[]){hot->classes + 1, -1}, 2);
    qd_node *table = QD_BUILD_NODE(&b, "Reshape", results, shape);
    qd_value *fresh = QD_BUILD(&b, "Gather", qd_node_output(table, 0), build_bounded_indices(&b, hot));
    if (graph->arena.failed)
        return;
    qd_value_supersede(results, fresh);
    qd_node_set_input(table, 0, fresh);
    fresh->dtype = results->dtype;
    fresh->rank = results->rank;
}

void qd_tabulate_one_hots(qd_graph *graph, const qd_outlines *outlines)
{
    QD_EACH_NODE(node, graph) {
        one_hot hot;
        qd_value *results = !graph->arena.failed && find_one_hot(outlines, node, &hot) ? last_function(&hot) : NULL;
        if (results) {
            look_up_results(graph, &hot, results);
            list_every_row(graph, &hot);
            qd_node_remove(node);
        }
    }
    qd_graph_prune(graph);
}
