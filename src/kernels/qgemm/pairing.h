/* Keeping x86's fast 8-bit multiply exact.
 *
 * Without VNNI it adds the products of two neighbours along K in a 16-bit lane that saturates. Activations reach 255,
 * so a pair of weights is safe if and only if its sum lies within +-128. quantd's own weights are made that way.
 * In other tools' weights a few pairs in a hundred are not; but a sum does not care about its order. Among sixteen
 * rows of a panel there is nearly always another pairing that is safe in all its columns, and the kernel then applies
 * the same shuffle to A, for a few percent of its time.
 *
 * Most weights are far from the limit, so the same freedom usually yields more: quads, groups of four whose positive
 * weights, and whose negative ones, add up to 128 at most. Those are widened to 32 bits half as often. */
#ifndef QD_KERNELS_QGEMM_PAIRING_H
#define QD_KERNELS_QGEMM_PAIRING_H

#include "kernels/kernels.h"

enum {
    QD_SAFE_PAIR_SUM = 128
};

/* As many rows of a panel as one shuffle covers. */
typedef struct qd_slab {
    int8_t weights[QD_SHUFFLE_BYTES][QD_PANEL_COLUMNS];
} qd_slab;

/* Whether rows 0 and 1, 2 and 3, and so on are safe pairs in every column. */
bool qd_slab_is_safe(const qd_slab *slab);

/* Gives safe slabs, each with the order of A that it needs, whose products add up to those of `slab`, and returns
 * their number: 1 if a safe pairing was found, else 2, in which every weight is paired with a zero. */
size_t qd_slab_make_pairs(const qd_slab *slab, qd_slab safe[2], qd_shuffle shuffles[2]);

/* Looks for an order with safe quads, which are rows 0, 1, 4, 5 and rows 2, 3, 6, 7 of every eight. */
bool qd_slab_make_quads(const qd_slab *slab, qd_slab *safe, qd_shuffle *shuffle);

#endif
