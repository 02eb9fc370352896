/* Editing, sorting, pruning, cloning and rewriting graphs. */
#include "graph/attr.h"
#include "graph/pattern.h"
#include "testing.h"

static qd_error err;
static qd_graph *graph;
static qd_builder b;
static qd_value *x; /* The graph's input. */

static int create_graph(void **state)
{
    (void)state;
    graph = qd_graph_create();
    b = (qd_builder){graph, NULL, "t"};
    x = qd_value_create(graph, "x");
    qd_graph_add_input(graph, &(qd_port){.value = x, .dtype = QD_F32, .dim_names = {"batch"}});
    return 0;
}

static int destroy_graph(void **state)
{
    (void)state;
    qd_graph_destroy(graph);
    return 0;
}

static qd_value *output(qd_value *value)
{
    qd_graph_add_output(graph, &(qd_port){.value = value, .dtype = QD_F32});
    return value;
}

static void assert_ops(const char *want)
{
    const char *got = "";
    QD_EACH_NODE(node, graph)
        got = qd_arena_printf(&graph->arena, "%s%s%s", got, node->previous ? " " : "", node->op);
    assert_string_equal(got, want);
}

/* The nodes can run in their order, and the lists of uses say just what the nodes' inputs say. */
static void assert_sound(void)
{
    bool *is_ready = QD_ARENA_NEW(&graph->arena, bool, graph->values.count);
    size_t slots = 0;
    QD_EACH_NODE(node, graph) {
        assert_ptr_equal(node->next ? node->next->previous : graph->last, node);
        for (size_t slot = 0; slot < node->input_count; slot++) {
            const qd_value *input = node->inputs[slot];
            assert_true(!input || input->is_input || qd_value_constant(input) || is_ready[input->id]);
            slots += input != NULL;
        }
        assert_ptr_equal(node->outputs[0]->producer, node);
        is_ready[node->outputs[0]->id] = true;
    }
    for (size_t id = 0; id < graph->values.count; id++) {
        QD_EACH_USE(use, graph->values.items[id]) {
            assert_ptr_equal(use->node->inputs[use->slot], graph->values.items[id]);
            slots--;
        }
    }
    assert_int_equal(slots, 0);
}

static void shapes_are_checked_before_they_are_multiplied(void **state)
{
    (void)state;
    const int64_t huge = INT64_C(1) << 40;
    qd_tensor tensor;
    assert_fails(qd_tensor_init(&tensor, QD_F32, &QD_SHAPE(2, -1), &err), QD_INVALID_DATA, "[2, -1] has a negative");
    assert_fails(qd_tensor_init(&tensor, QD_F32, &QD_SHAPE(0, huge, huge), &err), QD_INVALID_DATA, "too large");
    assert_ok(qd_tensor_init(&tensor, QD_F32, &QD_SHAPE(huge, 0), &err));
    assert_int_equal(qd_tensor_bytes(&tensor), 0);
    qd_tensor_deinit(&tensor);

    qd_shape longest = {.rank = QD_MAX_RANK};
    for (int axis = 0; axis < QD_MAX_RANK; axis++)
        longest.dims[axis] = INT64_MIN;
    assert_int_equal(strlen(qd_shape_format(&longest).text), 22 * QD_MAX_RANK);
}

static void names_are_made_unique(void **state)
{
    (void)state;
    qd_value *taken = qd_value_create(graph, "x_2");
    qd_value *second = qd_value_create(graph, "x");
    assert_string_equal(second->name, "x_3");
    assert_ptr_equal(qd_graph_find(graph, "x"), x);
    assert_ptr_equal(qd_graph_find(graph, "x_2"), taken);
    assert_ptr_equal(qd_graph_find(graph, "x_3"), second);
}

static void edits_keep_track_of_uses(void **state)
{
    (void)state;
    qd_value *relu = QD_BUILD(&b, "Relu", x);
    qd_node *sum = QD_BUILD_NODE(&b, "Sum", x, x, NULL);
    assert_int_equal(sum->input_count, 2);
    qd_node_set_input(sum, 4, x);
    assert_null(qd_node_input(sum, 3));
    assert_sound();

    qd_value_redirect(x, relu);
    assert_ptr_equal(sum->inputs[4], relu);
    assert_ptr_equal(qd_value_sole_reader(x), relu->producer);
    assert_null(qd_value_sole_reader(relu));
    assert_sound();

    qd_node_remove(sum);
    assert_null(relu->uses);
    assert_null(qd_value_sole_reader(output(x)));
    assert_ops("Relu");
}

