#include "ops/norm/strand.h"

#include "formats/float16.h"
#include "ops/shared/common.h"

/* Each loop is written twice, since the compiler vectorises only one whose stride it knows. */
#define FOR_EACH_ELEMENT(T, strand, statement)                                \
    do {                                                                      \
        T *elements = (T *)(strand).tensor->data + (strand).first;            \
        for (size_t i = 0; (strand).stride == 1 && i < (strand).count; i++) { \
            T *element = elements + i;                                        \
            statement;                                                        \
        }                                                                     \
        for (size_t i = 0; (strand).stride != 1 && i < (strand).count; i++) { \
            T *element = elements + (ptrdiff_t)i * (strand).stride;           \
            statement;                                                        \
        }                                                                     \
    } while (0)

void qd_strand_load(qd_strand strand, double *values)
{
    qd_dtype dtype = strand.tensor->dtype;
    if (dtype == QD_F32)
        FOR_EACH_ELEMENT(float, strand, values[i] = *element);
    else if (dtype == QD_F64)
        FOR_EACH_ELEMENT(double, strand, values[i] = *element);
    else if (dtype == QD_F16)
        FOR_EACH_ELEMENT(uint16_t, strand, values[i] = qd_f16_decode(*element));
    else
        FOR_EACH_ELEMENT(uint16_t, strand, values[i] = qd_bf16_decode(*element));
}

void qd_strand_store(qd_strand strand, const double *values)
{
    qd_dtype dtype = strand.tensor->dtype;
    if (dtype == QD_F32)
        FOR_EACH_ELEMENT(float, strand, *element = (float)values[i]);
    else if (dtype == QD_F64)
        FOR_EACH_ELEMENT(double, strand, *element = values[i]);
    else if (dtype == QD_F16)
        FOR_EACH_ELEMENT(uint16_t, strand, *element = qd_f16_encode((float)values[i]));
    else
        FOR_EACH_ELEMENT(uint16_t, strand, *element = qd_bf16_encode((float)values[i]));
}

qd_status qd_expect_strands(const qd_call *call, unsigned slots, qd_error *err)
{
    for (size_t slot = 0; slot < call->node->input_count; slot++)
        if (slots & QD_SLOT(slot) && call->inputs[slot] && !qd_dtype_is_float(call->inputs[slot]->dtype))
            return qd_refuse_dtype(call, slot, err);
    return QD_OK;
}
