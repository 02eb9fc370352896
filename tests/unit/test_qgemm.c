/* The QGEMM driver against a triple loop in int64, bit for bit. A test fixes what it is about; signs, zero points,
 * strides and the number of threads are drawn afresh for each product. */
#include "kernels/qgemm/depthwise.h"
#include "kernels/qgemm/qgemm.h"
#include "pools.h"

enum {
    MOST_PROBLEMS = 3,
    MOST_THREADS = 8,
};

typedef enum weight_kind {
    QUADS,        /* Each panel starts with an unsafe quad of safe pairs, for which other partners can be found. */
    MOSTLY_QUADS, /* Small, but for sixteen rows at the start that form safe pairs and no safe quads. */
    SAFE,       /* No pair could saturate; but in each panel's first column, any quad could. So too in the next two. */
    REPAIRABLE, /* Each panel starts with an unsafe pair, for which other partners can be found. */
    SPLIT,      /* Like SAFE, but for sixteen rows at the start that no pairing can save. */
    EXTREME,    /* Each column is all 127 or all -128, against an A that is all 255. */
    ASYMMETRIC,
    UNPACKED,
} weight_kind;

typedef struct trial {
    qd_qgemm_size size;
    weight_kind weights;
    qd_output_kind output;
    const qd_window *window;
} trial;

static qd_error err;

/* Operands */

static int symmetric_weight(weight_kind kind, size_t k, size_t column)
{
    int extreme = column / QD_PANEL_COLUMNS % 2 ? -128 : 127;
    if (kind == EXTREME)
        return column % 2 ? -128 : 127;
    if (kind == SPLIT && column == 0 && k < QD_SHUFFLE_LANE_BYTES)
        return extreme;
    bool leads_panel = column % QD_PANEL_COLUMNS == 0;
    if (kind == QUADS && leads_panel)
        return k == 0 || k == 4 ? extreme : 0;
    if (kind == MOSTLY_QUADS && column == 0 && k < QD_SHUFFLE_LANE_BYTES)
        return 64;
    if (kind == QUADS || kind == MOSTLY_QUADS)
        return random_flag() ? random_int(-32, 32) : 32 * random_int(-1, 1);
    if (kind == REPAIRABLE && leads_panel && k < QD_SHUFFLE_LANE_BYTES)
        return k < 2 ? extreme : random_int(0, 1);
    if (leads_panel)
        return 64;
    return random_flag() ? random_int(-64, 64) : 64 * random_int(-1, 1);
}

static qd_qgemm_b random_b(const trial *t)
{
    size_t k = t->size.k;
    size_t n = t->size.n;
    qd_qgemm_b b = {.k_stride = n + random_below(3), .column_stride = 1};
    if (t->weights != UNPACKED && random_flag())
        b = (qd_qgemm_b){.k_stride = 1, .column_stride = k + random_below(3)};
    b.is_signed = random_flag();
    b.zero_point_step = random_flag();

    uint8_t centre = b.is_signed ? 0 : 128;
    size_t zero_point_count = b.zero_point_step ? n : 1;
    uint8_t *zero_points = fenced_codes(zero_point_count);
    uint8_t *codes = fenced_codes(k == 0 ? 0 : (k - 1) * b.k_stride + (n - 1) * b.column_stride + 1);
    b.data = codes;
    b.zero_points = zero_points;
    if (t->weights >= ASYMMETRIC) {
        if (zero_points[zero_point_count - 1] == centre)
            zero_points[zero_point_count - 1]++;
        return b;
    }

    memset(zero_points, centre, zero_point_count);
    if (b.is_signed && random_flag())
        b.zero_points = NULL;
    for (size_t row = 0; row < k; row++)
        for (size_t column = 0; column < n; column++)
            codes[row * b.k_stride + column * b.column_stride] =
                (uint8_t)(symmetric_weight(t->weights, row, column) + centre);
    return b;
}

