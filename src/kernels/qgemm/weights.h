/* The B operand of QGEMM, and packing it into the fastest format that is proven exact for its values. */
#ifndef QD_KERNELS_QGEMM_WEIGHTS_H
#define QD_KERNELS_QGEMM_WEIGHTS_H

#include "base/error.h"
#include "kernels/kernels.h"

/* K rows of N codes. One of the strides is 1. */
typedef struct qd_qgemm_b {
    const uint8_t *data;
    size_t k_stride;
    size_t column_stride;
    bool is_signed;
    const uint8_t *zero_points; /* Of the same type; NULL for zeros. */
    size_t zero_point_step;     /* 1, or 0 if all columns share one. */
} qd_qgemm_b;

/* The zero point of a column, as an unsigned code. */
static inline uint8_t qd_weights_zero_point(const qd_qgemm_b *b, size_t column)
{
    return (b->zero_points ? b->zero_points[column * b->zero_point_step] : 0) ^ qd_sign_flip(b->is_signed);
}

typedef enum qd_weight_format {
    QD_WEIGHTS_SHUFFLED, /* Symmetric weights in an order that makes them safe, or faster (pairing.h). */
    QD_WEIGHTS_BYTES,    /* Weights that the byte kernel cannot saturate on as they are. */
    QD_WEIGHTS_WORDS,    /* Anything, widened to 16 bits with its zero points subtracted. */
} qd_weight_format;

/* Immutable, and tied to the instruction set that was in use when it was made. */
typedef struct qd_packed_weights {
    qd_weight_format format;
    void (*multiply)(const qd_panel_product *product);
    uint8_t *panels;
    size_t *first_steps;  /* Of each panel, and of the end. */
    qd_shuffle *shuffles; /* NULL for bytes and words. */
    int32_t *column_sums; /* Of the weights less their zero points. NULL for words. */
    int32_t *zero_points; /* Only for bytes that are not symmetric: what each column's still have in them. */
} qd_packed_weights;

qd_status qd_weights_pack(const qd_qgemm_b *b, size_t k, size_t n, qd_packed_weights **packed, qd_error *err);
void qd_weights_destroy(qd_packed_weights *packed);

/* The format that suits any weights. */
static inline qd_weight_format qd_weights_plain_format(const qd_kernels *kernels)
{
    return kernels->multiply_shuffled ? QD_WEIGHTS_WORDS : QD_WEIGHTS_BYTES;
}

/* Some of the columns of a B, from the start of a panel. */
typedef struct qd_weights_part {
    const qd_kernels *kernels;
    const qd_qgemm_b *b;
    size_t k;
    size_t n;
    size_t first_column;
    size_t columns;
} qd_weights_part;

/* A B that changes from run to run is packed as it is needed: in the plain format, up to QD_BLOCK_COLUMNS at a time.
 * The result lies in `room`, which is aligned to 64 bytes, and holds nothing of the other columns. */
size_t qd_weights_room_bytes(size_t k, size_t n);
const qd_packed_weights *qd_weights_pack_block(const qd_weights_part *part, void *room);

#endif
