/* Memory plans, sessions, and running out of memory. What the passes make of a graph is tested in tests/python. */
#include "engine/engine.h"
#include "engine/memory_plan.h"
#include "graph/attr.h"
#include "graph/block_rounding.h"
#include "graph/build.h"
#include "onnx/upgrade.h"
#include "ops/blocks/attributes.h"
#include "testing.h"
#include "tests/tools/faults.h"

static qd_error err;
static qd_graph *graph;
static qd_builder b;
static qd_program *program;
static qd_session *session;
static const qd_tensor *outputs;

static int create_graph(void **state)
{
    (void)state;
    graph = qd_graph_create();
    graph->opset = QD_NEWEST_OPSET;
    b = (qd_builder){graph, NULL, "t"};
    return 0;
}

static void close_session(void)
{
    qd_session_destroy(session);
    qd_program_destroy(program);
    session = NULL;
    program = NULL;
}

static int destroy_all(void **state)
{
    (void)state;
    fail_allocations(0, 0);
    close_session();
    qd_graph_destroy(graph);
    release_fenced();
    return 0;
}

static qd_value *input(const char *name, qd_dtype dtype, qd_shape shape)
{
    qd_value *value = qd_value_create(graph, name);
    qd_graph_add_input(graph, &(qd_port){.value = value, .dtype = dtype, .has_shape = true, .shape = shape});
    return value;
}

static void output(qd_value *value)
{
    qd_graph_add_output(graph, &(qd_port){.value = value, .dtype = QD_F32});
}

static qd_status open_session(void)
{
    QD_TRY(qd_program_create(graph, &(qd_compile_options){.proves_batching = true}, &program, &err));
    return qd_session_create(program, NULL, &session, &err);
}

#define RUN(...) qd_session_run(session, (qd_tensor[]){__VA_ARGS__}, &outputs, &err)
#define FLOATS(data, ...) ((qd_tensor){QD_F32, QD_SHAPE(__VA_ARGS__), data, NULL})
#define INTS(...) ((qd_tensor){QD_I64, QD_SHAPE(QD_SHAPE(__VA_ARGS__).rank), (int64_t[]){__VA_ARGS__}, NULL})

static void assert_output(size_t index, qd_tensor want)
{
    assert_string_equal(qd_shape_format(&outputs[index].shape).text, qd_shape_format(&want.shape).text);
    assert_memory_equal(outputs[index].data, want.data, qd_tensor_bytes(&want));
}

/* Memory plans */

static void check_random_plan(size_t longest_life)
{
    qd_memory_plan plan = {0};
    qd_region placed[120];
    size_t step = 0;
    for (size_t i = 0; i < QD_COUNT(placed); i++, step += random_flag()) {
        qd_region *region = &placed[i];
        region->bytes = random_below(8) ? random_below(2000) : 0;
        region->last_step = random_below(20) ? step + random_below(longest_life) : SIZE_MAX;
        assert_true(qd_memory_place(&plan, region->bytes, step, region->last_step, &region->offset));
        assert_int_equal(region->offset % QD_ALIGNMENT, 0);
        assert_true(region->offset + region->bytes <= plan.total_bytes);
        for (const qd_region *other = placed; other < region; other++) {
            size_t end = QD_MIN(region->offset + region->bytes, other->offset + other->bytes);
            assert_true(other->last_step < step || end <= QD_MAX(region->offset, other->offset));
        }
    }
    qd_free(plan.live.items);
}

static void live_regions_never_overlap(void **state)
{
    (void)state;
    for (size_t round = 0; round < 200; round++)
        check_random_plan(1 + round % 20);
}

static void a_chain_needs_two_regions(void **state)
{
    (void)state;
    qd_memory_plan plan = {0};
    size_t offset;
    for (size_t step = 0; step < 50; step++)
        assert_true(qd_memory_place(&plan, 1024, step, step + 1, &offset));
    assert_int_equal(plan.total_bytes, 2048);
    qd_free(plan.live.items);
}

