/* Operators on the bits of integers. A narrow one is extended by its sign and cut back, which changes none of these. */
#include <string.h>

#include "base/numbers.h"
#include "ops/shared/elementwise.h"

QD_UNARY(bit_not_u64, uint64_t, uint64_t, ~x)
QD_BINARY(bit_and_u64, uint64_t, uint64_t, (x & y))
QD_BINARY(bit_or_u64, uint64_t, uint64_t, x | y)
QD_BINARY(bit_xor_u64, uint64_t, uint64_t, x ^ y)

/* A shift that is negative or too long leaves only what is shifted in. */
QD_BINARY(left_u64, uint64_t, uint64_t, y < 64 ? x << y : 0)
QD_BINARY(right_u64, uint64_t, uint64_t, y < 64 ? x >> y : 0)
QD_BINARY(right_i64, int64_t, int64_t, x >> QD_MIN((uint64_t)y, 63U))

static const qd_formula *shift_of(const qd_node *node)
{
    static const qd_formula left = {.kernels = {QD_WRAPPING(left)}};
    static const qd_formula right = {.kernels = {QD_INTEGERS(right)}};
    const char *direction = qd_attr_string(node, "direction", "");
    if (strcmp(direction, "LEFT") == 0)
        return &left;
    return strcmp(direction, "RIGHT") == 0 ? &right : NULL;
}

static qd_status check_shift(const qd_node *node, qd_error *err)
{
    if (!shift_of(node))
        return qd_fail(err, QD_INVALID_MODEL, "attribute 'direction' is '%s', and must be LEFT or RIGHT",
                       qd_attr_string(node, "direction", ""));
    return QD_OK;
}

static qd_status infer_shift(qd_call *call, qd_error *err)
{
    return qd_elementwise_infer_with(call, shift_of(call->node), err);
}

static const qd_op ops[] = {
    QD_ELEMENTWISE("BitwiseNot", 1, NULL, .kernels = {QD_WRAPPING(bit_not)}),
    QD_ELEMENTWISE("BitwiseAnd", 2, NULL, .kernels = {QD_WRAPPING(bit_and)}),
    QD_ELEMENTWISE("BitwiseOr", 2, NULL, .kernels = {QD_WRAPPING(bit_or)}),
    QD_ELEMENTWISE("BitwiseXor", 2, NULL, .kernels = {QD_WRAPPING(bit_xor)}),
    {
        .name = "BitShift",
        .inputs = {2, 2},
        .attributes = "direction:string!",
        .check = check_shift,
        .infer = infer_shift,
        .run = qd_elementwise_run,
        QD_ELEMENTWISE_FIELDS,
    },
};

const qd_op_family qd_ops_bitwise = {ops, QD_COUNT(ops)};