static qd_qgemm_a random_a(const trial *t)
{
    size_t rows = t->size.m;
    size_t width = t->size.k;
    if (t->window) {
        rows = rows / qd_window_output_pixels(t->window) * qd_window_input_pixels(t->window);
        width /= qd_window_taps(t->window);
    }
    qd_qgemm_a a = {.coding = random_coding(0.02F), .window = t->window};
    a.stride = random_flag() ? width : width + random_below(5);
    uint8_t *codes = fenced_codes(extent(rows, a.stride, width));
    if (t->weights == EXTREME || random_below(8) == 0)
        memset(codes, UINT8_MAX ^ a.coding.flip, extent(rows, a.stride, width));
    a.data = codes;
    return a;
}

static qd_activation random_activation(void)
{
    const qd_activation choices[] = {
        QD_NO_ACTIVATION, {0, INFINITY, QD_NO_CURVE}, {-1, 2.5F, QD_NO_CURVE}, {-INFINITY, INFINITY, QD_CURVE_GELU}};
    return choices[random_below(QD_COUNT(choices))];
}

static size_t element_bytes(qd_output_kind kind)
{
    return kind == QD_OUTPUT_CODES ? 1 : 4;
}

static qd_output_stage random_stage(const trial *t)
{
    size_t n = t->size.n;
    qd_output_stage stage = {.kind = t->output, .stride = n + random_below(3)};
    size_t count = extent(t->size.m, stage.stride, n);
    stage.data = fenced(count, element_bytes(t->output));
    if (random_flag()) {
        int32_t *sum_bias = fenced(n, sizeof *sum_bias);
        for (size_t i = 0; i < n; i++)
            sum_bias[i] = random_int(-9999, 9999);
        stage.sum_bias = sum_bias;
    }
    if (t->output == QD_OUTPUT_SUMS)
        return stage;

    /* Results of a few units, so that they neither saturate nor vanish. */
    float scale = 0.02F / sqrtf((float)t->size.k + 1);
    stage.b_scale_step = random_flag();
    stage.b_scales = fenced_floats(stage.b_scale_step ? n : 1, scale / 2, scale);
    stage.bias = random_flag() ? fenced_floats(n, -1, 1) : NULL;
    stage.activation = random_activation();
    if (t->output == QD_OUTPUT_FLOATS)
        return stage;

    stage.gains = random_below(3) == 0 ? fenced_floats(n, -2, 2) : NULL;
    stage.residual = random_flag() ? fenced_codes(count) : NULL;
    stage.codings.a = random_coding(0.03F);
    stage.codings.b = random_coding(0.02F);
    stage.codings.sum = qd_coding_clamped(random_coding(0.05F), random_flag() ? 0 : -INFINITY, INFINITY);
    return stage;
}

/* The reference */

static int a_value(const trial *t, const qd_qgemm_a *a, size_t row, size_t k)
{
    if (!a->window)
        return (a->data[row * a->stride + k] ^ a->coding.flip) - a->coding.zero_point;

    size_t channels = t->size.k / qd_window_taps(a->window);
    int64_t output = (int64_t)row;
    int64_t tap = (int64_t)(k / channels);
    int64_t pixel = 0;
    int64_t pitch = 1;
    for (int i = QD_WINDOW_AXES - 1; i >= 0; i--) {
        const qd_window_axis *axis = &a->window->axes[i];
        int64_t at = output % axis->output * axis->stride + tap % axis->kernel * axis->dilation - axis->pad_before;
        if (at < 0 || at >= axis->input)
            return 0;
        pixel += at * pitch;
        pitch *= axis->input;
        output /= axis->output;
        tap /= axis->kernel;
    }
    uint8_t code = a->data[(size_t)(pixel + output * pitch) * a->stride + k % channels];
    return (code ^ a->coding.flip) - a->coding.zero_point;
}

static int b_value(const qd_qgemm_b *b, size_t k, size_t column)
{
    uint8_t code = b->data[k * b->k_stride + column * b->column_stride];
    uint8_t zero_point = b->zero_points ? b->zero_points[column * b->zero_point_step] : 0;
    return b->is_signed ? (int8_t)code - (int8_t)zero_point : code - zero_point;
}

/* The order of the float operations is part of the contract. */
static float in_units(const qd_qgemm_problem *problem, int32_t sum, size_t column, float unit)
{
    const qd_output_stage *stage = &problem->output;
    float scale = problem->a.coding.scale * stage->b_scales[column * stage->b_scale_step] / unit;
    return (float)sum * scale + (stage->bias ? stage->bias[column] / unit : 0);
}

