#include "ops/quantized/add_codes.h"

#include <string.h>

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/broadcast.h"
#include "ops/shared/common.h"

enum {
    INTS_PER_CODING = 4,
    RUN = 1024,
};

qd_coded_sum qd_coded_sum_get(const qd_node *node)
{
    size_t count;
    const float *scales = qd_attr_floats(node, "scales", &count);
    const int64_t *ints = qd_attr_ints(node, "codings", &count);
    qd_coding all[3] = {0};
    for (size_t i = 0; i < count / INTS_PER_CODING; i++, ints += INTS_PER_CODING)
        all[i] = (qd_coding){scales[i], (int32_t)ints[0], (int32_t)ints[1], (int32_t)ints[2], (uint8_t)ints[3]};
    return (qd_coded_sum){all[0], all[1], all[2]};
}

void qd_coded_sum_set(qd_node *node, const qd_coded_sum *codings)
{
    const qd_coding all[] = {codings->a, codings->b, codings->sum};
    float scales[QD_COUNT(all)];
    int64_t ints[QD_COUNT(all) * INTS_PER_CODING];
    for (size_t i = 0; i < QD_COUNT(all); i++) {
        const int64_t fields[INTS_PER_CODING] = {all[i].zero_point, all[i].low, all[i].high, all[i].flip};
        memcpy(ints + i * INTS_PER_CODING, fields, sizeof fields);
        scales[i] = all[i].scale;
    }
    qd_attr_set(node, &(qd_attr){.name = "scales", .kind = QD_ATTR_FLOATS, .count = QD_COUNT(all), .floats = scales});
    qd_attr_set_ints(node, "codings", ints, QD_COUNT(ints));
}

typedef struct addition {
    qd_coded_sum codings;
    qd_broadcast loop;
} addition;

static qd_dtype dtype_of(const qd_coding *coding)
{
    return coding->flip ? QD_I8 : QD_U8;
}

static qd_status infer(qd_call *call, qd_error *err)
{
    addition *add = call->params;
    qd_shape shape = call->inputs[0]->shape;
    add->codings = qd_coded_sum_get(call->node);
    QD_TRY(qd_expect_dtype(call, 0, dtype_of(&add->codings.a), err));
    QD_TRY(qd_expect_dtype(call, 1, dtype_of(&add->codings.b), err));
    QD_TRY(qd_broadcast_shape(&shape, &call->inputs[1]->shape, err));
    QD_TRY(qd_shape_check(&shape, QD_INVALID_DATA, err));
    add->loop.operand_count = 2;
    qd_broadcast_plan(&add->loop, call->inputs, &shape);
    qd_call_set_output(call, 0, dtype_of(&add->codings.sum), &shape);

    /* The producer of `a` was offered `b` as a residual, and takes it unless that needs broadcasting. */
    call->is_view =
        qd_attr_int(call->node, "offered", 0) && qd_shape_equal(&call->inputs[0]->shape, &call->inputs[1]->shape);
    return QD_OK;
}

/* An operand's codes along a run: in place, or repeated in `spread` if it stands still. */
static const uint8_t *operand_run(const qd_call *call, const qd_cursor *at, size_t slot, uint8_t *spread)
{
    const uint8_t *codes = (const uint8_t *)call->inputs[slot]->data + at->offsets[slot];
    return at->walk->axes[0].strides[slot] ? codes : memset(spread, *codes, at->length);
}

static void add_range(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    const addition *add = call->params;
    const qd_kernels *kernels = qd_active_kernels();
    uint8_t spread[2][RUN];
    qd_cursor at;
    for (qd_cursor_start(&at, &add->loop.walk, begin, end, RUN); at.length > 0; qd_cursor_next(&at))
        kernels->add_codes(operand_run(call, &at, 0, spread[0]), operand_run(call, &at, 1, spread[1]),
                           (qd_extent){at.length, 1, 0}, &add->codings,
                           (uint8_t *)call->outputs[0]->data + at.position);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_parallel_ranges(call->threads, qd_tensor_count(call->outputs[0]), qd_grain(0), add_range, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "quantd:AddCodes",
        .inputs = {2, 2},
        .outputs = {1, 1},
        .attributes = QD_CODED_SUM_ATTRIBUTES " offered:int",
        .flags = QD_OP_ELEMENTWISE,
        .params_bytes = sizeof(addition),
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_add_codes = {ops, QD_COUNT(ops)};