static void attributes_are_replaced_and_told_apart_by_kind(void **state)
{
    (void)state;
    qd_node *node = QD_BUILD_NODE(&b, "Conv", x);
    size_t count;
    qd_attr_set_int(node, "group", 2);
    qd_attr_set_ints(node, "pads", NULL, 0);
    qd_attr_set_float(node, "group", 3);
    assert_int_equal(qd_attr_int(node, "group", 7), 7);
    assert_true(qd_attr_float(node, "group", 0) == 3);
    qd_attr_remove(node, "group");
    assert_null(qd_attr_find(node, "group"));
    assert_non_null(qd_attr_ints(node, "pads", &count));
    assert_int_equal(count, 0);
}

static void any_order_of_nodes_is_sorted(void **state)
{
    (void)state;
    qd_value *values[200] = {x};
    for (size_t i = 1; i < QD_COUNT(values); i++) {
        qd_value *left = values[random_below(i)];
        values[i] = QD_BUILD(&b, "Add", left, values[random_below(i)]);
    }
    assert_ok(qd_graph_sort(graph, &err));
    for (size_t i = 2; i < QD_COUNT(values); i++)
        assert_ptr_equal(values[i - 1]->producer->next, values[i]->producer); /* Nothing had to move. */

    for (int round = 0; round < 50; round++) {
        for (size_t i = 1; i < QD_COUNT(values); i++)
            qd_node_move(values[i]->producer, values[1 + random_below(QD_COUNT(values) - 1)]->producer);
        assert_ok(qd_graph_sort(graph, &err));
        assert_sound();
    }
}

static void a_deep_chain_is_sorted_and_pruned(void **state)
{
    (void)state;
    qd_value *value = x;
    for (int i = 0; i < 100000; i++) {
        b.before = graph->first;
        value = QD_BUILD(&b, "Relu", value);
    }
    assert_ok(qd_graph_sort(graph, &err));
    assert_ptr_equal(graph->last, value->producer);
    qd_graph_prune(graph);
    assert_ops("");
}

static void cycles_and_undefined_values_are_named(void **state)
{
    (void)state;
    qd_node *first = QD_BUILD_NODE(&b, "Relu", qd_value_create(graph, "ghost"));
    qd_value *last = QD_BUILD(&b, "Neg", first->outputs[0]);
    assert_fails(qd_graph_sort(graph, &err), QD_INVALID_MODEL, "(Relu): tensor 'ghost'");
    qd_node_set_input(first, 0, last);
    assert_fails(qd_graph_sort(graph, &err), QD_INVALID_MODEL, "cycle");
    qd_node_set_input(first, 0, x);
    output(qd_value_create(graph, "missing"));
    assert_fails(qd_graph_sort(graph, &err), QD_INVALID_MODEL, "output: tensor 'missing'");
}

static void pruning_keeps_outputs_and_effects(void **state)
{
    (void)state;
    qd_value *unused = qd_build_float(&b, 1);
    qd_value *given = output(qd_build_float(&b, 2));
    QD_BUILD(&b, "Neg", QD_BUILD(&b, "Add", x, unused));
    output(QD_BUILD(&b, "Relu", x));
    qd_value *watched = QD_BUILD(&b, "Exp", x);
    qd_node_set_input(qd_node_create(graph, "Tap", 1, 0, NULL), 0, watched);
    qd_graph_prune(graph);
    assert_ops("Relu Exp Tap");
    assert_null(qd_value_constant(unused));
    assert_non_null(qd_value_constant(given));
}

