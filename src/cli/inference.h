/* What `run` and `bench` share: a compiled model with one feed, ready to run. */
#ifndef QD_CLI_INFERENCE_H
#define QD_CLI_INFERENCE_H

#include "cli/options.h"
#include "engine/engine.h"

typedef struct qd_inference_options {
    const char *model;
    const char *inputs;
    const char *output_npz; /* If the outputs go to one, which unlike a folder cannot hold the small types. */
    qd_compile_options compile;
    qd_compute_options compute;
} qd_inference_options;

/* clang-format off */
#define QD_INFERENCE_OPTIONS(options)                                                                        \
    {"MODEL", .help = "the ONNX file", .text = &(options)->model, .required = true},                         \
    {"--inputs", "IN", "one feed: an .npz keyed by input name, a folder of input_0.pb..., or the like",      \
     .text = &(options)->inputs, .required = true},                                                          \
    {"--no-fusion", .help = "run each node as it is written", .flag = &(options)->compile.no_fusion},        \
    QD_COMPUTE_OPTIONS(&(options)->compute)
/* clang-format on */

typedef struct qd_inference {
    qd_device *device;
    qd_program *program;
    qd_threads *threads;
    qd_session *session;
    qd_tensor *inputs; /* In the model's order. */
    size_t input_count;
} qd_inference;

/* The caller deinits it even if this fails. */
qd_status qd_inference_init(qd_inference *inference, const qd_inference_options *options, qd_error *err);
void qd_inference_deinit(qd_inference *inference);

#endif
