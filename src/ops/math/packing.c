/* Pack and Unpack. Along an axis, each group of codes is the digits of one number, and the numbers lie end to end in
 * words. Everything is least significant first. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/common.h"

typedef struct code_format {
    uint64_t radix;
    size_t digits;
    uint64_t numbers; /* How many a group can be: the radix to the power of the digits. */
    size_t width;     /* Of a number, in bits. */
} code_format;

typedef struct packing {
    code_format format;
    qd_around codes;
    size_t words; /* Along the axis. */
    size_t word_bits;
} packing;

static qd_status read_format(const qd_node *node, code_format *format, qd_error *err)
{
    int64_t radix = qd_attr_int(node, "radix", 0);
    int64_t digits = qd_attr_int(node, "group_size", 0);
    if (qd_attr_find(node, "bits")) {
        int64_t bits = qd_attr_int(node, "bits", 0);
        if (bits < 1 || bits > 8 || qd_attr_find(node, "radix") || qd_attr_find(node, "group_size"))
            return qd_fail(err, QD_INVALID_MODEL,
                           "attribute 'bits' must be from 1 to 8, with no 'radix' or 'group_size'");
        radix = 1 << bits;
        digits = 1;
    }
    bool fits = radix >= 2 && radix <= 256 && digits >= 1;
    int64_t numbers = 1;
    for (int64_t i = 0; fits && i < digits; i++)
        fits = qd_checked_mul(numbers, radix, &numbers);
    if (!fits)
        return qd_fail(err, QD_INVALID_MODEL,
                       "a 'radix' of %" PRId64 " with a 'group_size' of %" PRId64 " is out of range", radix, digits);
    size_t width = (size_t)(64 - __builtin_clzll((uint64_t)numbers - 1));
    *format = (code_format){(uint64_t)radix, (size_t)digits, (uint64_t)numbers, width};
    return QD_OK;
}

static qd_status check_packing(const qd_node *node, qd_error *err)
{
    int64_t storage = qd_attr_int(node, "output_type", QD_U8);
    if (storage != QD_U8 && storage != QD_U32)
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'output_type' must be uint8 or uint32");
    code_format format;
    return read_format(node, &format, err);
}

static qd_status plan_packing(qd_call *call, const qd_shape *codes, int axis, qd_dtype storage, qd_error *err)
{
    packing *plan = call->params;
    QD_TRY(read_format(call->node, &plan->format, err));
    QD_TRY(qd_shape_check(codes, QD_INVALID_DATA, err));
    plan->codes = qd_around_axis(codes, axis);
    plan->word_bits = 8 * qd_dtype_bytes(storage);
    plan->words =
        qd_ceil_div(qd_ceil_div(plan->codes.length, plan->format.digits) * plan->format.width, plan->word_bits);
    return QD_OK;
}

static qd_status infer_pack(qd_call *call, qd_error *err)
{
    qd_shape shape = call->inputs[0]->shape;
    qd_dtype storage = (qd_dtype)qd_attr_int(call->node, "output_type", QD_U8);
    int axis = 0;
    QD_TRY(qd_expect_dtype(call, 0, QD_U8, err));
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape.rank, &axis, err));
    QD_TRY(plan_packing(call, &shape, axis, storage, err));
    shape.dims[axis] = (int64_t)((const packing *)call->params)->words;
    qd_call_set_output(call, 0, storage, &shape);
    return QD_OK;
}

static qd_status infer_unpack(qd_call *call, qd_error *err)
{
    const qd_tensor *words = call->inputs[0];
    const packing *plan = call->params;
    qd_shape shape = words->shape;
    int axis = 0;
    if (words->dtype != QD_U8 && words->dtype != QD_U32)
        return qd_refuse_dtype(call, 0, err);
    QD_TRY(qd_resolve_axis(qd_attr_int(call->node, "axis", -1), shape.rank, &axis, err));
    QD_TRY(qd_read_integer(call, 1, &shape.dims[axis], err));
    QD_TRY(plan_packing(call, &shape, axis, words->dtype, err));
    if ((int64_t)plan->words != words->shape.dims[axis])
        return qd_fail(err, QD_INVALID_DATA, "%zu codes take %zu words, and there are %" PRId64, plan->codes.length,
                       plan->words, words->shape.dims[axis]);
    qd_call_set_output(call, 0, QD_U8, &shape);
    return QD_OK;
}