/* Sessions */

static float six[] = {1, 2, 3, 4, 5, 6};
static float negated_six[] = {-1, -2, -3, -4, -5, -6};

static void a_view_keeps_its_source_alive(void **state)
{
    (void)state;
    qd_value *x = input("x", QD_F32, QD_SHAPE(1, 2));
    qd_value *view = QD_BUILD(&b, "Flatten", QD_BUILD(&b, "Flatten", QD_BUILD(&b, "Neg", x)));
    qd_value *doubled = QD_BUILD(&b, "Add", x, x);
    output(QD_BUILD(&b, "Add", QD_BUILD(&b, "Mul", doubled, doubled), view));
    output(QD_BUILD(&b, "Flatten", doubled));
    output(x);
    output(qd_build_float(&b, 7));
    assert_ok(open_session());
    assert_ok(RUN(FLOATS(six, 1, 2)));
    assert_output(0, FLOATS(((float[]){3, 14}), 1, 2));
    assert_output(1, FLOATS(((float[]){2, 4}), 1, 2));
    assert_output(2, FLOATS(six, 1, 2));
    assert_int_equal(qd_tensor_int(&outputs[3], 0), 7);
}

/* Runs x times its length, and returns the number of allocations that this took. */
static size_t run_with_length(size_t length)
{
    float *x = fenced_floats(length, -1, 1);
    float *want = fenced(length, sizeof *want);
    for (size_t i = 0; i < length; i++)
        want[i] = x[i] * (float)length;
    size_t before = faults->calls;
    assert_ok(RUN(FLOATS(x, (int64_t)length)));
    assert_output(0, FLOATS(want, (int64_t)length));
    release_fenced();
    return faults->calls - before;
}

static void recent_shapes_are_remembered(void **state)
{
    (void)state;
    qd_value *x = input("x", QD_F32, QD_SHAPE(-1));
    qd_value *length = qd_build_cast(&b, QD_BUILD(&b, "Shape", x), QD_F32);
    output(QD_BUILD(&b, "Mul", x, length));
    assert_ok(open_session());

    run_with_length(0);
    for (size_t size = 1; size <= 100; size++) {
        assert_true(run_with_length(size) > 0);
        assert_int_equal(run_with_length(size / 8 * 8), 0);
        assert_int_equal(run_with_length(0), 0);
    }
    assert_true(run_with_length(1) > 0);
    for (int round = 0; round < 500; round++)
        run_with_length(random_below(24));

    /* Inputs that keep growing by one push nothing out. */
    run_with_length(0);
    for (size_t size = 200; size < 240; size++)
        run_with_length(size);
    assert_int_equal(run_with_length(0), 0);
}

/* Gather(-Reshape(x, shape), indices), and the negation too: `shape` is data, so nothing can be planned. */
static void open_late_session(void)
{
    qd_value *x = input("x", QD_F32, QD_SHAPE(-1));
    qd_value *negated = QD_BUILD(&b, "Neg", QD_BUILD(&b, "Reshape", x, input("shape", QD_I64, QD_SHAPE(-1))));
    output(QD_BUILD(&b, "Gather", negated, input("indices", QD_I64, QD_SHAPE(1))));
    output(QD_BUILD(&b, "Flatten", negated));
    assert_ok(open_session());
}

static void shapes_may_depend_on_data(void **state)
{
    (void)state;
    open_late_session();
    for (int round = 0; round < 2; round++) {
        assert_ok(RUN(FLOATS(six, 6), INTS(2, 3), INTS(1)));
        assert_output(0, FLOATS(negated_six + 3, 1, 3));
        assert_output(1, FLOATS(negated_six, 2, 3));
        assert_ok(RUN(FLOATS(six, 6), INTS(3, 2), INTS(1)));
        assert_output(0, FLOATS(negated_six + 2, 1, 2));
        assert_ok(RUN(FLOATS(six, 4), INTS(4), INTS(-1)));
        assert_output(0, FLOATS(negated_six + 3, 1));
        assert_output(1, FLOATS(negated_six, 4, 1));
    }
}

