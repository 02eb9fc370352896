/* QGEMM's kernels, in every tier. Tiles are compared with plain sums, and output stages with the scalar tier, bit for
 * bit. */
#include "awkward.h"
#include "kernels/tiers.h"

enum {
    MOST_ROWS = 17,
    STEPS_PER_SHUFFLE = QD_SHUFFLE_BYTES / QD_STEP_BYTES,
};

static qd_kernels scalar;

/* Tiles */

static qd_panel_product empty_product(size_t rows, size_t panels, size_t steps, size_t row_bytes)
{
    return (qd_panel_product){
        .a_stride_bytes = row_bytes,
        .rows = rows,
        .panels = panels,
        .steps = steps,
        .sums = fenced(extent(rows, QD_BLOCK_COLUMNS, panels * QD_PANEL_COLUMNS), sizeof(int32_t)),
    };
}

typedef int64_t step_sum(const qd_panel_product *product, const uint8_t *row, size_t step, const uint8_t *weights);

static void check_tile(void (*multiply)(const qd_panel_product *), const qd_panel_product *product, step_sum *formula)
{
    size_t columns = product->panels * QD_PANEL_COLUMNS;
    size_t count = extent(product->rows, QD_BLOCK_COLUMNS, columns);
    uint32_t *want = fenced(count, sizeof *want);
    for (size_t row = 0; row < product->rows; row++) {
        for (size_t column = 0; column < columns; column++) {
            const uint8_t *panel = qd_lone_panel(product, column / QD_PANEL_COLUMNS).panel;
            int64_t sum = 0;
            for (size_t step = 0; step < product->steps; step++)
                sum += formula(product, product->a + row * product->a_stride_bytes, step,
                               panel + step * QD_PANEL_STEP_BYTES + column % QD_PANEL_COLUMNS * QD_STEP_BYTES);
            want[row * QD_BLOCK_COLUMNS + column] = (uint32_t)sum;
        }
    }
    multiply(product);
    assert_memory_equal(product->sums, want, count * sizeof *want);
    release_fenced();
}

static int64_t word_step(const qd_panel_product *product, const uint8_t *row, size_t step, const uint8_t *weights)
{
    (void)product;
    const int16_t *a = (const int16_t *)row + 2 * step;
    const int16_t *b = (const int16_t *)weights;
    return a[0] * b[0] + a[1] * b[1];
}

static int64_t byte_step(const qd_panel_product *product, const uint8_t *row, size_t step, const uint8_t *weights)
{
    int64_t sum = 0;
    for (size_t i = 0; i < QD_STEP_BYTES; i++) {
        size_t k = step * QD_STEP_BYTES + i;
        if (product->shuffles) {
            const qd_shuffle *shuffle = &product->shuffles[k / QD_SHUFFLE_BYTES];
            size_t at = k % QD_SHUFFLE_BYTES;
            k = shuffle->first_k + at - at % QD_SHUFFLE_LANE_BYTES + shuffle->order[at];
        }
        sum += (int64_t)row[k] * (int8_t)weights[i];
    }
    return sum;
}

static const uint8_t *fenced_words(size_t bytes)
{
    int16_t *words = fenced(bytes, 1);
    for (size_t i = 0; i < bytes / sizeof *words; i++) {
        int zero_point = random_code();
        words[i] = (int16_t)(random_code() - zero_point);
    }
    return (const uint8_t *)words;
}

/* Where the tier can saturate, each pair is pulled in to the very edge of what is safe. */
static const uint8_t *byte_panel(const qd_kernels *kernels, size_t steps)
{
    int8_t *weights = (int8_t *)fenced_codes(steps * QD_PANEL_STEP_BYTES);
    for (size_t i = 0; kernels->multiply_shuffled && i < steps * QD_PANEL_STEP_BYTES; i += 2)
        weights[i + 1] = (int8_t)QD_CLAMP(weights[i + 1], -128 - weights[i], 128 - weights[i]);
    return (const uint8_t *)weights;
}

