#include "quant/narrow/casts.h"

#include "formats/float16.h"
#include "graph/attr.h"
#include "graph/residence.h"
#include "ops/shared/convert.h"

float qd_rounded_to(qd_dtype dtype, float number)
{
    return dtype == QD_F16 ? qd_f16_decode(qd_f16_encode(number)) : qd_bf16_decode(qd_bf16_encode(number));
}

static bool convert_run(void *context, const qd_tensor *run, size_t first)
{
    const qd_tensor *converted = context;
    qd_convert(run->dtype, run->data, converted->dtype, qd_element(converted, (ptrdiff_t)first), qd_tensor_count(run));
    return true;
}

qd_status qd_tensor_convert(const qd_tensor *tensor, qd_dtype dtype, qd_tensor *converted, qd_error *err)
{
    QD_TRY(qd_tensor_init(converted, dtype, &tensor->shape, err));
    qd_tensor_scan(tensor, convert_run, converted);
    return QD_OK;
}

qd_status qd_attr_convert(qd_node *node, const char *name, qd_dtype dtype, qd_error *err)
{
    float zero = 0;
    const qd_tensor absent = {QD_F32, QD_SHAPE(1), &zero, NULL};
    const qd_tensor *tensor = qd_attr_tensor(node, name);
    qd_tensor converted;
    QD_TRY(qd_tensor_convert(tensor ? tensor : &absent, dtype, &converted, err));
    qd_attr_set(node, &(qd_attr){.name = name, .kind = QD_ATTR_TENSOR, .count = 1, .tensor = &converted});
    qd_tensor_deinit(&converted);
    return QD_OK;
}

qd_value *qd_cast_after(qd_graph *graph, qd_value *value, qd_dtype dtype)
{
    if (!value)
        return NULL;
    qd_builder b = qd_builder_after(graph, value);
    qd_value *result = qd_build_cast(&b, value, dtype);
    if (result)
        result->dtype = dtype;
    return result;
}

qd_value *qd_cast_on_the_way_out(qd_graph *graph, qd_value *output, qd_dtype dtype)
{
    qd_value *inner = qd_cast_after(graph, output, dtype);
    qd_value_supersede(output, inner);
    qd_value_redirect(output, inner);
    return inner;
}