static float float_result(const qd_qgemm_problem *problem, int32_t sum, size_t column)
{
    qd_activation activation = problem->output.activation;
    float value = in_units(problem, sum, column, 1);
    value = QD_CLAMP(value, activation.low, activation.high);
    qd_apply_curve(&qd_active_kernels()->floats, activation.curve, &value, 1);
    return value;
}

static uint8_t coded_result(const qd_qgemm_problem *problem, int32_t sum, size_t column, size_t at)
{
    const qd_output_stage *stage = &problem->output;
    const qd_coded_sum *codings = &stage->codings;
    float unit = codings->a.scale;
    float steps = in_units(problem, sum, column, unit);
    steps = QD_CLAMP(steps, stage->activation.low / unit, stage->activation.high / unit);
    if (stage->activation.curve || stage->gains)
        steps = float_result(problem, sum, column) * (stage->gains ? stage->gains[column] : 1) / unit;
    uint8_t code = qd_encode_steps(&codings->a, steps);
    if (!stage->residual)
        return code;
    float own = qd_decode_steps(&codings->a, code) * (unit / codings->sum.scale);
    float other = qd_decode_steps(&codings->b, stage->residual[at]) * (codings->b.scale / codings->sum.scale);
    return qd_encode_steps(&codings->sum, own + other);
}

static void compute_naively(const trial *t, const qd_qgemm_problem *problem, void *results)
{
    const qd_output_stage *stage = &problem->output;
    int *line = fenced(t->size.k, sizeof *line);
    for (size_t row = 0; row < t->size.m; row++) {
        for (size_t k = 0; k < t->size.k; k++)
            line[k] = a_value(t, &problem->a, row, k);
        for (size_t column = 0; column < t->size.n; column++) {
            int64_t sum = stage->sum_bias ? stage->sum_bias[column] : 0;
            for (size_t k = 0; k < t->size.k; k++)
                sum += (int64_t)line[k] * b_value(&problem->b, k, column);
            size_t at = row * stage->stride + column;
            if (stage->kind == QD_OUTPUT_SUMS)
                ((int32_t *)results)[at] = (int32_t)sum;
            else if (stage->kind == QD_OUTPUT_FLOATS)
                ((float *)results)[at] = float_result(problem, (int32_t)sum, column);
            else
                ((uint8_t *)results)[at] = coded_result(problem, (int32_t)sum, column, at);
        }
    }
}

/* Running a trial */

static bool has_split_slab(const trial *t)
{
    return t->weights == SPLIT;
}

/* Shuffled formats pad K to whole slabs, and are given up if that and splitting add more than an eighth. */
static bool is_worth_shuffling(const trial *t)
{
    size_t panels = qd_ceil_div(t->size.n, QD_PANEL_COLUMNS);
    size_t slabs = panels * qd_ceil_div(t->size.k, QD_SHUFFLE_BYTES) + has_split_slab(t);
    size_t steps = panels * qd_ceil_div(t->size.k, QD_STEP_BYTES);
    return slabs * QD_SHUFFLE_BYTES / QD_STEP_BYTES <= steps + steps / 8;
}

/* Weights that are safe as they are get shuffled only if their quads pay for it, padding included. */
static bool do_quads_pay(const trial *t)
{
    size_t panels = qd_ceil_div(t->size.n, QD_PANEL_COLUMNS);
    size_t cost = 27 * panels * qd_ceil_div(t->size.k, QD_SHUFFLE_BYTES) + (t->weights == MOSTLY_QUADS ? 6 : 0);
    return is_worth_shuffling(t) && cost < 4 * panels * qd_ceil_div(t->size.k, QD_STEP_BYTES);
}