/* The offset of an item in a row, among rows of `length` items. */
static size_t place_of(const packing *plan, size_t length, size_t row, size_t item)
{
    size_t inner = plan->codes.inner;
    return (row / inner * length + item) * inner + row % inner;
}

/* The byte that holds a bit of a row. Words are little-endian, as all tensors are. */
static uint8_t *byte_of(const packing *plan, const qd_tensor *words, size_t row, size_t bit)
{
    size_t word = place_of(plan, plan->words, row, bit / plan->word_bits);
    return (uint8_t *)words->data + (word * plan->word_bits + bit % plan->word_bits) / 8;
}

static qd_status pack_group(const qd_call *call, size_t row, size_t group, qd_error *err)
{
    const packing *plan = call->params;
    const code_format *format = &plan->format;
    const uint8_t *codes = call->inputs[0]->data;
    uint64_t number = 0;
    for (size_t i = QD_MIN((group + 1) * format->digits, plan->codes.length); i-- > group * format->digits;) {
        uint8_t code = codes[place_of(plan, plan->codes.length, row, i)];
        if (code >= format->radix)
            return qd_fail(err, QD_INVALID_DATA, "code %d is not below the radix, %" PRIu64, code, format->radix);
        number = number * format->radix + code;
    }
    for (size_t bit = group * format->width; number > 0; bit++, number >>= 1)
        *byte_of(plan, call->outputs[0], row, bit) |= (uint8_t)((number & 1) << bit % 8);
    return QD_OK;
}

static qd_status unpack_group(const qd_call *call, size_t row, size_t group, qd_error *err)
{
    const packing *plan = call->params;
    const code_format *format = &plan->format;
    uint8_t *codes = call->outputs[0]->data;
    uint64_t number = 0;
    for (size_t bit = (group + 1) * format->width; bit-- > group * format->width;)
        number = number << 1 | (*byte_of(plan, call->inputs[0], row, bit) >> bit % 8 & 1U);
    if (number >= format->numbers)
        return qd_fail(err, QD_INVALID_DATA, "%" PRIu64 " stands for no group of codes", number);
    for (size_t i = group * format->digits; i < QD_MIN((group + 1) * format->digits, plan->codes.length); i++) {
        codes[place_of(plan, plan->codes.length, row, i)] = (uint8_t)(number % format->radix);
        number /= format->radix;
    }
    return QD_OK;
}

typedef qd_status group_coder(const qd_call *call, size_t row, size_t group, qd_error *err);

static qd_status run_packing(const qd_call *call, qd_error *err)
{
    const packing *plan = call->params;
    group_coder *const *coder = call->op->variant;
    memset(call->outputs[0]->data, 0, qd_tensor_bytes(call->outputs[0]));
    for (size_t row = 0; row < plan->codes.outer * plan->codes.inner; row++)
        for (size_t group = 0; group * plan->format.digits < plan->codes.length; group++)
            QD_TRY((*coder)(call, row, group, err));
    return QD_OK;
}

#define FORMAT "axis:int bits:int radix:int group_size:int"
#define PACKING(coder)                                                                           \
    .outputs = {1, 1}, .params_bytes = sizeof(packing), .variant = &(group_coder *const){coder}, \
    .check = check_packing, .run = run_packing

static const qd_op ops[] = {
    {.name = "Pack",
     .inputs = {1, 1},
     .attributes = FORMAT " output_type:int",
     .infer = infer_pack,
     PACKING(pack_group)},
    {.name = "Unpack",
     .inputs = {2, 2},
     .attributes = FORMAT,
     .shape_inputs = QD_SLOT(1),
     .infer = infer_unpack,
     PACKING(unpack_group)},
};

const qd_op_family qd_ops_packing = {ops, QD_COUNT(ops)};