static void assert_late_session_works(void)
{
    assert_ok(RUN(FLOATS(six, 6), INTS(2, 3), INTS(0)));
    assert_output(0, FLOATS(negated_six, 1, 3));
}

static void a_session_survives_errors(void **state)
{
    (void)state;
    open_late_session();
    assert_fails(RUN(INTS(1), INTS(2, 3), INTS(0)), QD_INVALID_DATA, "'x' must be float32");
    assert_late_session_works();
    assert_fails(RUN(FLOATS(six, 2, 3), INTS(2, 3), INTS(0)), QD_INVALID_DATA, "'x' has shape [2, 3]");
    assert_late_session_works();
    assert_fails(RUN(FLOATS(six, 6), INTS(2, 4), INTS(0)), QD_INVALID_DATA, "(Reshape)");
    assert_late_session_works();
    assert_fails(RUN(FLOATS(six, 6), INTS(2, 3), INTS(2)), QD_INVALID_DATA, "(Gather)");
    assert_late_session_works();
}

static void shapes_that_cannot_be_bound_leave_the_others(void **state)
{
    (void)state;
    qd_value *x = input("x", QD_F32, QD_SHAPE(-1));
    output(QD_BUILD(&b, "MatMul", x, input("y", QD_F32, QD_SHAPE(-1))));
    assert_ok(open_session());
    for (int round = 0; round < 2; round++) {
        assert_fails(RUN(FLOATS(six, 2), FLOATS(six, 3)), QD_INVALID_DATA, "cannot be multiplied");
        assert_ok(RUN(FLOATS(six, 3), FLOATS(six, 3)));
        assert_int_equal(qd_tensor_int(&outputs[0], 0), 14);
    }
}

static void assert_a_new_session_agrees(const qd_tensor *inputs, qd_status status)
{
    qd_session *fresh;
    const qd_tensor *wanted;
    assert_ok(qd_session_create(program, NULL, &fresh, &err));
    assert_int_equal(qd_session_run(fresh, inputs, &wanted, &err), status);
    for (size_t i = 0; status == QD_OK && i < graph->outputs.count; i++)
        assert_output(i, wanted[i]);
    qd_session_destroy(fresh);
}

/* Between them, these shapes make a step a view or a copy, a result small enough to keep or not, and a join fail. */
static void old_bindings_are_made_to_fit_new_shapes(void **state)
{
    (void)state;
    qd_value *past = input("past", QD_F32, QD_SHAPE(-1, -1));
    qd_value *token = QD_BUILD(&b, "Neg", input("token", QD_F32, QD_SHAPE(-1, -1)));
    qd_node *present = QD_BUILD_NODE(&b, "Concat", past, token);
    qd_attr_set_int(present, "axis", 0);
    qd_value *shape = QD_BUILD(&b, "Shape", present->outputs[0]);
    qd_value *area = QD_BUILD(&b, "Mul", shape, qd_build_ints(&b, (int64_t[]){40, 40}, 2));
    output(present->outputs[0]);
    output(QD_BUILD(&b, "Neg", QD_BUILD(&b, "Transpose", token)));
    output(QD_BUILD(&b, "ReduceSum", QD_BUILD(&b, "Expand", qd_build_float(&b, 1), area)));
    output(QD_BUILD(&b, "Neg", QD_BUILD(&b, "NonZero", past)));
    assert_ok(open_session());

    float *elements = fenced_floats(100, -1, 1);
    for (int round = 0; round < 300; round++) {
        int64_t width = random_int(1, 3);
        qd_tensor inputs[] = {FLOATS(elements, random_int(0, 20), width + (random_below(30) == 0)),
                              FLOATS(elements + 70, random_int(1, 2), width)};
        assert_a_new_session_agrees(inputs, qd_session_run(session, inputs, &outputs, &err));
    }
}