static qd_weight_format expected_format(const trial *t)
{
    if (!qd_active_kernels()->multiply_shuffled)
        return QD_WEIGHTS_BYTES;
    if (t->weights == ASYMMETRIC || t->size.k == 0)
        return QD_WEIGHTS_WORDS;
    if (t->weights == SAFE || t->size.k == 1)
        return QD_WEIGHTS_BYTES;
    if (t->weights == QUADS || t->weights == MOSTLY_QUADS)
        return do_quads_pay(t) ? QD_WEIGHTS_SHUFFLED : QD_WEIGHTS_BYTES;
    return t->weights != EXTREME && is_worth_shuffling(t) ? QD_WEIGHTS_SHUFFLED : QD_WEIGHTS_WORDS;
}

static void check_format(const trial *t, const qd_packed_weights *packed)
{
    assert_int_equal(packed->format, expected_format(t));
    if (packed->shuffles && t->size.n > 0) {
        size_t slabs = packed->first_steps[1] * QD_STEP_BYTES / QD_SHUFFLE_BYTES;
        assert_int_equal(slabs, qd_ceil_div(t->size.k, QD_SHUFFLE_BYTES) + has_split_slab(t));
        assert_int_equal(packed->shuffles[0].has_quads, t->weights == QUADS);
    }
}

static void describe(const void *context, size_t index, qd_qgemm_problem *problem)
{
    *problem = ((const qd_qgemm_problem *)context)[index];
}

static void check(trial t)
{
    qd_qgemm_problem problems[MOST_PROBLEMS] = {0};
    qd_packed_weights *packed[MOST_PROBLEMS] = {0};
    for (size_t i = 0; i < t.size.count; i++) {
        problems[i].a = random_a(&t);
        problems[i].b = random_b(&t);
        problems[i].output = random_stage(&t);
        if (t.weights == UNPACKED)
            continue;
        assert_ok(qd_weights_pack(&problems[i].b, t.size.k, t.size.n, &packed[i], &err));
        check_format(&t, packed[i]);
        problems[i].packed = packed[i];
    }

    qd_threads *threads = random_pool();
    qd_qgemm(&t.size, describe, problems, threads, fenced(qd_qgemm_scratch_bytes(&t.size, threads), 1));
    for (size_t i = 0; i < t.size.count; i++) {
        size_t bytes = extent(t.size.m, problems[i].output.stride, t.size.n) * element_bytes(t.output);
        void *want = fenced(bytes, 1);
        compute_naively(&t, &problems[i], want);
        qd_weights_destroy(packed[i]);
        if (memcmp(problems[i].output.data, want, bytes) != 0)
            fail_msg("problem %zu of %zu x %zu x %zu is wrong (weights %d, output %d, %zu threads)", i, t.size.m,
                     t.size.n, t.size.k, t.weights, t.output, qd_threads_count(threads));
    }
    release_fenced();
}

static const weight_kind kinds_for_any_size[] = {QUADS, SAFE, REPAIRABLE, ASYMMETRIC, UNPACKED};

static void check_each_kind(qd_qgemm_size size, qd_output_kind output, const qd_window *window)
{
    for (size_t i = 0; i < QD_COUNT(kinds_for_any_size); i++)
        check((trial){size, kinds_for_any_size[i], output, window});
}

static qd_output_kind random_output(void)
{
    return (qd_output_kind)random_int(QD_OUTPUT_SUMS, QD_OUTPUT_CODES);
}

static void every_tail_of_m(void **state)
{
    (void)state;
    select_tier();
    for (size_t m = 1; m <= 66; m++)
        check_each_kind((qd_qgemm_size){1, m, 17, 32, {0}}, QD_OUTPUT_SUMS, NULL);
}

static void every_tail_of_n(void **state)
{
    (void)state;
    select_tier();
    for (size_t n = 1; n <= QD_BLOCK_COLUMNS + QD_PANEL_COLUMNS + 1; n++)
        check_each_kind((qd_qgemm_size){1, 7, n, 31, {0}}, QD_OUTPUT_SUMS, NULL);
}

static void every_tail_of_k(void **state)
{
    (void)state;
    select_tier();
    for (size_t k = 0; k <= 300; k++)
        check_each_kind((qd_qgemm_size){1, 6, 18, k, {0}}, QD_OUTPUT_SUMS, NULL);
}