static void multiply_words(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t rows = 1; rows <= MOST_ROWS; rows++) {
        for (size_t steps = 0; steps < 20; steps++) {
            size_t panels = 1 + steps % QD_BLOCK_PANELS;
            qd_panel_product product = empty_product(rows, panels, steps, steps * QD_STEP_BYTES + 2 * random_below(4));
            product.a = fenced_words(extent(rows, product.a_stride_bytes, steps * QD_STEP_BYTES));
            product.gap_steps = random_below(3);
            product.panel = fenced_words(panels * qd_panel_stride_bytes(&product));
            check_tile(kernels->multiply_words, &product, word_step);
        }
    }
}

static void multiply_bytes(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t rows = 1; rows <= MOST_ROWS; rows++) {
        for (size_t steps = 0; steps < 20; steps++) {
            size_t panels = 1 + steps % QD_BLOCK_PANELS;
            qd_panel_product product = empty_product(rows, panels, steps, steps * QD_STEP_BYTES + random_below(8));
            product.a = fenced_codes(extent(rows, product.a_stride_bytes, steps * QD_STEP_BYTES));
            product.gap_steps = random_below(3);
            product.panel = byte_panel(kernels, panels * (steps + product.gap_steps));
            check_tile(kernels->multiply_bytes, &product, byte_step);
        }
    }
}

static const qd_shuffle *random_shuffles(size_t count)
{
    qd_shuffle *shuffles = fenced(count, sizeof *shuffles);
    for (size_t i = 0; i < count; i++) {
        shuffles[i].first_k = (uint32_t)(random_below(count) * QD_SHUFFLE_BYTES);
        shuffles[i].has_quads = random_flag();
        for (size_t at = 0; at < QD_SHUFFLE_BYTES; at++)
            shuffles[i].order[at] = (uint8_t)random_below(QD_SHUFFLE_LANE_BYTES);
    }
    return shuffles;
}

/* Pulls each quad, which is a pair and the same pair of the next step, in to the very edge of what is safe. */
static void make_quads_safe(int8_t *weights)
{
    for (size_t step = 0; step < STEPS_PER_SHUFFLE; step += 2) {
        for (size_t pair = 0; pair < QD_PANEL_STEP_BYTES; pair += 2) {
            int low = -128;
            int high = 128;
            for (size_t i = 0; i < 4; i++) {
                int8_t *weight = &weights[(step + i / 2) * QD_PANEL_STEP_BYTES + pair + i % 2];
                *weight = (int8_t)QD_CLAMP(*weight, low, high);
                *(*weight < 0 ? &low : &high) -= *weight;
            }
        }
    }
}

static void multiply_shuffled(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    if (!kernels->multiply_shuffled)
        skip();
    for (size_t rows = 1; rows <= MOST_ROWS; rows++) {
        for (size_t rounds = 1; rounds < 6; rounds++) {
            size_t k = rounds * QD_SHUFFLE_BYTES;
            qd_panel_product product = empty_product(rows, 1, rounds * STEPS_PER_SHUFFLE, k + random_below(8));
            product.a = fenced_codes(extent(rows, product.a_stride_bytes, k));
            product.panel = byte_panel(kernels, product.steps);
            product.shuffles = random_shuffles(rounds);
            for (size_t round = 0; round < rounds; round++)
                if (product.shuffles[round].has_quads)
                    make_quads_safe((int8_t *)product.panel + round * STEPS_PER_SHUFFLE * QD_PANEL_STEP_BYTES);
            check_tile(kernels->multiply_shuffled, &product, byte_step);
        }
    }
}

static void widen_row(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t count = 0; count <= LONGEST; count++, release_fenced()) {
        qd_coding coding = random_coding(1);
        const uint8_t *codes = fenced_codes(count);
        int16_t *words = fenced(count, sizeof *words);
        kernels->widen_row(codes, count, &coding, words);
        for (size_t i = 0; i < count; i++)
            assert_near(words[i], qd_decode(&coding, codes[i]), 0);
    }
}

