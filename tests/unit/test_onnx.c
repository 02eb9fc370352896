/* The ONNX reader, writer and upgrader: round trips, and files that are damaged in every small way. */
#include "base/file.h"
#include "base/numbers.h"
#include "graph/attr.h"
#include "graph/build.h"
#include "onnx/onnx.h"
#include "onnx/upgrade.h"
#include "testing.h"

static char folder[] = "/tmp/quantd-test-XXXXXX";
static char first_path[PATH_MAX];
static char second_path[PATH_MAX];
static qd_error err;

static int make_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder) || qd_path_format(first_path, &err, "%s/first", folder) != QD_OK ||
           qd_path_format(second_path, &err, "%s/second", folder) != QD_OK;
}

static int remove_folder(void **state)
{
    (void)state;
    unlink(first_path);
    unlink(second_path);
    return rmdir(folder);
}

static qd_graph *graph_with_input(int64_t opset)
{
    qd_graph *graph = qd_graph_create();
    graph->opset = opset;
    qd_graph_add_input(graph,
                       &(qd_port){qd_value_create(graph, "x"), QD_F32, true, QD_SHAPE(-1, 2), .dim_names = {"n"}});
    return graph;
}

/* It has every kind of attribute, an omitted input, another domain and an unknown field. */
static qd_graph *sample_graph(void)
{
    static const uint8_t doc_string[] = {6 << 3 | 2, 2, 'h', 'i'};
    qd_graph *graph = graph_with_input(8);
    qd_builder b = {graph, NULL, "s"};
    qd_value *weight = qd_build_constant(&b, "weight", QD_F32, QD_SHAPE(2, 2), (float[]){1, 2, 3, 4});
    qd_node *clip = QD_BUILD_NODE(&b, "Clip", QD_BUILD(&b, "MatMul", qd_graph_find(graph, "x"), weight));
    qd_attr_set_float(clip, "max", 6);
    qd_node *softmax = QD_BUILD_NODE(&b, "Softmax", clip->outputs[0]);
    qd_attr_set_int(softmax, "axis", 0);
    softmax->opaque = (qd_opaque){doc_string, sizeof doc_string};

    qd_value *flags = qd_build_constant(&b, "flags", QD_BOOL, QD_SHAPE(3), (uint8_t[]){1, 0, 1});
    qd_node *other = QD_BUILD_NODE(&b, "com.example:Other", softmax->outputs[0], NULL, flags);
    qd_attr_set_string(other, "mode", "odd");
    qd_attr_set_ints(other, "axes", (int64_t[]){-1, INT64_MAX}, 2);
    qd_attr_set(other, &(qd_attr){"gains", QD_ATTR_FLOATS, 2, .floats = (float[]){0.5F, 2}});
    qd_attr_set(other, &(qd_attr){"names", QD_ATTR_STRINGS, 2, .strings = (const char *[]){"", "b"}});
    qd_attr_set(other, &(qd_attr){"table", QD_ATTR_TENSOR, 1, .tensor = &weight->constant});
    qd_graph_add_output(graph, &(qd_port){.value = other->outputs[0], .dtype = QD_F32});
    return graph;
}

/* The bytes of the sample, on the heap. */
static qd_buffer *sample_file(void)
{
    qd_graph *graph = sample_graph();
    assert_ok(qd_onnx_save(graph, first_path, &err));
    qd_graph_destroy(graph);
    qd_buffer *mapped;
    assert_ok(qd_buffer_map(first_path, &mapped, &err));
    qd_buffer *copy = qd_buffer_create(mapped->bytes);
    memcpy(copy->data, mapped->data, mapped->bytes);
    qd_buffer_release(mapped);
    return copy;
}

static qd_status load_bytes(const void *data, size_t bytes, qd_graph **graph)
{
    *graph = NULL;
    assert_ok(qd_file_write(first_path, data, bytes, QD_NO_SYNC, &err));
    return qd_onnx_load(first_path, graph, &err);
}

