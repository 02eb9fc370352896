#include "ops/quantized/lookup.h"

#include "base/numbers.h"
#include "ops/shared/common.h"

enum {
    GRAIN = 32 * 1024
};

qd_value *qd_build_lookup(const qd_builder *builder, qd_value *codes, qd_dtype from, qd_dtype to,
                          const uint8_t table[QD_TABLE_BYTES])
{
    int64_t entries[QD_TABLE_BYTES];
    bool changes = from != to;
    for (size_t code = 0; code < QD_TABLE_BYTES; code++) {
        entries[code] = table[code];
        changes = changes || table[code] != code;
    }
    if (!changes)
        return QD_BUILD(builder, "Identity", codes);
    qd_node *lookup = QD_BUILD_NODE(builder, "quantd:Lookup", codes);
    qd_attr_set_int(lookup, "from", from);
    qd_attr_set_int(lookup, "to", to);
    qd_attr_set_ints(lookup, "table", entries, QD_TABLE_BYTES);
    return qd_node_output(lookup, 0);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    uint8_t *table = call->params;
    size_t count;
    const int64_t *entries = qd_attr_ints(call->node, "table", &count);
    for (size_t code = 0; code < QD_MIN(count, (size_t)QD_TABLE_BYTES); code++)
        table[code] = (uint8_t)entries[code];
    qd_call_set_output(call, 0, (qd_dtype)qd_attr_int(call->node, "to", QD_U8), &call->inputs[0]->shape);
    return qd_expect_dtype(call, 0, (qd_dtype)qd_attr_int(call->node, "from", QD_U8), err);
}

static void look_up(void *context, size_t begin, size_t end)
{
    const qd_call *call = context;
    qd_active_kernels()->look_up(call->params, (const uint8_t *)call->inputs[0]->data + begin, end - begin,
                                 (uint8_t *)call->outputs[0]->data + begin);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_parallel_ranges(call->threads, qd_tensor_count(call->outputs[0]), GRAIN, look_up, (void *)call);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "quantd:Lookup",
        .inputs = {1, 1},
        .outputs = {1, 1},
        .attributes = "from:int! to:int! table:ints!",
        .flags = QD_OP_ELEMENTWISE,
        .params_bytes = QD_TABLE_BYTES,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_lookup = {ops, QD_COUNT(ops)};