static void check_widened(const qd_kernels *kernels, size_t k, size_t columns)
{
    qd_byte_panel source = {.k_stride = columns + random_below(4), .k = k, .columns = columns};
    source.data = fenced_codes(extent(k, source.k_stride, columns));
    source.flip = qd_sign_flip(random_flag());
    for (size_t column = 0; column < QD_PANEL_COLUMNS; column++)
        source.zero_points[column] = random_code();
    int16_t *panel = fenced(qd_ceil_div(k, 2), QD_PANEL_STEP_BYTES);
    kernels->widen_panel(&source, panel);

    for (size_t row = 0; row < qd_round_up(k, 2); row++) {
        for (size_t column = 0; column < QD_PANEL_COLUMNS; column++) {
            int want = 0;
            if (row < k && column < columns)
                want = (source.data[row * source.k_stride + column] ^ source.flip) - source.zero_points[column];
            size_t at = (row / 2 * QD_PANEL_COLUMNS + column) * 2 + row % 2;
            assert_near(panel[at], want, 0);
        }
    }
}

static void widen_panel(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t k = 0; k < 12; k++)
        for (size_t columns = 1; columns <= QD_PANEL_COLUMNS; columns++, release_fenced())
            check_widened(kernels, k, columns);
}

static void pack_panel(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t round = 0; round < (size_t)14 * QD_PANEL_COLUMNS; round++, release_fenced()) {
        qd_byte_panel source = {.k = round / QD_PANEL_COLUMNS, .columns = 1 + round % QD_PANEL_COLUMNS};
        source.k_stride = source.columns + random_below(4);
        source.data = fenced_codes(extent(source.k, source.k_stride, source.columns));
        source.flip = qd_sign_flip(random_flag());
        size_t bytes = qd_ceil_div(source.k, QD_STEP_BYTES) * QD_PANEL_STEP_BYTES;
        int8_t *panel = fenced(bytes, 1);
        int32_t *sums = fenced(QD_PANEL_COLUMNS, sizeof *sums);
        kernels->pack_panel(&source, panel, sums);

        int32_t want_sums[QD_PANEL_COLUMNS] = {0};
        for (size_t at = 0; at < bytes; at++) {
            size_t row = at / QD_PANEL_STEP_BYTES * QD_STEP_BYTES + at % QD_STEP_BYTES;
            size_t column = at / QD_STEP_BYTES % QD_PANEL_COLUMNS;
            bool is_inside = row < source.k && column < source.columns;
            int want = is_inside ? (source.data[row * source.k_stride + column] ^ source.flip) - 128 : 0;
            assert_near(panel[at], want, 0);
            want_sums[column] += want;
        }
        assert_memory_equal(sums, want_sums, sizeof want_sums);
    }
}

static void subtract_zero_points(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t k = 0; k <= LONGEST; k++, release_fenced()) {
        qd_panel_product product = empty_product(1 + k % 3, 1 + k % QD_BLOCK_PANELS, 0, k + random_below(8));
        product.a = fenced_codes(extent(product.rows, product.a_stride_bytes, k));
        size_t columns = product.panels * QD_PANEL_COLUMNS;
        size_t count = extent(product.rows, QD_BLOCK_COLUMNS, columns);
        int32_t *zero_points = fenced(columns, sizeof *zero_points);
        for (size_t column = 0; column < columns; column++)
            zero_points[column] = random_int(-128, 127);
        uint32_t *want = fenced(count, sizeof *want);
        for (size_t at = 0; at < count; at++) {
            want[at] = (uint32_t)random_bits();
            product.sums[at] = (int32_t)want[at];
            size_t column = at % QD_BLOCK_COLUMNS;
            for (size_t i = 0; column < columns && i < k; i++)
                want[at] -=
                    (uint32_t)(zero_points[column] * product.a[at / QD_BLOCK_COLUMNS * product.a_stride_bytes + i]);
        }
        kernels->subtract_zero_points(&product, k, zero_points);
        assert_memory_equal(product.sums, want, count * sizeof *want);
    }
}

/* Output stages */

static qd_sum_block random_block(size_t rows, size_t columns)
{
    size_t count = extent(rows, QD_BLOCK_COLUMNS, qd_round_up(columns, QD_PANEL_COLUMNS));
    qd_sum_block block = {.sums = fenced(count, sizeof(int32_t)), .rows = rows, .columns = columns};
    for (size_t i = 0; i < count; i++)
        block.sums[i] = random_below(8) ? random_int(-300, 300) : (int32_t)random_bits();
    for (size_t i = 0; i < QD_BLOCK_COLUMNS; i++) {
        bool makes_ties = random_flag();
        block.offsets[i] = random_below(8) ? random_int(-50, 50) : (int32_t)random_bits();
        block.scales[i] = makes_ties ? 0.5F : random_float(-1, 1);
        block.shifts[i] = makes_ties ? 0 : random_float(-9, 9);
        if (random_below(12) == 0)
            block.scales[i] = awkward_float();
    }
    return block;
}

