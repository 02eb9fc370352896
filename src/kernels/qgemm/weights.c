#include "kernels/qgemm/weights.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/qgemm/pairing.h"

enum {
    STEPS_PER_SLAB = QD_SHUFFLE_BYTES / QD_STEP_BYTES,
    /* Words cost about a quarter more time than bytes, so shuffling is given up once it has added this part. */
    MOST_GROWTH_DIVISOR = 8,
    /* The measured time of a slab, in units of which a step of plain bytes takes STEP_COST. */
    STEP_COST = 4,
    QUAD_SLAB_COST = 27,
    PAIR_SLAB_COST = 33,
    /* A failed search for quads is slow. After this many slabs, it goes on only if an eighth of them have some. */
    QUAD_PATIENCE = 64,
};

typedef struct packer {
    const qd_qgemm_b *b;
    size_t k;
    size_t n;
    size_t panels;
    size_t slabs; /* In a panel. */
    const qd_kernels *kernels;
    qd_packed_weights *out;
} packer;

static bool is_symmetric(const packer *pack)
{
    for (size_t column = 0; column < pack->n; column++)
        if (qd_weights_zero_point(pack->b, column) != 128)
            return false;
    return true;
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

void qd_weights_widen(const qd_kernels *kernels, const qd_qgemm_b *b, size_t k, size_t n, size_t panel, int16_t *words)
{
    qd_byte_panel source;
    describe_panel(b, k, n, panel, &source);
    kernels->widen_panel(&source, words);
}

/* Reads part of a panel, each byte XORed with `flip`, and pads it with zeros. */
static void read_slab(const packer *pack, size_t panel, size_t index, uint8_t flip, qd_slab *slab)
{
    const qd_qgemm_b *b = pack->b;
    size_t first_k = index * QD_SHUFFLE_BYTES;
    size_t first_column = panel * QD_PANEL_COLUMNS;
    size_t rows = QD_MIN((size_t)QD_SHUFFLE_BYTES, pack->k - first_k);
    size_t columns = QD_MIN((size_t)QD_PANEL_COLUMNS, pack->n - first_column);
    size_t column_stride = b->column_stride;
    *slab = (qd_slab){0};
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *restrict from = b->data + (first_k + row) * b->k_stride + first_column * column_stride;
        int8_t *restrict to = slab->weights[row];
        if (column_stride == 1 && columns == QD_PANEL_COLUMNS && !flip)
            memcpy(to, from, QD_PANEL_COLUMNS);
        else
            for (size_t column = 0; column < columns; column++)
                to[column] = (int8_t)(from[column * column_stride] ^ flip);
    }
}

/* Reads symmetric weights as int8, and adds them to their columns' sums. */
static void read_centred_slab(const packer *pack, size_t panel, size_t index, qd_slab *slab)
{
    read_slab(pack, panel, index, qd_sign_flip(!pack->b->is_signed), slab);
    int16_t sums[QD_PANEL_COLUMNS] = {0};
    for (size_t row = 0; row < QD_SHUFFLE_BYTES; row++)
        for (size_t column = 0; column < QD_PANEL_COLUMNS; column++)
            sums[column] = (int16_t)(sums[column] + slab->weights[row][column]);
    uint32_t *totals = (uint32_t *)pack->out->column_sums + panel * QD_PANEL_COLUMNS;
    for (size_t column = 0; column < QD_PANEL_COLUMNS; column++)
        totals[column] += (uint32_t)sums[column];
}

static void write_steps(const packer *pack, const qd_slab *restrict slab, size_t first_step, size_t steps)
{
    int8_t *restrict out = (int8_t *)pack->out->panels + first_step * QD_PANEL_STEP_BYTES;
    for (size_t step = 0; step < steps; step++, out += QD_PANEL_STEP_BYTES)
        for (size_t column = 0; column < QD_PANEL_COLUMNS; column++)
            for (size_t i = 0; i < QD_STEP_BYTES; i++)
                out[column * QD_STEP_BYTES + i] = slab->weights[step * QD_STEP_BYTES + i][column];
}

/* Each packer starts afresh, and returns false if the weights do not suit its format. */

static bool pack_bytes(const packer *pack)
{
    bool can_saturate = pack->kernels->multiply_shuffled != NULL;
    size_t steps = qd_ceil_div(pack->k, QD_STEP_BYTES);
    for (size_t panel = 0; panel < pack->panels; panel++) {
        for (size_t index = 0; index < pack->slabs; index++) {
            qd_slab slab;
            read_centred_slab(pack, panel, index, &slab);
            if (can_saturate && !qd_slab_is_safe(&slab))
                return false;
            size_t done = index * STEPS_PER_SLAB;
            write_steps(pack, &slab, panel * steps + done, QD_MIN((size_t)STEPS_PER_SLAB, steps - done));
        }
        pack->out->first_steps[panel + 1] = (panel + 1) * steps;
    }
    return true;
}

static size_t most_shuffled_slabs(const packer *pack)
{
    size_t steps = pack->panels * qd_ceil_div(pack->k, QD_STEP_BYTES);
    return (steps + steps / MOST_GROWTH_DIVISOR) / STEPS_PER_SLAB;
}

/* How a shuffled packing is going. */
typedef struct tally {
    size_t read; /* Slabs. */
    size_t written;
    size_t quads;
    bool was_unsafe;
} tally;

