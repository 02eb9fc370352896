/* What follows a product in float32: perhaps a residual, then an activation. The kernel's output stage does as much of
 * it as it can, and the rest takes a pass of its own. */
#ifndef QD_OPS_NN_EPILOGUE_H
#define QD_OPS_NN_EPILOGUE_H

#include "ops/nn/activation.h"
#include "ops/op.h"
#include "ops/shared/broadcast.h"

enum {
    QD_FLOAT_RESIDUAL = 3 /* The slot of an input that is added as by Add. With it, the activation is only a clamp. */
};

typedef struct qd_epilogue {
    qd_activation activation;
    qd_span_kernel *named_activation; /* One that ONNX Runtime fused, and that is no clamp; else NULL. */
    float alpha;
    float beta;

    /* Set if the residual's shape is not the product's, which then waits in scratch for the sum. */
    bool is_apart;
    qd_shape product_shape;
    size_t product_offset;
    qd_broadcast sum;
} qd_epilogue;

/* A `check` for the 'activation' attribute of the fused operators of com.microsoft. */
qd_status qd_epilogue_check(const qd_node *node, qd_error *err);

/* The last step of `infer`: sets the output, and may add to the scratch that the operator has asked for. */
qd_status qd_epilogue_plan(qd_epilogue *epilogue, qd_call *call, const qd_shape *product, qd_error *err);

/* The output stage's part. */
typedef struct qd_product_target {
    float *data;
    const float *residual; /* May be NULL. */
    qd_activation activation;
} qd_product_target;

qd_product_target qd_epilogue_target(const qd_epilogue *epilogue, const qd_call *call);

/* The last step of `run`. */
void qd_epilogue_finish(const qd_epilogue *epilogue, const qd_call *call);

#endif