static void requantize(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t rows = 1; rows < 10; rows++) {
        for (size_t columns = 1; columns <= QD_BLOCK_COLUMNS; columns++, release_fenced()) {
            qd_sum_block block = random_block(rows, columns);
            qd_coding coding = awkward_coding();
            size_t stride = columns + random_below(4);
            size_t count = extent(rows, stride, columns);
            uint8_t *got = fenced(count, 1);
            uint8_t *want = fenced(count, 1);
            kernels->requantize(&block, &coding, got, stride);
            scalar.requantize(&block, &coding, want, stride);
            assert_memory_equal(got, want, count);
        }
    }
}

static void check_multiply_to_codes(const qd_kernels *kernels, size_t rows, size_t columns)
{
    size_t steps = random_below(4);
    qd_panel_product product =
        empty_product(rows, qd_ceil_div(columns, QD_PANEL_COLUMNS), steps, steps * QD_STEP_BYTES + random_below(8));
    product.a = fenced_codes(extent(rows, product.a_stride_bytes, steps * QD_STEP_BYTES));
    product.panel = byte_panel(kernels, product.panels * steps);
    qd_sum_block block = random_block(rows, columns);
    for (size_t i = 0; steps > 0 && i < columns; i++)
        block.scales[i] /= 128;
    qd_code_block out = {.stride = columns + random_below(4)};
    size_t count = extent(rows, out.stride, columns);
    out.data = fenced(count, 1);
    out.residual = random_flag() ? fenced_codes(count) : NULL;
    out.codings.a = awkward_coding();
    out.codings.b = awkward_coding();
    out.codings.sum = awkward_coding();
    kernels->multiply_to_codes(&product, &block, &out);

    uint8_t *want = fenced(count, 1);
    product.sums = block.sums;
    scalar.multiply_bytes(&product);
    scalar.requantize(&block, &out.codings.a, want, out.stride);
    if (out.residual)
        scalar.add_codes(want, out.residual, (qd_extent){columns, rows, out.stride}, &out.codings, want);
    assert_memory_equal(out.data, want, count);
}

static void multiply_to_codes(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    if (!kernels->multiply_to_codes)
        skip();
    for (size_t rows = 1; rows <= MOST_ROWS; rows++)
        for (size_t columns = 1; columns <= QD_BLOCK_COLUMNS; columns++, release_fenced())
            check_multiply_to_codes(kernels, rows, columns);
}

/* These floats may be quantized next, so they too must be exact. */
static void rescale(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t rows = 1; rows < 10; rows++) {
        for (size_t columns = 1; columns <= QD_BLOCK_COLUMNS; columns++, release_fenced()) {
            qd_sum_block block = random_block(rows, columns);
            qd_float_block got = {.stride = columns + random_below(4)};
            size_t count = extent(rows, got.stride, columns);
            got.low = random_flag() ? -INFINITY : 0;
            got.high = random_flag() ? INFINITY : 60;
            qd_float_block want = got;
            got.data = fenced(count, sizeof(float));
            want.data = fenced(count, sizeof(float));
            kernels->rescale(&block, &got);
            scalar.rescale(&block, &want);
            for (size_t i = 0; i < count; i++)
                assert_near(got.data[i], want.data[i], 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiply_words),       cmocka_unit_test(multiply_bytes),
        cmocka_unit_test(multiply_shuffled),    cmocka_unit_test(widen_row),
        cmocka_unit_test(widen_panel),          cmocka_unit_test(pack_panel),
        cmocka_unit_test(subtract_zero_points), cmocka_unit_test(requantize),
        cmocka_unit_test(multiply_to_codes),    cmocka_unit_test(rescale),
    };
    qd_install_scalar_tiles(&scalar);
    qd_install_scalar_codes(&scalar);
    return run_for_each_tier(tests, QD_COUNT(tests));
}