static bool shuffle_slab(const packer *pack, size_t panel, size_t index, tally *so_far)
{
    qd_slab slab;
    qd_slab safe[2];
    qd_shuffle shuffles[2] = {0};
    read_centred_slab(pack, panel, index, &slab);
    so_far->was_unsafe = so_far->was_unsafe || !qd_slab_is_safe(&slab);
    bool may_have_quads = so_far->read++ < QUAD_PATIENCE + 8 * so_far->quads;
    bool has_quads = may_have_quads && qd_slab_make_quads(&slab, safe, shuffles);
    size_t count = has_quads ? 1 : qd_slab_make_pairs(&slab, safe, shuffles);
    if (so_far->written + count + pack->panels * pack->slabs - so_far->read > most_shuffled_slabs(pack))
        return false;

    so_far->quads += has_quads;
    for (size_t i = 0; i < count; i++, so_far->written++) {
        shuffles[i].first_k = (uint32_t)(index * QD_SHUFFLE_BYTES);
        shuffles[i].has_quads = has_quads;
        pack->out->shuffles[so_far->written] = shuffles[i];
        write_steps(pack, &safe[i], so_far->written * STEPS_PER_SLAB, STEPS_PER_SLAB);
    }
    return true;
}

static bool pack_shuffled(const packer *pack)
{
    tally so_far = {0};
    for (size_t panel = 0; panel < pack->panels; panel++) {
        for (size_t index = 0; index < pack->slabs; index++)
            if (!shuffle_slab(pack, panel, index, &so_far))
                return false;
        pack->out->first_steps[panel + 1] = so_far.written * STEPS_PER_SLAB;
    }
    size_t cost = so_far.quads * QUAD_SLAB_COST + (so_far.written - so_far.quads) * PAIR_SLAB_COST;
    return so_far.was_unsafe || cost < pack->panels * qd_ceil_div(pack->k, QD_STEP_BYTES) * STEP_COST;
}

static bool pack_words(const packer *pack)
{
    size_t steps = qd_ceil_div(pack->k, 2);
    for (size_t panel = 0; panel < pack->panels; panel++) {
        qd_byte_panel source;
        describe_panel(pack->b, pack->k, pack->n, panel, &source);
        int16_t *words = (int16_t *)(pack->out->panels + panel * steps * QD_PANEL_STEP_BYTES);
        for (size_t index = 0; index < pack->slabs; index++) {
            qd_slab slab;
            read_slab(pack, panel, index, 0, &slab);
            source.data = (const uint8_t *)slab.weights;
            source.k_stride = QD_PANEL_COLUMNS;
            source.k = QD_MIN((size_t)QD_SHUFFLE_BYTES, pack->k - index * QD_SHUFFLE_BYTES);
            pack->kernels->widen_panel(&source, words + index * QD_SHUFFLE_BYTES * QD_PANEL_COLUMNS);
        }
        pack->out->first_steps[panel + 1] = (panel + 1) * steps;
    }
    return true;
}

static qd_packed_weights *allocate(const packer *pack, qd_weight_format format)
{
    qd_packed_weights *out = QD_NEW(qd_packed_weights);
    if (!out)
        return NULL;
    size_t steps = pack->panels * qd_ceil_div(pack->k, format == QD_WEIGHTS_WORDS ? 2 : QD_STEP_BYTES);
    bool complete = true;
    if (format == QD_WEIGHTS_SHUFFLED) {
        steps = most_shuffled_slabs(pack) * STEPS_PER_SLAB;
        out->shuffles = qd_alloc(most_shuffled_slabs(pack), sizeof(qd_shuffle));
        complete = out->shuffles != NULL;
    }
    if (format != QD_WEIGHTS_WORDS) {
        out->column_sums = QD_NEW_ARRAY(int32_t, pack->panels * QD_PANEL_COLUMNS);
        complete = complete && out->column_sums;
    }
    out->format = format;
    out->panels = qd_alloc(steps, QD_PANEL_STEP_BYTES);
    out->first_steps = QD_NEW_ARRAY(size_t, pack->panels + 1);
    if (complete && out->panels && out->first_steps)
        return out;
    qd_weights_destroy(out);
    return NULL;
}

qd_status qd_weights_pack(const qd_qgemm_b *b, size_t k, size_t n, qd_packed_weights **packed, qd_error *err)
{
    const qd_kernels *kernels = qd_active_kernels();
    const struct {
        bool (*pack)(const packer *pack);
        void (*multiply)(const qd_panel_product *product);
    } formats[] = {
        [QD_WEIGHTS_SHUFFLED] = {pack_shuffled, kernels->multiply_shuffled},
        [QD_WEIGHTS_BYTES] = {pack_bytes, kernels->multiply_bytes},
        [QD_WEIGHTS_WORDS] = {pack_words, kernels->multiply_words},
    };
    packer pack = {b, k, n, qd_ceil_div(n, QD_PANEL_COLUMNS), qd_ceil_div(k, QD_SHUFFLE_BYTES), kernels, NULL};

    /* From the fastest format down. Words suit any weights. */
    size_t first = is_symmetric(&pack) && k > 0 && k <= INT32_MAX ? QD_WEIGHTS_SHUFFLED : QD_WEIGHTS_WORDS;
    for (size_t format = first; format < QD_COUNT(formats); format++) {
        if (!formats[format].multiply)
            continue;
        pack.out = allocate(&pack, (qd_weight_format)format);
        if (!pack.out)
            break;
        pack.out->multiply = formats[format].multiply;
        if (formats[format].pack(&pack)) {
            *packed = pack.out;
            return QD_OK;
        }
        qd_weights_destroy(pack.out);
    }
    return qd_fail_memory(err);
}

void qd_weights_destroy(qd_packed_weights *packed)
{
    if (!packed)
        return;
    qd_free(packed->panels);
    qd_free(packed->first_steps);
    qd_free(packed->shuffles);
    qd_free(packed->column_sums);
    qd_free(packed);
}