static void an_empty_result_needs_no_scratch(void **state)
{
    (void)state;
    qd_node *softmax = QD_BUILD_NODE(&b, "Softmax", input("x", QD_F32, QD_SHAPE(-1, -1, 2)));
    qd_attr_set_int(softmax, "axis", 1);
    output(softmax->outputs[0]);
    assert_ok(open_session());
    assert_ok(RUN(FLOATS(six, 0, INT64_C(1) << 42, 2)));
    assert_output(0, FLOATS(six, 0, INT64_C(1) << 42, 2));
}

/* Running out of memory */

static qd_value *through_codes(qd_value *value)
{
    qd_value *scale = qd_build_float(&b, 0.05F);
    qd_value *zero_point = qd_build_constant(&b, "zero", QD_U8, QD_SCALAR_SHAPE, &(uint8_t){128});
    return QD_BUILD(&b, "DequantizeLinear", QD_BUILD(&b, "QuantizeLinear", value, scale, zero_point), scale,
                    zero_point);
}

static qd_value *weights(qd_shape shape)
{
    return qd_build_constant(&b, "weights", QD_F32, shape, fenced_floats(qd_shape_count(&shape), -0.5F, 0.5F));
}

static qd_value *gate_and_attend(qd_value *x)
{
    qd_value *y = QD_BUILD(&b, "Mul", QD_BUILD(&b, "Mul", x, QD_BUILD(&b, "Sigmoid", x)), x);
    qd_node *keys = QD_BUILD_NODE(&b, "Transpose", QD_BUILD(&b, "Reshape", y, QD_BUILD(&b, "Shape", x)));
    qd_attr_set_ints(keys, "perm", (int64_t[]){0, 1, 3, 2}, 4);
    return QD_BUILD(&b, "MatMul", QD_BUILD(&b, "Softmax", QD_BUILD(&b, "MatMul", y, keys->outputs[0])), y);
}

/* Adds a row of a tied table that is large enough to be held narrow, and the signs of a product with that. */
static qd_value *through_float16(qd_value *x)
{
    static uint16_t ones[4096 * 4] = {0x3c00, 0x3c00};
    qd_value *table = qd_build_constant(&b, "table", QD_F16, QD_SHAPE(4096, 4), ones);
    qd_value *row = QD_BUILD(&b, "Gather", table, qd_build_ints(&b, &(int64_t){0}, 1));
    qd_value *y = QD_BUILD(&b, "Add", qd_build_cast(&b, x, QD_F16), row);
    qd_value *scores = QD_BUILD(&b, "MatMul", y, QD_BUILD(&b, "Transpose", table));
    qd_value *signs = QD_BUILD(&b, "Sign", QD_BUILD(&b, "ReduceMax", scores));
    return qd_build_cast(&b, QD_BUILD(&b, "Add", y, signs), QD_F32);
}

/* Something for every pass to do. */
static qd_value *build_layers(void)
{
    qd_value *x = through_codes(input("x", QD_F32, QD_SHAPE(1, 4, 2, 2)));
    qd_value *y = QD_BUILD(&b, "Conv", x, through_codes(weights(QD_SHAPE(4, 4, 1, 1))));
    y = through_codes(QD_BUILD(&b, "Add", through_codes(QD_BUILD(&b, "Relu", y)), x));
    y = QD_BUILD(&b, "GlobalAveragePool", QD_BUILD(&b, "Add", y, input("offsets", QD_F32, QD_SHAPE(2))));
    y = gate_and_attend(y);
    y = through_codes(through_float16(QD_BUILD(&b, "Flatten", through_codes(y))));
    qd_value *bias = weights(QD_SHAPE(6));
    qd_node *gemm = QD_BUILD_NODE(&b, "Gemm", y, through_codes(weights(QD_SHAPE(6, 4))), bias);
    qd_attr_set_int(gemm, "transB", 1);
    qd_attr_set_float(gemm, "alpha", 2);
    y = QD_BUILD(&b, "Transpose", gemm->outputs[0]);
    return through_codes(QD_BUILD(&b, "Mul", y, qd_build_float(&b, 0.5F)));
}

