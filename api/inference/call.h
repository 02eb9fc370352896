/* One inference request of the protocol, read into tensors for one model, and its response.
 * Either may have tensors in JSON, or in binary after the JSON, or some of each. */
#ifndef QD_API_INFERENCE_CALL_H
#define QD_API_INFERENCE_CALL_H

#include "base/bytes.h"
#include "graph/graph.h"

typedef struct qd_v2_call_body {
    const char *data;
    size_t bytes;
    size_t json_bytes; /* At its start. */
} qd_v2_call_body;

typedef struct qd_wanted_output {
    size_t index; /* Among the graph's outputs. */
    bool binary;
} qd_wanted_output;

typedef struct qd_v2_call {
    const qd_graph *graph;
    json_t *id;        /* The client's, to be echoed; NULL if it sent none. */
    qd_tensor *inputs; /* One for each input of the graph, in its order. They are copies, and so aligned. */
    QD_LIST(qd_wanted_output) outputs;
} qd_v2_call;

/* Checks names and types against the graph; shapes are left to the engine. Deinit the call even if this fails. */
qd_status qd_v2_call_init(qd_v2_call *call, const qd_graph *graph, qd_v2_call_body body, qd_error *err);
void qd_v2_call_deinit(qd_v2_call *call);

bool qd_v2_call_wants_binary(const qd_v2_call *call);

/* Writes the response to a run that gave `outputs`, and returns the length of its JSON. A version of 0 is left out. */
size_t qd_v2_call_write_response(const qd_v2_call *call, const char *model_name, int64_t version,
                                 const qd_tensor *outputs, qd_bytes *response);

#endif