static void a_clone_outlives_its_source(void **state)
{
    (void)state;
    qd_value *weight = qd_build_float(&b, 5);
    const void *elements = weight->constant.data;
    qd_node *node = QD_BUILD_NODE(&b, "Clip", x, NULL, weight);
    qd_attr_set_string(node, "mode", "edge");
    qd_attr_set(node, &(qd_attr){.name = "value", .kind = QD_ATTR_TENSOR, .count = 1, .tensor = &weight->constant});
    size_t id = output(node->outputs[0])->id;

    qd_graph *source = graph;
    assert_ok(qd_graph_clone(source, &graph, &err));
    qd_graph_destroy(source);
    assert_sound();
    node = graph->values.items[id]->producer;
    assert_ptr_equal(graph->outputs.items[0].value, qd_graph_find(graph, "t_Clip"));
    assert_string_equal(graph->inputs.items[0].dim_names[0], "batch");
    assert_string_equal(qd_attr_string(node, "mode", ""), "edge");
    assert_null(node->inputs[1]);
    assert_ptr_equal(node->inputs[2]->constant.data, elements);
    assert_int_equal(qd_tensor_int(qd_attr_tensor(node, "value"), 0), 5);
}

/* Patterns */

enum {
    X = 1
};

static qd_value *decline(const qd_builder *builder, const qd_match *match)
{
    (void)builder;
    (void)match;
    return NULL;
}

static qd_value *emit_fused(const qd_builder *builder, const qd_match *match)
{
    return QD_BUILD(builder, "Fused", match->values[X]);
}

static const qd_rule rules[] = {
    {QD_OP("Mul", QD_ETC), decline},
    {QD_OP("Mul", QD_ANY(X), QD_OP("Sigmoid", QD_ANY(X))), emit_fused},
    {QD_OP("Div", QD_ANY(X), QD_NUMBER(2)), emit_fused},
    {QD_OP("Clip", QD_ANY(X)), emit_fused},
};

static void assert_rewritten_to(const char *ops)
{
    qd_rewrite(graph, rules, QD_COUNT(rules));
    assert_sound();
    assert_ops(ops);
}

static void a_pattern_matches_either_order(void **state)
{
    (void)state;
    qd_value *y = output(QD_BUILD(&b, "Mul", x, QD_BUILD(&b, "Sigmoid", x)));
    qd_value *z = output(QD_BUILD(&b, "Mul", QD_BUILD(&b, "Sigmoid", y), y));
    assert_rewritten_to("Fused Fused");
    assert_ptr_equal(z->producer->inputs[0], y);
    assert_ptr_equal(y->producer->inputs[0], x);
}

static void inner_values_may_not_escape(void **state)
{
    (void)state;
    output(QD_BUILD(&b, "Mul", x, output(QD_BUILD(&b, "Sigmoid", x))));
    qd_value *shared = QD_BUILD(&b, "Sigmoid", x);
    output(QD_BUILD(&b, "Add", shared, QD_BUILD(&b, "Mul", x, shared)));
    assert_rewritten_to("Sigmoid Mul Sigmoid Mul Add");
}

static void near_misses_are_left_alone(void **state)
{
    (void)state;
    qd_value *two = qd_build_float(&b, 2);
    output(QD_BUILD(&b, "Mul", two, QD_BUILD(&b, "Sigmoid", x)));
    output(QD_BUILD(&b, "Div", two, x));
    output(QD_BUILD(&b, "Div", x, qd_build_float(&b, 2.00001F)));
    output(QD_BUILD(&b, "Div", x, qd_build_constant(&b, "matrix", QD_F32, QD_SHAPE(1, 1), &(float){2})));
    output(QD_BUILD(&b, "Clip", x, two));
    output(QD_BUILD(&b, "Div", x, two));
    assert_rewritten_to("Sigmoid Mul Div Div Div Clip Fused");
}

#define GRAPH_TEST(test) cmocka_unit_test_setup_teardown(test, create_graph, destroy_graph)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_are_checked_before_they_are_multiplied),
        GRAPH_TEST(names_are_made_unique),
        GRAPH_TEST(edits_keep_track_of_uses),
        GRAPH_TEST(attributes_are_replaced_and_told_apart_by_kind),
        GRAPH_TEST(any_order_of_nodes_is_sorted),
        GRAPH_TEST(a_deep_chain_is_sorted_and_pruned),
        GRAPH_TEST(cycles_and_undefined_values_are_named),
        GRAPH_TEST(pruning_keeps_outputs_and_effects),
        GRAPH_TEST(a_clone_outlives_its_source),
        GRAPH_TEST(a_pattern_matches_either_order),
        GRAPH_TEST(inner_values_may_not_escape),
        GRAPH_TEST(near_misses_are_left_alone),
    };
    seed_random();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
