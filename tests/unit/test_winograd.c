/* Winograd's method: each transform against the scalar one, and whole convolutions against a direct sum. */
#include "kernels/qgemm/winograd.h"
#include "kernels/tiers.h"
#include "pools.h"

enum {
    MOST_THREADS = 3,
    /* 255 times this is just under 2^25. */
    BOUND = 131586,
};

static qd_error err;

static qd_winograd_kernels reference(void)
{
    qd_kernels kernels;
    qd_install_scalar_winograd(&kernels);
    return kernels.winograd;
}

/* The transforms */

static void filters_match_the_reference(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t line = 0; line < QD_PATCH_SIDE; line++) {
        size_t steps = 1 + random_below(5);
        size_t stride = (steps + random_below(2)) * QD_STEP_WORDS;
        size_t count = extent(QD_PATCH_SIDE, stride, steps * QD_STEP_WORDS);
        const qd_filter_step *filters = (const qd_filter_step *)fenced_codes(steps * sizeof *filters);
        qd_filter_line expected = {filters, steps, line, fenced(count, sizeof(int16_t)), stride, filters + steps};
        qd_filter_line actual = expected;
        actual.words = fenced(count, sizeof(int16_t));
        reference().transform_filters(&expected);
        kernels->winograd.transform_filters(&actual);
        assert_memory_equal(actual.words, expected.words, count * sizeof(int16_t));
    }
}

static void patches_match_the_reference(void **state)
{
    (void)state;
    for (size_t channels = QD_STEP_WORDS; channels <= 2 * QD_STEP_WORDS + 1; channels++) {
        const qd_kernels *kernels = select_tier();
        qd_tile_patch patch = {.channels = channels, .flip = qd_sign_flip(random_flag())};
        for (size_t i = 0; i < QD_POSITIONS; i++)
            patch.pixels[i / QD_PATCH_SIDE][i % QD_PATCH_SIDE] = fenced_codes(channels);
        size_t stride = qd_round_up(channels, QD_STEP_WORDS);
        size_t count = extent(QD_POSITIONS, stride, channels);
        int16_t *expected = fenced(count, sizeof *expected);
        int16_t *actual = fenced(count, sizeof *actual);
        reference().transform_patch(&patch, expected, stride);
        kernels->winograd.transform_patch(&patch, actual, stride);
        assert_memory_equal(actual, expected, count * sizeof *actual);
    }
}

static void tiles_match_the_reference(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t panels = 1; panels <= QD_BLOCK_PANELS; panels++) {
        size_t columns = panels * QD_PANEL_COLUMNS;
        size_t stride = columns + QD_PANEL_COLUMNS;
        size_t line_rows = QD_TILE_SIDE + random_below(3);
        size_t count = extent(extent(QD_TILE_SIDE, line_rows, QD_TILE_SIDE), QD_BLOCK_COLUMNS, columns);
        const int32_t *products = (int32_t *)fenced_codes(extent(QD_POSITIONS, stride, columns) * sizeof *products);
        qd_tile_sums expected = {fenced(count, sizeof(int32_t)), line_rows, panels};
        qd_tile_sums actual = {fenced(count, sizeof(int32_t)), line_rows, panels};
        reference().restore_tile(products, stride, &expected);
        kernels->winograd.restore_tile(products, stride, &actual);
        assert_memory_equal(actual.sums, expected.sums, count * sizeof(int32_t));
    }
}

/* Convolutions */

typedef struct layer {
    qd_winograd_shape shape;
    qd_window window;
    size_t images;
    uint8_t *input;
    qd_coding coding;
    int8_t *weights;
} layer;

static qd_window_axis random_axis(int64_t output)
{
    int64_t before = random_int(0, 2);
    int64_t after = random_int(0, 2);
    if (before + after > output + 1)
        before = after = 1;
    return (qd_window_axis){output + 2 - before - after, output, QD_FILTER_SIDE, 1, 1, before, after};
}

static size_t filter_size(const layer *conv)
{
    return QD_FILTER_TAPS * conv->shape.channels;
}

static layer random_layer(qd_winograd_shape shape, size_t images, int64_t height, int64_t width)
{
    layer conv = {.shape = shape, .images = images, .coding = random_coding(1)};
    conv.window = (qd_window){{{1, 1, 1, 1, 1, 0, 0}, random_axis(height), random_axis(width)}};
    conv.input = fenced_codes(images * qd_window_input_pixels(&conv.window) * shape.channels);
    conv.weights = (int8_t *)fenced_codes(shape.filters * filter_size(&conv));
    return conv;
}

static int32_t direct_sum(const layer *conv, size_t pixel, size_t filter)
{
    qd_window_cursor cursor = qd_window_seek(&conv->window, pixel);
    size_t channels = conv->shape.channels;
    int32_t sum = 0;
    for (int64_t y = cursor.spans[1].first_tap; y < cursor.spans[1].end_tap; y++) {
        for (int64_t x = cursor.spans[2].first_tap; x < cursor.spans[2].end_tap; x++) {
            const uint8_t *codes = conv->input + qd_window_pixel(&cursor, 0, y, x) * channels;
            const int8_t *tap =
                conv->weights + filter * filter_size(conv) + (size_t)(y * QD_FILTER_SIDE + x) * channels;
            for (size_t i = 0; i < channels; i++)
                sum += ((codes[i] ^ conv->coding.flip) - conv->coding.zero_point) * tap[i];
        }
    }
    return sum;
}

