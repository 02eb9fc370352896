#include "kernels/qgemm/weights.h"

#include <string.h>

#include "base/huge_pages.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/qgemm/shuffling.h"

enum {
    MIDDLE_CODE = 128,
    SQUARE_STEPS = 16, /* As many as a panel has columns. */
    SQUARE_K = SQUARE_STEPS * QD_STEP_BYTES,
};

static bool is_symmetric(const qd_weights_part *part)
{
    size_t count = part->b->zero_point_step ? part->columns : 1;
    for (size_t i = 0; i < count; i++)
        if (qd_weights_zero_point(part->b, part->first_column + i) != MIDDLE_CODE)
            return false;
    return true;
}

static size_t steps_of(qd_weight_format format, size_t k)
{
    return format == QD_WEIGHTS_WORDS ? qd_ceil_div(k, 2) : qd_ceil_div(k, QD_STEP_BYTES);
}

static void describe_panel(const qd_qgemm_b *b, size_t k, size_t n, size_t panel, qd_byte_panel *source)
{
    size_t first = panel * QD_PANEL_COLUMNS;
    source->data = b->data + first * b->column_stride;
    source->k_stride = b->k_stride;
    source->k = k;
    source->columns = QD_MIN((size_t)QD_PANEL_COLUMNS, n - first);
    source->flip = qd_sign_flip(b->is_signed);
    memset(source->zero_points, qd_weights_zero_point(b, 0), sizeof source->zero_points);
    for (size_t column = 0; b->zero_point_step && column < source->columns; column++)
        source->zero_points[column] = qd_weights_zero_point(b, first + column);
}

/* Returns the sum of what it copies. */
static inline uint32_t copy_signed(const uint8_t *restrict codes, size_t count, uint8_t flip, int8_t *restrict weights)
{
    int16_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        weights[i] = (int8_t)(codes[i] ^ flip);
        sum = (int16_t)(sum + weights[i]);
    }
    return (uint32_t)sum;
}

/* As the kernel pack_panel, for columns that run along K. Their steps are whole, so squares of those are transposed. */
static void transpose_panel(const qd_byte_panel *source, size_t column_stride, uint32_t *restrict panel, uint32_t *sums)
{
    uint8_t flip = source->flip ^ qd_sign_flip(true);
    uint32_t square[QD_PANEL_COLUMNS][SQUARE_STEPS] = {0};
    memset(sums, 0, QD_PANEL_COLUMNS * sizeof *sums);
    for (size_t first = 0; first < source->k; first += SQUARE_K) {
        size_t count = QD_MIN((size_t)SQUARE_K, source->k - first);
        if (count < SQUARE_K)
            memset(square, 0, sizeof square);
        for (size_t column = 0; column < source->columns; column++) {
            const uint8_t *codes = source->data + column * column_stride + first;
            int8_t *weights = (int8_t *)square[column];
            sums[column] += count == SQUARE_K ? copy_signed(codes, SQUARE_K, flip, weights)
                                              : copy_signed(codes, count, flip, weights);
        }
        for (size_t step = 0; step * QD_STEP_BYTES < count; step++)
            for (size_t column = 0; column < QD_PANEL_COLUMNS; column++)
                *panel++ = square[column][step];
    }
}

static void pack_bytes(const qd_weights_part *part, size_t panel, const qd_packed_weights *out)
{
    qd_byte_panel source;
    describe_panel(part->b, part->k, part->n, panel, &source);
    void *steps = out->panels + out->first_steps[panel] * QD_PANEL_STEP_BYTES;
    uint32_t *sums = (uint32_t *)out->column_sums + panel * QD_PANEL_COLUMNS;
    if (part->b->column_stride == 1)
        part->kernels->pack_panel(&source, steps, (int32_t *)sums);
    else
        transpose_panel(&source, part->b->column_stride, steps, sums);
    for (size_t column = 0; out->zero_points && column < QD_PANEL_COLUMNS; column++) {
        int32_t zero_point = source.zero_points[column] - MIDDLE_CODE;
        out->zero_points[panel * QD_PANEL_COLUMNS + column] = zero_point;
        sums[column] -= (uint32_t)part->k * (uint32_t)zero_point;
    }
}