static void slabs_with_no_safe_pairing_are_split(void **state)
{
    (void)state;
    select_tier();
    for (size_t k = 384; k <= 416; k++) {
        qd_qgemm_size size = {1, 1 + random_below(12), 17 + random_below(40), k, {0}};
        check((trial){size, SPLIT, QD_OUTPUT_SUMS, NULL});
        check((trial){size, MOSTLY_QUADS, QD_OUTPUT_SUMS, NULL});
    }
}

static void extreme_values_do_not_saturate(void **state)
{
    (void)state;
    select_tier();
    for (size_t k = 32; k <= 64; k++)
        check((trial){{1, 6, 19, k, {0}}, EXTREME, QD_OUTPUT_SUMS, NULL});
    /* Here the raw sums pass 2^31, and zero points may bring them back. */
    for (size_t round = 0; round < 4; round++)
        check((trial){{1, 2, 2, 70001, {0}}, EXTREME, QD_OUTPUT_SUMS, NULL});
}

static void every_output_stage(void **state)
{
    (void)state;
    select_tier();
    for (size_t n = 1; n <= QD_BLOCK_COLUMNS + QD_PANEL_COLUMNS + 1; n++) {
        check_each_kind((qd_qgemm_size){1, 1 + random_below(20), n, n % 11, {0}}, QD_OUTPUT_FLOATS, NULL);
        check_each_kind((qd_qgemm_size){1, 1 + random_below(20), n, n % 13, {0}}, QD_OUTPUT_CODES, NULL);
    }
}

static void batches_of_many_blocks(void **state)
{
    (void)state;
    select_tier();
    const qd_qgemm_size sizes[] = {{3, 1, 200, 300, {0}},  {2, 135, 70, 33, {0}},  {1, 64, 64, 96, {0}},
                                   {1, 3, 130, 2100, {0}}, {1, 140, 3, 4099, {0}}, {3, 0, 5, 5, {0}},
                                   {0, 5, 5, 5, {0}},      {1, 500, 70, 12, {0}}};
    for (size_t i = 0; i < QD_COUNT(sizes); i++)
        for (qd_output_kind output = QD_OUTPUT_SUMS; output <= QD_OUTPUT_CODES; output++)
            check_each_kind(sizes[i], output, NULL);
}

static qd_window_axis random_axis(int longest)
{
    qd_window_axis axis;
    axis.kernel = random_int(1, 3);
    axis.stride = random_int(1, 3);
    axis.dilation = random_int(1, 2);
    axis.pad_before = random_int(0, 3);
    axis.pad_after = random_int(0, 3);
    axis.input = random_int(1, longest);
    int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
    axis.input = QD_MAX(axis.input, reach - axis.pad_before - axis.pad_after);
    axis.output = (axis.input + axis.pad_before + axis.pad_after - reach) / axis.stride + 1;
    return axis;
}

static qd_window random_window(int rank, int longest)
{
    qd_window window;
    for (int i = 0; i < QD_WINDOW_AXES; i++)
        window.axes[i] = i < QD_WINDOW_AXES - rank ? (qd_window_axis){1, 1, 1, 1, 1, 0, 0} : random_axis(longest);
    return window;
}

static void patches_of_convolutions(void **state)
{
    (void)state;
    select_tier();
    for (int round = 0; round < 60; round++) {
        int rank = 1 + round % QD_WINDOW_AXES;
        qd_window window = random_window(rank, 12 / rank);
        qd_qgemm_size size = {.count = 1 + random_below(2)};
        size.m = (1 + random_below(2)) * qd_window_output_pixels(&window);
        size.n = 1 + random_below(20);
        size.k = (1 + random_below(rank == 1 ? 40 : 12)) * qd_window_taps(&window);
        check_each_kind(size, random_output(), &window);
    }
}

/* The reference is the dense convolution in which each filter is zero on every channel but its own. */
static qd_qgemm_b spread_filters(const qd_qgemm_b *b, const qd_depthwise_size *size)
{
    size_t n = size->channels * size->multiplier;
    size_t k = qd_window_taps(size->window) * size->channels;
    uint8_t *codes = fenced(k * n, 1);
    for (size_t row = 0; row < k; row++) {
        for (size_t column = 0; column < n; column++) {
            uint8_t own = b->data[row / size->channels * b->k_stride + column * b->column_stride];
            uint8_t zero = qd_weights_zero_point(b, column) ^ qd_sign_flip(b->is_signed);
            codes[row * n + column] = row % size->channels == column / size->multiplier ? own : zero;
        }
    }
    return (qd_qgemm_b){codes, n, 1, b->is_signed, b->zero_points, b->zero_point_step};
}