/* As int8, or as uint8 with a zero point of 128. */
static qd_winograd_weights *pack(const layer *conv, int zero_point)
{
    size_t count = conv->shape.filters * filter_size(conv);
    bool is_signed = random_flag();
    uint8_t *codes = fenced(count + 1, 1);
    for (size_t i = 0; i < count; i++)
        codes[1 + i] = (uint8_t)conv->weights[i] ^ qd_sign_flip(!is_signed);
    codes[0] = (uint8_t)zero_point ^ qd_sign_flip(!is_signed);
    qd_qgemm_b b = {codes + 1, 1, filter_size(conv), is_signed, codes, 0};
    qd_winograd_weights *weights;
    assert_ok(qd_winograd_pack(&b, conv->shape, &weights, &err));
    return weights;
}

static void check_layer(const layer *conv)
{
    qd_winograd_weights *weights = pack(conv, 0);
    assert_non_null(weights);
    size_t pixels = conv->images * qd_window_output_pixels(&conv->window);
    size_t filters = conv->shape.filters;
    int32_t *sums = fenced(pixels * filters, sizeof *sums);
    qd_winograd_problem problem = {
        .size = {&conv->window, conv->images, weights},
        .images = conv->input,
        .coding = conv->coding,
        .output = {.kind = QD_OUTPUT_SUMS, .data = sums, .stride = filters},
    };
    qd_threads *threads = random_pool();
    qd_winograd(&problem, threads, fenced(qd_winograd_scratch_bytes(&problem.size, threads), 1));
    qd_winograd_destroy(weights);
    for (size_t i = 0; i < pixels * filters; i++)
        assert_int_equal(sums[i], direct_sum(conv, i / filters, i % filters));
}

static void convolutions_are_exact(void **state)
{
    (void)state;
    for (int64_t side = 1; side <= 20; side++) {
        select_tier();
        qd_winograd_shape shape = {QD_STEP_WORDS + 2 * random_below(20), 1 + random_below(90)};
        layer conv = random_layer(shape, 1 + random_below(2), random_int(1, 9), side);
        check_layer(&conv);
    }
}

static void blocks_of_tiles_may_span_lines_and_images(void **state)
{
    (void)state;
    select_tier();
    layer conv = random_layer((qd_winograd_shape){QD_STEP_WORDS, 17}, 3, 18, 41);
    check_layer(&conv);
}

/* Weights of one sign that add up to `total`. */
static void fill_filter(const layer *conv, size_t filter, int total)
{
    int8_t *weights = conv->weights + filter * filter_size(conv);
    for (size_t i = 0; i < filter_size(conv); i++) {
        weights[i] = (int8_t)QD_CLAMP(total, INT8_MIN, INT8_MAX);
        total -= weights[i];
    }
}

static void sums_at_the_bound_are_exact(void **state)
{
    (void)state;
    for (size_t trial = 0; trial < 4; trial++) {
        select_tier();
        layer conv = random_layer((qd_winograd_shape){128, 2}, 1, 12, 12);
        fill_filter(&conv, 0, BOUND);
        fill_filter(&conv, 1, -BOUND);
        /* After an image of all 255 come ones whose pixels are all 0 or all 255, which give the largest words. */
        for (size_t pixel = 0; pixel < qd_window_input_pixels(&conv.window); pixel++)
            memset(conv.input + pixel * 128, (trial == 0 || random_flag() ? UINT8_MAX : 0) ^ conv.coding.flip, 128);
        check_layer(&conv);
    }
}

static void other_weights_are_refused(void **state)
{
    (void)state;
    select_tier();
    layer conv = random_layer((qd_winograd_shape){128, 20}, 1, 1, 1);
    assert_null(pack(&conv, 1));
    fill_filter(&conv, 19, BOUND + 1);
    assert_null(pack(&conv, 0));
    fill_filter(&conv, 19, -BOUND - 1);
    assert_null(pack(&conv, 0));
}

static void only_wide_layers_on_large_images_pay(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    assert_int_equal(qd_winograd_pays((qd_winograd_shape){96, 96}, 1600), kernels->winograd.are_vectorised);
    assert_false(qd_winograd_pays((qd_winograd_shape){96, 96}, 4));
    assert_false(qd_winograd_pays((qd_winograd_shape){8, 96}, 1600));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_match_the_reference),
        cmocka_unit_test(patches_match_the_reference),
        cmocka_unit_test(tiles_match_the_reference),
        cmocka_unit_test(convolutions_are_exact),
        cmocka_unit_test(blocks_of_tiles_may_span_lines_and_images),
        cmocka_unit_test(sums_at_the_bound_are_exact),
        cmocka_unit_test(other_weights_are_refused),
        cmocka_unit_test(only_wide_layers_on_large_images_pay),
    };
    return run_for_each_tier_with_pools(tests, QD_COUNT(tests), MOST_THREADS);
}