/* Writes one panel as words. Its columns must be adjacent. */
static void widen_panel(const qd_kernels *kernels, const qd_qgemm_b *b, size_t k, size_t n, size_t panel,
                        int16_t *words)
{
    qd_byte_panel source;
    describe_panel(b, k, n, panel, &source);
    kernels->widen_panel(&source, words);
}

static void pack_words(const qd_weights_part *part, size_t panel, const qd_packed_weights *out)
{
    int16_t *words = (int16_t *)(out->panels + out->first_steps[panel] * QD_PANEL_STEP_BYTES);
    if (part->b->column_stride == 1) {
        widen_panel(part->kernels, part->b, part->k, part->n, panel, words);
        return;
    }
    qd_byte_panel source;
    describe_panel(part->b, part->k, part->n, panel, &source);
    for (size_t first_k = 0; first_k < part->k; first_k += QD_SHUFFLE_BYTES) {
        qd_slab slab;
        qd_slab_read(part, panel, first_k, 0, &slab);
        source.data = (const uint8_t *)slab.weights;
        source.k_stride = QD_PANEL_COLUMNS;
        source.k = QD_MIN((size_t)QD_SHUFFLE_BYTES, part->k - first_k);
        part->kernels->widen_panel(&source, words + first_k * QD_PANEL_COLUMNS);
    }
}

/* In the two formats whose panels are all of a length. */
static void pack_panels(const qd_weights_part *part, const qd_packed_weights *out)
{
    size_t first = part->first_column / QD_PANEL_COLUMNS;
    size_t end = first + qd_ceil_div(part->columns, QD_PANEL_COLUMNS);
    out->first_steps[first] = 0;
    for (size_t panel = first; panel < end; panel++) {
        out->first_steps[panel + 1] = out->first_steps[panel] + steps_of(out->format, part->k);
        if (out->format == QD_WEIGHTS_WORDS)
            pack_words(part, panel, out);
        else
            pack_bytes(part, panel, out);
    }
}

static bool has_safe_pairs(const qd_packed_weights *packed, size_t panels)
{
    const int8_t *weights = (const int8_t *)packed->panels;
    size_t count = packed->first_steps[panels] * QD_PANEL_STEP_BYTES;
    uint16_t unsafe = 0;
    for (size_t i = 0; i < count; i += 2)
        unsafe |= (uint16_t)((uint16_t)(weights[i] + weights[i + 1] + QD_SAFE_PAIR_SUM) > 2 * QD_SAFE_PAIR_SUM);
    return !unsafe;
}

/* False if the weights do not suit the format. */
static bool fill(const qd_weights_part *all, const qd_packed_weights *out)
{
    if (out->format == QD_WEIGHTS_SHUFFLED)
        return qd_shuffle_weights(all, out);
    pack_panels(all, out);
    return out->format == qd_weights_plain_format(all->kernels) ||
           has_safe_pairs(out, qd_ceil_div(all->n, QD_PANEL_COLUMNS));
}

static qd_packed_weights empty_weights(const qd_kernels *kernels, qd_weight_format format)
{
    void (*const multipliers[])(const qd_panel_product *product) = {
        [QD_WEIGHTS_SHUFFLED] = kernels->multiply_shuffled,
        [QD_WEIGHTS_BYTES] = kernels->multiply_bytes,
        [QD_WEIGHTS_WORDS] = kernels->multiply_words,
    };
    return (qd_packed_weights){.format = format, .multiply = multipliers[format]};
}

