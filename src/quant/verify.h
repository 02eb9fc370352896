/* Running the written result against its source. Both are loaded afresh, so that what is judged is the file. */
#ifndef QD_QUANT_VERIFY_H
#define QD_QUANT_VERIFY_H

#include "onnx/onnx.h"
#include "quant/fidelity.h"
#include "quant/samples.h"

typedef struct qd_verdict {
    size_t samples;       /* 0 if there was no data. */
    qd_fidelity *outputs; /* One for each of the model's; the caller frees it, even on failure. */
    double source_ms;
    double result_ms;
} qd_verdict;

/* With no samples, it only checks that the result loads and compiles. */
qd_status qd_verify(qd_workshop *shop, const qd_onnx_source *source, const qd_onnx_source *result,
                    const qd_samples *samples, qd_verdict *verdict, qd_error *err);

#endif
