/* Ranking elements by an unsigned key made from their bits, so that one loop serves every type. */
#ifndef QD_OPS_SHARED_ORDERING_H
#define QD_OPS_SHARED_ORDERING_H

#include "ops/shared/convert.h"

typedef struct qd_ordering {
    size_t element_bytes;
    uint64_t sign_bit; /* 0 for an unsigned type. */
    uint64_t infinity; /* Its bits; 0 for an integer type. */
} qd_ordering;

#define QD_NAN_KEY UINT64_MAX

static inline uint64_t qd_bits_at(const void *elements, size_t element_bytes, size_t index)
{
    switch (element_bytes) {
    case 1:
        return ((const uint8_t *)elements)[index];
    case 2:
        return ((const uint16_t *)elements)[index];
    case 4:
        return ((const uint32_t *)elements)[index];
    default:
        return ((const uint64_t *)elements)[index];
    }
}

static inline qd_ordering qd_ordering_of(qd_dtype dtype)
{
    size_t bytes = qd_dtype_bytes(dtype);
    qd_scalar highest = qd_highest(dtype);
    return (qd_ordering){
        .element_bytes = bytes,
        .sign_bit = (uint64_t)qd_dtype_is_signed(dtype) << (8 * bytes - 1),
        .infinity = qd_dtype_is_float(dtype) ? qd_bits_at(&highest, bytes, 0) : 0,
    };
}

/* A greater element has a greater key. The two zeros of a float tie, and every NaN ranks above infinity. */
static inline uint64_t qd_order_key(const qd_ordering *ordering, const void *elements, size_t index)
{
    uint64_t bits = qd_bits_at(elements, ordering->element_bytes, index);
    if (!ordering->infinity)
        return bits ^ ordering->sign_bit;
    uint64_t magnitude = bits & ~ordering->sign_bit;
    if (magnitude > ordering->infinity)
        return QD_NAN_KEY;
    return bits & ordering->sign_bit ? ordering->sign_bit - magnitude : ordering->sign_bit + magnitude;
}

#endif