static qd_packed_weights *allocate(const qd_weights_part *all, qd_weight_format format)
{
    qd_packed_weights *out = QD_NEW(qd_packed_weights);
    if (!out)
        return NULL;
    *out = empty_weights(all->kernels, format);
    size_t panels = qd_ceil_div(all->n, QD_PANEL_COLUMNS);
    size_t steps = panels * steps_of(format, all->k);
    bool complete = true;
    if (format == QD_WEIGHTS_SHUFFLED) {
        steps = qd_most_shuffled_slabs(all) * (sizeof(qd_slab) / QD_PANEL_STEP_BYTES);
        out->shuffles = qd_alloc(qd_most_shuffled_slabs(all), sizeof(qd_shuffle));
        complete = out->shuffles != NULL;
    }
    if (format == QD_WEIGHTS_BYTES && !is_symmetric(all)) {
        out->zero_points = QD_NEW_ARRAY(int32_t, panels * QD_PANEL_COLUMNS);
        complete = out->zero_points != NULL;
    }
    if (format != QD_WEIGHTS_WORDS) {
        out->column_sums = QD_NEW_ARRAY(int32_t, panels * QD_PANEL_COLUMNS);
        complete = complete && out->column_sums;
    }
    /* Shuffled weights seldom touch their room to grow, which on huge pages would take memory all the same. */
    out->panels = (format == QD_WEIGHTS_SHUFFLED ? qd_alloc : qd_huge_alloc)(steps, QD_PANEL_STEP_BYTES);
    out->first_steps = QD_NEW_ARRAY(size_t, panels + 1);
    if (complete && out->panels && out->first_steps)
        return out;
    qd_weights_destroy(out);
    return NULL;
}

qd_status qd_weights_pack(const qd_qgemm_b *b, size_t k, size_t n, qd_packed_weights **packed, qd_error *err)
{
    qd_weights_part all = {qd_active_kernels(), b, k, n, 0, n};
    bool may_shuffle = all.kernels->multiply_shuffled && is_symmetric(&all) && k > 0 && k <= INT32_MAX;

    /* From the fastest format down to the plain one, which never fails. */
    for (qd_weight_format format = may_shuffle ? QD_WEIGHTS_SHUFFLED : qd_weights_plain_format(all.kernels);;
         format++) {
        qd_packed_weights *out = allocate(&all, format);
        if (!out)
            return qd_fail_memory(err);
        if (fill(&all, out)) {
            *packed = out;
            return QD_OK;
        }
        qd_weights_destroy(out);
    }
}

void qd_weights_destroy(qd_packed_weights *packed)
{
    if (!packed)
        return;
    (packed->format == QD_WEIGHTS_SHUFFLED ? qd_free : qd_huge_free)(packed->panels);
    qd_free(packed->first_steps);
    qd_free(packed->shuffles);
    qd_free(packed->column_sums);
    qd_free(packed->zero_points);
    qd_free(packed);
}

/* The offsets of the arrays that follow a qd_packed_weights in its room, each a multiple of 64. */
typedef struct room_layout {
    size_t column_sums;
    size_t zero_points;
    size_t first_steps;
    size_t panels;
    size_t end;
} room_layout;

static room_layout lay_out_room(size_t k, size_t n)
{
    size_t panels = qd_ceil_div(n, QD_PANEL_COLUMNS);
    room_layout at = {.column_sums = qd_round_up(sizeof(qd_packed_weights), QD_ALIGNMENT)};
    at.zero_points = at.column_sums + panels * QD_PANEL_COLUMNS * sizeof(int32_t);
    at.first_steps = at.zero_points + panels * QD_PANEL_COLUMNS * sizeof(int32_t);
    at.panels = at.first_steps + qd_round_up((panels + 1) * sizeof(size_t), QD_ALIGNMENT);
    at.end = at.panels + QD_MIN(panels, (size_t)QD_BLOCK_PANELS) * steps_of(QD_WEIGHTS_WORDS, k) * QD_PANEL_STEP_BYTES;
    return at;
}

size_t qd_weights_room_bytes(size_t k, size_t n)
{
    return lay_out_room(k, n).end;
}

const qd_packed_weights *qd_weights_pack_block(const qd_weights_part *part, void *room)
{
    room_layout at = lay_out_room(part->k, part->n);
    uint8_t *base = room;
    qd_packed_weights *out = room;
    *out = empty_weights(part->kernels, qd_weights_plain_format(part->kernels));
    out->panels = base + at.panels;
    out->first_steps = (size_t *)(base + at.first_steps);
    if (out->format == QD_WEIGHTS_BYTES) {
        out->column_sums = (int32_t *)(base + at.column_sums);
        out->zero_points = is_symmetric(part) ? NULL : (int32_t *)(base + at.zero_points);
    }
    pack_panels(part, out);
    return out;
}