static void a_model_survives_a_round_trip(void **state)
{
    (void)state;
    qd_buffer *file = sample_file();
    qd_graph *graph;
    assert_ok(load_bytes(file->data, file->bytes, &graph));
    assert_string_equal(graph->inputs.items[0].dim_names[0], "n");
    assert_false(graph->outputs.items[0].has_shape);
    assert_string_equal(graph->last->op, "com.example:Other");
    assert_null(graph->last->inputs[1]);
    assert_true(qd_tensor_number(qd_attr_tensor(graph->last, "table"), 3) == 4);
    assert_memory_equal(graph->last->previous->opaque.data, "\x32\2hi", 4);

    qd_buffer *again;
    assert_ok(qd_onnx_save(graph, second_path, &err));
    assert_ok(qd_buffer_map(second_path, &again, &err));
    assert_int_equal(again->bytes, file->bytes);
    assert_memory_equal(again->data, file->data, file->bytes);
    qd_buffer_release(again);
    qd_buffer_release(file);
    qd_graph_destroy(graph);
}

static void a_weight_is_mapped_if_it_is_aligned_and_copied_if_not(void **state)
{
    (void)state;
    const int64_t numbers[] = {1, -2, INT64_MIN};
    const qd_tensor tensor = {QD_I64, QD_SHAPE(3), (void *)numbers, NULL};
    size_t mapped = 0;
    for (size_t shift = 0; shift < sizeof(int64_t); shift++) {
        qd_tensor loaded;
        assert_ok(qd_onnx_save_tensor(&tensor, &"12345678"[shift], first_path, &err));
        assert_ok(qd_onnx_load_tensor(first_path, &loaded, &err));
        assert_int_equal((uintptr_t)loaded.data % sizeof(int64_t), 0);
        assert_memory_equal(loaded.data, numbers, sizeof numbers);
        mapped += loaded.buffer->mapped;
        qd_tensor_deinit(&loaded);
    }
    assert_int_equal(mapped, 1);
}

static void every_truncation_is_named(void **state)
{
    (void)state;
    qd_buffer *file = sample_file();
    size_t loaded = 0;
    for (size_t bytes = 1; bytes < file->bytes; bytes++) {
        qd_graph *graph;
        if (load_bytes(file->data, bytes, &graph) == QD_OK)
            loaded++;
        else if (err.status != QD_INVALID_MODEL || !strstr(err.message, "truncated"))
            fail_msg("at %zu bytes: %s", bytes, err.message);
        qd_graph_destroy(graph);
    }
    /* The one that loses just the import of the second domain. */
    assert_int_equal(loaded, 1);
    qd_buffer_release(file);
}

static void use_if_sound(const uint8_t *data, size_t bytes, size_t *sound)
{
    qd_graph *graph;
    qd_status status = load_bytes(data, bytes, &graph);
    if (status == QD_OK)
        status = qd_onnx_upgrade(graph, QD_NEWEST_OPSET, &err);
    if (status == QD_OK)
        status = qd_onnx_save(graph, second_path, &err);
    qd_graph_destroy(graph);
    if (status != QD_OK) {
        assert_true(status == QD_INVALID_MODEL || status == QD_UNSUPPORTED);
        return;
    }
    assert_ok(qd_onnx_load(second_path, &graph, &err));
    qd_graph_destroy(graph);
    ++*sound;
}

static void mutated_files_are_refused_or_usable(void **state)
{
    (void)state;
    const size_t rounds = 4000;
    qd_buffer *file = sample_file();
    uint8_t *mutant = qd_alloc(file->bytes, 1);
    seed_random();
    size_t sound = 0;
    for (size_t round = 0; round < rounds; round++) {
        memcpy(mutant, file->data, file->bytes);
        mutate(mutant, file->bytes, round);
        use_if_sound(mutant, file->bytes, &sound);
    }
    assert_in_range(sound, rounds / 50, rounds / 2);
    qd_free(mutant);
    qd_buffer_release(file);
}

/* Puts a tag and a length before the bytes from `at` to `end`. */
static uint8_t *wrap(uint8_t *at, const uint8_t *end, unsigned field_number)
{
    size_t length = (size_t)(end - at);
    *--at = (uint8_t)(length >> 14);
    *--at = (uint8_t)(length >> 7 | 0x80);
    *--at = (uint8_t)(length | 0x80);
    *--at = (uint8_t)(field_number << 3 | 2);
    return at;
}

static void deep_nesting_is_refused(void **state)
{
    (void)state;
    const size_t levels = 50000;
    uint8_t *bytes = qd_alloc(3 * levels + 1, 4);
    uint8_t *end = bytes + (3 * levels + 1) * 4;
    uint8_t *at = end;
    for (size_t level = 0; level < levels; level++)
        at = wrap(wrap(wrap(at, end, 6), end, 5), end, 1); /* A graph in an attribute in a node. */
    at = wrap(at, end, 7);

    qd_graph *graph;
    assert_int_equal(load_bytes(at, (size_t)(end - at), &graph), QD_INVALID_MODEL);
    assert_non_null(strstr(err.message, "nested"));
    qd_free(bytes);
}

