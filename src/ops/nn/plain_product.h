/* Matrix products in float64 and in integers of 32 and 64 bits, which wrap. Models use them rarely and on little data,
 * so they are plain loops. */
#ifndef QD_OPS_NN_PLAIN_PRODUCT_H
#define QD_OPS_NN_PLAIN_PRODUCT_H

#include "base/threads.h"
#include "ops/nn/matmul_shape.h"

/* C = alpha A B + beta C, for each matrix of the shape. If beta is 0, C is not read. */
typedef struct qd_plain_product {
    const qd_matmul_shape *shape;
    qd_dtype dtype;
    const void *a;
    const void *b;
    void *c;
    bool transposes_a;
    bool transposes_b;
    float alpha;
    float beta;
} qd_plain_product;

/* Refuses any other type, and for integers an alpha or beta that is no integer. It needs no addresses. */
qd_status qd_plain_product_check(const qd_plain_product *product, qd_error *err);

void qd_plain_product_run(const qd_plain_product *product, qd_threads *threads);

#endif
