/* An inference request: JSON, and then maybe a NUL and binary tensors. The model gives its inputs back. */
#include <string.h>

#include "api/inference/call.h"
#include "api/inference/datatype.h"
#include "base/numbers.h"
#include "tests/fuzz/fuzz.h"

const size_t fuzz_memory_bytes = 16 << 20;

/* The first type that the text names, so that each type gets its turn. */
static qd_dtype named_type(const char *text, size_t bytes)
{
    qd_dtype named = QD_F32;
    for (qd_dtype dtype = QD_F32; dtype <= QD_BF16; dtype++) {
        const char *name = qd_dtype_is_supported(dtype) ? qd_datatype_name(dtype) : NULL;
        const char *found = name ? memmem(text, bytes, name, strlen(name)) : NULL;
        if (found) {
            named = dtype;
            bytes = (size_t)(found - text);
        }
    }
    return named;
}

static qd_graph *create_echo(qd_dtype dtype)
{
    qd_graph *graph = qd_graph_create();
    fuzz_require(graph != NULL, "there is memory for the model");
    const qd_port ports[] = {
        {.value = qd_value_create(graph, "x"), .dtype = dtype},
        {.value = qd_value_create(graph, "mask"), .dtype = QD_BOOL},
    };
    for (size_t i = 0; i < QD_COUNT(ports); i++) {
        qd_graph_add_input(graph, &ports[i]);
        qd_graph_add_output(graph, &ports[i]);
    }
    return graph;
}

static void answer(const qd_v2_call *call)
{
    qd_bytes response = {0};
    size_t json_bytes = qd_v2_call_write_response(call, "echo", 1, call->inputs, &response);
    fuzz_require(!response.failed, "the answer is written");
    fuzz_require(qd_v2_call_wants_binary(call) || json_bytes == response.count, "binary comes only when asked for");

    /* An integer past INT64_MAX is too much for jansson. */
    json_t *parsed = json_loadb(response.items, json_bytes, JSON_DECODE_INT_AS_REAL, NULL);
    fuzz_require(json_array_size(json_object_get(parsed, "outputs")) == call->outputs.count, "the answer is JSON");
    json_decref(parsed);
    qd_bytes_deinit(&response);
}

void fuzz_target(const uint8_t *data, size_t bytes)
{
    size_t json_bytes = strnlen((const char *)data, bytes);
    size_t binary_bytes = json_bytes < bytes ? bytes - json_bytes - 1 : 0;
    char *body = qd_alloc(json_bytes + binary_bytes, 1);
    fuzz_require(body != NULL, "there is memory for the body");
    memcpy(body, data, json_bytes);
    memcpy(body + json_bytes, data + bytes - binary_bytes, binary_bytes);

    qd_graph *graph = create_echo(named_type(body, json_bytes));
    qd_error err = {0};
    qd_v2_call call;
    if (fuzz_passed(qd_v2_call_init(&call, graph, (qd_v2_call_body){body, json_bytes + binary_bytes, json_bytes}, &err),
                    &err))
        answer(&call);
    qd_v2_call_deinit(&call);
    qd_graph_destroy(graph);
    qd_free(body);
}