static void a_model_past_two_gibibytes_is_not_written_as_one_file(void **state)
{
    (void)state;
    qd_graph *graph = graph_with_input(13);
    qd_builder b = {graph, NULL, "s"};
    /* Its elements are never read. */
    qd_value *huge = qd_build_tensor(&b, "huge", &(qd_tensor){QD_U8, QD_SHAPE(INT64_C(1) << 31), folder, NULL});
    qd_graph_add_output(graph, &(qd_port){.value = huge, .dtype = QD_U8});
    unlink(second_path);
    qd_onnx_draft draft = {0};
    const qd_onnx_target target = {second_path, .external_data = QD_EXTERNAL_DATA_NEVER};
    assert_int_equal(qd_onnx_draft_write(&draft, graph, &target, &err), QD_UNSUPPORTED);
    qd_onnx_draft_deinit(&draft);
    assert_int_not_equal(access(second_path, F_OK), 0);
    qd_graph_destroy(graph);
}

static void softmax_on_a_known_last_axis_is_not_wrapped(void **state)
{
    (void)state;
    qd_graph *graph = graph_with_input(11);
    qd_value *x = qd_graph_find(graph, "x");
    x->rank = 2;
    qd_node *softmax = QD_BUILD_NODE(&((qd_builder){graph, NULL, "s"}), "Softmax", x);
    assert_ok(qd_onnx_upgrade(graph, 13, &err));
    assert_ptr_equal(graph->first, graph->last);
    assert_int_equal(qd_attr_int(softmax, "axis", 0), -1);
    assert_int_equal(graph->ir_version, 7);
    qd_graph_destroy(graph);
}

static void add_malformed_node(qd_graph *graph, const char *op)
{
    static const char *const names[] = {"axis", "axes", "min", "value", "pads", "k", "scales", "mode", "num_groups"};
    qd_value *const choices[] = {NULL, qd_graph_find(graph, "x"), qd_build_float(&(qd_builder){graph, NULL, "s"}, 2)};
    size_t input_count = random_below(4);
    qd_node *node = qd_node_create(graph, op, input_count, random_below(3), NULL);
    for (size_t slot = 0; slot < node->input_count; slot++)
        qd_node_set_input(node, slot, choices[random_below(QD_COUNT(choices))]);
    for (size_t slot = 0; slot < node->output_count; slot++)
        qd_node_set_output(node, slot, random_below(4) ? qd_value_create(graph, "y") : NULL);
    for (size_t i = 0; i < QD_COUNT(names); i++) {
        size_t kind = random_below(6);
        if (kind == 0)
            qd_attr_set_int(node, names[i], random_below(2) ? INT64_MIN : 2);
        else if (kind == 1)
            qd_attr_set_float(node, names[i], 1);
        else if (kind == 2)
            qd_attr_set_ints(node, names[i], (int64_t[]){1}, random_below(2));
    }
}

static void upgrading_survives_malformed_nodes(void **state)
{
    (void)state;
    static const char *const ops[] = {"BatchNormalization",
                                      "Clip",
                                      "DFT",
                                      "Dropout",
                                      "GroupNormalization",
                                      "Pad",
                                      "ReduceSum",
                                      "Resize",
                                      "Slice",
                                      "Softmax",
                                      "Split",
                                      "TopK",
                                      "Upsample"};
    seed_random();
    qd_graph *graph = graph_with_input(QD_OLDEST_OPSET);
    for (size_t i = 0; i < 200 * QD_COUNT(ops); i++)
        add_malformed_node(graph, ops[i % QD_COUNT(ops)]);
    assert_ok(qd_onnx_upgrade(graph, QD_NEWEST_OPSET, &err));
    assert_ok(qd_graph_sort(graph, &err));
    qd_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_survives_a_round_trip),
        cmocka_unit_test(a_weight_is_mapped_if_it_is_aligned_and_copied_if_not),
        cmocka_unit_test(every_truncation_is_named),
        cmocka_unit_test(mutated_files_are_refused_or_usable),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(a_model_past_two_gibibytes_is_not_written_as_one_file),
        cmocka_unit_test(softmax_on_a_known_last_axis_is_not_wrapped),
        cmocka_unit_test(upgrading_survives_malformed_nodes),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