static void check_depthwise(qd_depthwise_size size)
{
    size_t m = size.images * qd_window_output_pixels(size.window);
    size_t n = size.channels * size.multiplier;
    const weight_kind kinds[] = {SAFE, EXTREME, ASYMMETRIC};
    trial t = {{1, m, n, qd_window_taps(size.window), {0}}, kinds[random_below(3)], random_output(), NULL};
    qd_qgemm_b b = random_b(&t);
    qd_qgemm_problem dense = {.a = {.stride = size.channels, .coding = random_coding(0.02F), .window = size.window}};
    dense.a.data = fenced_codes(size.images * qd_window_input_pixels(size.window) * size.channels);
    dense.b = spread_filters(&b, &size);
    dense.output = random_stage(&t);

    qd_depthwise_weights *weights;
    size_t scratch_bytes;
    qd_threads *threads = random_pool();
    assert_ok(qd_depthwise_pack(&b, t.size.k, (size_t)size.window->axes[2].kernel, n, &weights, &err));
    assert_true(qd_depthwise_scratch_bytes(&size, threads, &scratch_bytes));
    qd_depthwise_problem problem = {size, dense.a.data, dense.a.coding, weights, dense.output};
    qd_depthwise(&problem, threads, fenced(scratch_bytes, 1));
    qd_depthwise_destroy(weights);

    size_t bytes = extent(m, dense.output.stride, n) * element_bytes(t.output);
    void *want = fenced(bytes, 1);
    t.size.k *= size.channels;
    compute_naively(&t, &dense, want);
    assert_memory_equal(dense.output.data, want, bytes);
    release_fenced();
}

static void depthwise_convolutions(void **state)
{
    (void)state;
    select_tier();
    for (size_t round = 0; round < 150; round++) {
        int rank = 1 + (int)round % QD_WINDOW_AXES;
        qd_window window = random_window(rank, rank == 1 ? 150 : 16 / rank);
        size_t multiplier = round % 5 == 0 ? 2 + random_below(3) : 1;
        size_t channels = 1 + random_below(rank == 1 && round % 2 ? 300 / multiplier : 70 / multiplier);
        check_depthwise((qd_depthwise_size){&window, 1 + random_below(2), channels, multiplier});
    }
}

static qd_window_axis padded_axis(int64_t input, int64_t kernel, int64_t stride, int64_t dilation)
{
    int64_t reach = (kernel - 1) * dilation;
    return (qd_window_axis){input, (input - 1) / stride + 1, kernel, stride, dilation, reach / 2, reach - reach / 2};
}

/* Windows of several steps, on images of several patches. */
static void wide_depthwise_windows(void **state)
{
    (void)state;
    select_tier();
    for (int64_t round = 0; round < 36; round++) {
        int64_t stride = 1 + round / 9 % 3;
        int64_t dilation = 1 + round / 27;
        qd_window window = {{{1, 1, 1, 1, 1, 0, 0},
                             padded_axis(random_int(20, 40), random_int(1, 5), stride, dilation),
                             padded_axis(random_int(20, 40), 1 + round % 9, stride, dilation)}};
        check_depthwise((qd_depthwise_size){&window, 1, 16 + random_below(3), 1});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tail_of_m),
        cmocka_unit_test(every_tail_of_n),
        cmocka_unit_test(every_tail_of_k),
        cmocka_unit_test(slabs_with_no_safe_pairing_are_split),
        cmocka_unit_test(extreme_values_do_not_saturate),
        cmocka_unit_test(every_output_stage),
        cmocka_unit_test(batches_of_many_blocks),
        cmocka_unit_test(patches_of_convolutions),
        cmocka_unit_test(depthwise_convolutions),
        cmocka_unit_test(wide_depthwise_windows),
    };
    return run_for_each_tier_with_pools(tests, QD_COUNT(tests), MOST_THREADS);
}