/* Those, and a shape that depends on data. */
static void build_network(void)
{
    qd_value *y = build_layers();
    output(QD_BUILD(&b, "Softmax", QD_BUILD(&b, "Reshape", y, input("shape", QD_I64, QD_SHAPE(2)))));
}

/* Along axis 1. */
static qd_value *through_boxes(qd_value *x)
{
    qd_node *pack = qd_node_create(graph, QD_QUANTIZE_BFP, 1, 3, NULL);
    qd_node_set_input(pack, 0, x);
    for (size_t slot = 0; slot < pack->output_count; slot++)
        qd_node_set_output(pack, slot, qd_build_value(&b, "packed"));
    qd_node *unpack = qd_build_node(&b, QD_DEQUANTIZE_BFP, pack->outputs, pack->output_count);
    qd_block_attributes_write(pack, qd_block_format_find("msfp12"), 1);
    qd_block_attributes_write(unpack, qd_block_format_find("msfp12"), 1);
    return unpack->outputs[0];
}

/* A network of its own, with the same ports, since a sweep takes the square of a network's size. */
static void build_network_in_boxes(void)
{
    qd_value *x = QD_BUILD(&b, "Flatten", input("x", QD_F32, QD_SHAPE(1, 4, 2, 2)));
    qd_value *pixel = through_boxes(QD_BUILD(&b, "Unsqueeze", x, qd_build_ints(&b, &(int64_t){2}, 1)));
    qd_value *y = QD_BUILD(&b, "Conv", pixel, through_boxes(weights(QD_SHAPE(2, 16, 1))));
    qd_value *row = through_boxes(QD_BUILD(&b, "Flatten", y));
    qd_node *gemm = QD_BUILD_NODE(&b, "Gemm", row, through_boxes(weights(QD_SHAPE(6, 2))));
    qd_attr_set_int(gemm, "transB", 1);
    input("offsets", QD_F32, QD_SHAPE(2));
    output(QD_BUILD(&b, "Reshape", gemm->outputs[0], input("shape", QD_I64, QD_SHAPE(2))));
}

static float image[16] = {3, -1, 4, 1, -5, 2, 2, -6, 5, 3, -5, 0, 1, 4, 2, -3};

static qd_status run_network(void)
{
    return RUN(FLOATS(image, 1, 4, 2, 2), FLOATS(six, 2), INTS(2, 3));
}

static void a_warm_run_neither_allocates_nor_copies(void **state)
{
    (void)state;
    output(QD_BUILD(&b, "Softmax", build_layers()));
    output(QD_BUILD(&b, "Flatten", qd_graph_find(graph, "x")));
    assert_ok(open_session());
    assert_ok(RUN(FLOATS(image, 1, 4, 2, 2), FLOATS(six, 2)));

    float *other_image = fenced_floats(QD_COUNT(image), -1, 1);
    size_t before = faults->calls;
    assert_ok(RUN(FLOATS(other_image, 1, 4, 2, 2), FLOATS(six, 2)));
    assert_int_equal(faults->calls, before);
    assert_ptr_equal(outputs[1].data, other_image);
}

