/* A model, bare or in an archive: read, compiled, and run on made-up inputs. */
#include "engine/engine.h"
#include "kernels/isa.h"
#include "onnx/onnx.h"
#include "ops/shared/convert.h"
#include "quant/job.h"
#include "tests/fuzz/archives.h"
#include "tests/fuzz/elements.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/onnx_mutator.h"

const size_t fuzz_memory_bytes = 4 << 20;

enum {
    MOST_INPUT_ELEMENTS = 1 << 15
};

/* How a model is tried. The first letter of its graph's name decides, so that an input is a plain model. */
typedef struct manner {
    bool no_fusion;
    bool is_wild;     /* Whether its inputs have extreme elements. */
    const char *tier; /* Where the CPU lacks it, or it is NULL, the best. */
    int64_t free_size;
} manner;

static manner manner_of(const qd_graph *graph)
{
    static const char *const tiers[] = {NULL, "avx2", "scalar", NULL};
    static const int64_t free_sizes[] = {2, 1, 0, 5};
    unsigned bits = graph->name ? (unsigned char)graph->name[0] : 0;
    return (manner){bits & 1, bits & 2, tiers[(bits >> 2) & 3], free_sizes[(bits >> 4) & 3]};
}

static bool make_input(const qd_port *port, manner how, dice *d, qd_tensor *input)
{
    qd_shape shape = port->has_shape ? port->shape : QD_SHAPE(-1, 3);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = how.free_size;

    qd_error err;
    if (!qd_dtype_is_supported(port->dtype) || qd_shape_check(&shape, QD_INVALID_DATA, &err) != QD_OK ||
        qd_shape_count(&shape) > MOST_INPUT_ELEMENTS || qd_tensor_init(input, port->dtype, &shape, &err) != QD_OK)
        return false;
    ptrdiff_t count = (ptrdiff_t)qd_tensor_count(input);
    for (ptrdiff_t i = 0; i < count; i++)
        (how.is_wild && one_in(d, 4) ? set_wild_element : set_tame_element)(d, input->dtype, qd_element(input, i));
    return true;
}

static void destroy_feed(qd_tensor *feed, const qd_graph *graph)
{
    for (size_t i = 0; feed && i < graph->inputs.count; i++)
        qd_tensor_deinit(&feed[i]);
    qd_free(feed);
}

/* NULL if some input is too large, or of no type that can be fed. */
static qd_tensor *create_feed(const qd_graph *graph, manner how)
{
    qd_tensor *feed = QD_NEW_ARRAY(qd_tensor, graph->inputs.count);
    dice d = {0};
    for (size_t i = 0; feed && i < graph->inputs.count; i++) {
        if (!make_input(&graph->inputs.items[i], how, &d, &feed[i])) {
            destroy_feed(feed, graph);
            return NULL;
        }
    }
    return feed;
}

/* As when a job is submitted. */
static void try_checks(const char *path, const qd_graph *graph, manner how)
{
    qd_error err = {0};
    json_t *config;
    if (!fuzz_passed(qd_job_check(&(qd_job_spec){.model.path = path}, &config, &err), &err))
        return;
    json_decref(config);
    qd_tensor *feed = create_feed(graph, how);
    if (feed)
        fuzz_passed(qd_engine_check_inputs(graph, feed, &err), &err);
    destroy_feed(feed, graph);
}

static bool try_run(qd_session *session, const qd_graph *graph, manner how)
{
    qd_error err = {0};
    qd_tensor *feed = create_feed(graph, how);
    const qd_tensor *outputs;
    bool has_run = feed && fuzz_passed(qd_session_run(session, feed, &outputs, &err), &err);
    for (size_t i = 0; has_run && i < graph->outputs.count; i++)
        fuzz_touch(outputs[i].data, qd_tensor_bytes(&outputs[i]));
    destroy_feed(feed, graph);
    return has_run;
}

static bool has_free_size(const qd_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i].shape.rank; axis++)
            if (graph->inputs.items[i].shape.dims[axis] < 0)
                return true;
    return false;
}

/* The third of three growing runs updates a binding in place. */
static void try_runs(const qd_program *program, manner how)
{
    qd_error err = {0};
    qd_session *session;
    if (!fuzz_passed(qd_session_create(program, NULL, &session, &err), &err))
        return;
    const qd_graph *graph = qd_program_graph(program);
    for (int runs = has_free_size(graph) ? 3 : 1; runs > 0 && try_run(session, graph, how); runs--)
        how.free_size++;
    qd_session_destroy(session);
}

/* Where they lie in the file, a read past the end of a weight would go unseen. */
static void move_weights_to_heap(qd_graph *graph)
{
    for (size_t id = 0; id < graph->values.count; id++) {
        const qd_tensor *weight = qd_value_constant(graph->values.items[id]);
        qd_tensor copy;
        if (weight && qd_tensor_copy(weight, &copy, &(qd_error){0}) == QD_OK)
            qd_value_set_constant(graph->values.items[id], &copy);
    }
}

void fuzz_target(const uint8_t *data, size_t bytes)
{
    qd_error err = {0};
    const char *path = fuzz_file(data, bytes);
    qd_graph *graph;
    if (!fuzz_passed(qd_onnx_load(path, &graph, &err), &err))
        return;
    move_weights_to_heap(graph);

    manner how = manner_of(graph);
    fuzz_require(qd_isa_select(how.tier, &err) == QD_OK || qd_isa_select(NULL, &err) == QD_OK, "there is a tier");
    if (how.no_fusion)
        try_checks(path, graph, how);
    const qd_compile_options options = {.no_fusion = how.no_fusion, .proves_batching = !how.no_fusion};
    qd_program *program;
    if (fuzz_passed(qd_program_consume(graph, &options, &program, &err), &err)) {
        try_runs(program, how);
        qd_program_destroy(program);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed)
{
    dice d = {seed};
    size_t changed_bytes = one_in(&d, 12) ? 0 : mutate_onnx(&d, data, bytes, most_bytes);
    return changed_bytes > 0 ? changed_bytes : mutate_archive(&d, data, bytes, most_bytes);
}