/* Many layers share each matrix, so it may go only when the last of them has packed it, on whichever thread. */
static void weights_may_be_packed_on_threads(void **state)
{
    (void)state;
    qd_value *matrices[] = {weights(QD_SHAPE(4, 4)), weights(QD_SHAPE(4, 4))};
    qd_value *y = input("x", QD_F32, QD_SHAPE(4, 4));
    for (size_t layer = 0; layer < 64; layer++)
        y = QD_BUILD(&b, "Sin", QD_BUILD(&b, "MatMul", y, matrices[layer % 2]));
    output(y);
    assert_ok(open_session());
    assert_ok(RUN(FLOATS(image, 4, 4)));
    float want[QD_COUNT(image)];
    memcpy(want, outputs[0].data, sizeof want);

    qd_compile_options options = {0};
    assert_ok(qd_threads_create(3, &options.threads, &err));
    for (int round = 0; round < 20; round++) {
        close_session();
        assert_ok(qd_program_create(graph, &options, &program, &err));
        assert_null(qd_program_graph(program)->first->inputs[1]->constant.data);
        assert_ok(qd_session_create(program, NULL, &session, &err));
        assert_ok(RUN(FLOATS(image, 4, 4)));
        assert_output(0, FLOATS(want, 4, 4));
    }
    qd_threads_destroy(options.threads);
}

/* Compiles and runs with some allocations failing. Returns false if it did not get as far as those. */
static bool survive(size_t first, size_t last, float *want)
{
    fail_allocations(first, last);
    qd_status status = open_session();
    if (status == QD_OK)
        status = run_network();
    bool has_failed = faults->calls >= first;
    fail_allocations(0, 0);
    assert_int_equal(status, has_failed ? QD_OUT_OF_MEMORY : QD_OK);
    if (session) {
        assert_ok(run_network());
        assert_output(0, FLOATS(want, 2, 3));
    }
    close_session();
    return has_failed;
}

static void prepare_sweep(float want[6])
{
    assert_ok(open_session());
    assert_ok(run_network());
    memcpy(want, outputs[0].data, 6 * sizeof *want);
    close_session();
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    float want[6];
    build_network();
    /* Not in the network itself, since its many nodes would make the next test four times as long. */
    output(qd_build_block_rounding(&b, qd_graph_find(graph, "x"), qd_block_format_find("mx9"), 1));
    prepare_sweep(want);
    size_t number = 1;
    while (survive(number, number, want) && survive(number, SIZE_MAX, want))
        number++;
    assert_true(number > 20);
}

/* A graph's arena seldom asks for memory. A name of growing length moves the moment at which it does through all the
 * compiler's passes. */
static void sweep_passes(void)
{
    static char name[32 * 1024];
    float want[6];
    prepare_sweep(want);
    graph->name = name;
    for (size_t length = 0; length < sizeof name; length += 256) {
        memset(name, 'n', length);
        for (size_t number = 1; survive(number, number, want);)
            number++;
    }
}

static void a_pass_may_run_out_of_memory_anywhere(void **state)
{
    (void)state;
    build_network();
    sweep_passes();
}

static void so_may_the_lowering_of_block_formats(void **state)
{
    (void)state;
    build_network_in_boxes();
    sweep_passes();
}

#define GRAPH_TEST(test) cmocka_unit_test_setup_teardown(test, create_graph, destroy_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_regions_never_overlap),
        cmocka_unit_test(a_chain_needs_two_regions),
        GRAPH_TEST(a_view_keeps_its_source_alive),
        GRAPH_TEST(recent_shapes_are_remembered),
        GRAPH_TEST(shapes_may_depend_on_data),
        GRAPH_TEST(a_session_survives_errors),
        GRAPH_TEST(shapes_that_cannot_be_bound_leave_the_others),
        GRAPH_TEST(old_bindings_are_made_to_fit_new_shapes),
        GRAPH_TEST(an_empty_result_needs_no_scratch),
        GRAPH_TEST(a_warm_run_neither_allocates_nor_copies),
        GRAPH_TEST(weights_may_be_packed_on_threads),
        GRAPH_TEST(any_allocation_may_fail),
        GRAPH_TEST(a_pass_may_run_out_of_memory_anywhere),
        GRAPH_TEST(so_may_the_lowering_of_block_formats),
    };
    seed_random();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
