/* QGEMM on operands with scales along K, against its formula, bit for bit. A test fixes the sizes; layouts, kinds of
 * numbers, the output stage and the number of threads are drawn afresh for each product. */
#include "base/memory.h"
#include "kernels/qgemm/qgemm.h"
#include "kernels/span_coding.h"
#include "pools.h"

enum {
    MOST_THREADS = 4
};

/* Operands */

static qd_number_grid random_grid(qd_number_kind kind, size_t rows, size_t columns)
{
    static const size_t bits[] = {2, 4, 4, 8, 8, 16, 16, 32};
    qd_number_grid grid = {NULL, kind, columns + random_below(2), 1};
    if (random_flag())
        grid = (qd_number_grid){NULL, kind, 1, rows + random_below(2)};
    size_t count = (rows - 1) * grid.row_step + (columns - 1) * grid.column_step + 1;
    void *data = fenced_codes(qd_ceil_div(count * bits[kind], 8));
    for (size_t i = 0; !qd_numbers_are_codes(kind) && i < count; i++) {
        float number = random_float(-0.1F, 0.1F);
        if (kind == QD_NUMBERS_F32)
            ((float *)data)[i] = number;
        else
            ((uint16_t *)data)[i] = kind == QD_NUMBERS_F16 ? qd_f16_encode(number) : qd_bf16_encode(number);
    }
    grid.data = data;
    return grid;
}

static qd_grouped_b random_b(size_t k, size_t n, size_t group)
{
    qd_grouped_b b = {k, n, group, .default_zero_point = (float)random_below(3)};
    size_t groups = qd_ceil_div(k, group);
    b.codes = random_grid((qd_number_kind)random_int(QD_NUMBERS_U2, QD_NUMBERS_I8), k, n);
    b.scales = random_grid((qd_number_kind)random_int(QD_NUMBERS_F16, QD_NUMBERS_F32), groups, n);
    if (random_below(3) > 0)
        b.zero_points = random_grid(random_below(3) > 0 ? b.codes.kind : b.scales.kind, groups, n);
    if (random_below(6) == 0)
        b.zero_points.row_step = b.zero_points.column_step = 0;
    return b;
}

static qd_output_stage random_stage(size_t m, size_t n)
{
    qd_output_stage stage = {.kind = QD_OUTPUT_FLOATS, .stride = n + random_below(3), .activation = QD_NO_ACTIVATION};
    stage.data = fenced(extent(m, stage.stride, n), sizeof(float));
    stage.bias = random_flag() ? fenced_floats(n, -1, 1) : NULL;
    stage.float_residual = random_flag() ? fenced_floats(extent(m, stage.stride, n), -1, 1) : NULL;
    if (random_below(4) == 0)
        stage.activation = (qd_activation){-1, 2.5F, QD_NO_CURVE};
    return stage;
}

static uint8_t *round_rows(const qd_row_rounding *rounding, const float *values, size_t rows)
{
    uint8_t *spans = fenced(rows, qd_span_row_bytes(rounding->form, rounding->k));
    qd_round_rows(rounding, values, rows, spans, random_pool());
    return spans;
}

/* The formula */

static int32_t code_of(qd_span_form form, const uint8_t *row, size_t k)
{
    const uint8_t *span = row + k / form.length * qd_span_bytes(form);
    return form.code_bytes == 1 ? ((const int8_t *)span)[k % form.length] : ((const int16_t *)span)[k % form.length];
}

static qd_span_tail tail_of(qd_span_form form, const uint8_t *row, size_t k)
{
    return ((const qd_span_tail *)(row + (k / form.length + 1) * qd_span_bytes(form)))[-1];
}

static float sum_of(qd_span_form form, const uint8_t *row, const qd_grouped_b *b, size_t column)
{
    float offset = b->codes.kind == QD_NUMBERS_I4 ? 8.0F : b->codes.kind == QD_NUMBERS_I8 ? 128.0F : 0.0F;
    float sum = 0;
    for (size_t first = 0; first < b->k; first += form.length) {
        int64_t products = 0;
        for (size_t k = first; k < QD_MIN(first + form.length, b->k); k++)
            products += code_of(form, row, k) * (int64_t)(qd_grid_at(&b->codes, k, column) + offset);
        qd_span_tail tail = tail_of(form, row, first);
        float centred = fmaf(-tail.sum, qd_grouped_zero_point(b, first / b->group, column) + offset, (float)products);
        sum = fmaf(centred * qd_grid_at(&b->scales, first / b->group, column), tail.scale, sum);
    }
    return sum;
}

/* `rows` are those of A, dense and gathered. */
static void check_results(const qd_qgemm_size *size, const qd_qgemm_problem *problem, const uint8_t *rows)
{
    const qd_output_stage *stage = &problem->output;
    for (size_t row = 0; row < size->m; row++) {
        for (size_t column = 0; column < size->n; column++) {
            size_t at = row * stage->stride + column;
            float want =
                sum_of(size->spans, rows + row * qd_span_row_bytes(size->spans, size->k), problem->grouped, column);
            want += stage->bias ? stage->bias[column] : 0;
            want += stage->float_residual ? stage->float_residual[at] : 0;
            want = QD_CLAMP(want, stage->activation.low, stage->activation.high);
            if (((const float *)stage->data)[at] != want)
                fail_msg("(%zu, %zu) of %zu x %zu x %zu is %.9g, not %.9g", row, column, size->m, size->n, size->k,
                         ((const float *)stage->data)[at], want);
        }
    }
}

static void multiply(const qd_qgemm_size *size, qd_qgemm_problem problem)
{
    qd_threads *threads = random_pool();
    qd_packed_groups *packed = random_flag() ? qd_groups_pack(problem.grouped, size->spans) : NULL;
    problem.packed_groups = packed;
    qd_qgemm(size, qd_qgemm_only_problem, &problem, threads, fenced(qd_qgemm_scratch_bytes(size, threads), 1));
    qd_free(packed);
}

static void check_product(const qd_grouped_b *b, const float *values, size_t m)
{
    qd_row_rounding rounding = qd_row_rounding_for(b, random_flag());
    if (random_flag())
        rounding.form.code_bytes = qd_least_code_bytes(b);
    qd_qgemm_size size = {1, m, b->n, b->k, rounding.form};
    qd_qgemm_problem problem = {.grouped = b, .output = random_stage(m, b->n)};
    problem.a = (qd_qgemm_a){.data = round_rows(&rounding, values, m), .stride = qd_span_row_bytes(size.spans, b->k)};
    multiply(&size, problem);
    check_results(&size, &problem, problem.a.data);
    release_fenced();
}

static void check_size(size_t m, size_t n, size_t k, size_t rounds)
{
    for (size_t round = 0; round < rounds; round++) {
        const size_t groups[] = {16, 32, 32, 48, 128, k};
        qd_grouped_b b = random_b(k, n, groups[random_below(QD_COUNT(groups))]);
        check_product(&b, fenced_floats(m * k, -3, 3), m);
    }
}

/* Tests */

static void every_tail_of_each_side(void **state)
{
    (void)state;
    select_tier();
    for (size_t m = 1; m <= 14; m++)
        check_size(m, 17, 80, 24);
    for (size_t n = 1; n <= 70; n++)
        check_size(1 + n % 7, n, 40, 4);
    for (size_t k = 1; k <= 100; k++)
        check_size(1 + k % 7, 18, k, 4);
}

static void many_blocks_and_long_rows(void **state)
{
    (void)state;
    select_tier();
    check_size(150, 70, 64, 4);
    check_size(9, 33, 1300, 12);
    check_size(1, 300, 600, 6);
}

static void extreme_values_do_not_saturate(void **state)
{
    (void)state;
    select_tier();
    for (size_t round = 0; round < 60; round++) {
        qd_grouped_b b = random_b(64, 16, 32);
        uint8_t largest = b.codes.kind == QD_NUMBERS_I4 ? 0x77 : b.codes.kind == QD_NUMBERS_I8 ? 0x7f : 0xff;
        b.codes = (qd_number_grid){memset(fenced(b.k, b.n), largest, b.k * b.n), b.codes.kind, b.n, 1};
        float value = random_flag() ? 1 : -1;
        check_product(&b, fenced_floats(7 * b.k, value, value), 7);
    }
}

static void check_rounding(const qd_row_rounding *how, const float *values, const uint8_t *row)
{
    float top = how->form.code_bytes == 1 ? INT8_MAX : INT16_MAX;
    float sum = 0;
    for (size_t k = 0; k < qd_round_up(how->k, how->form.length); k++) {
        size_t first = k / how->group * how->group;
        float largest = 0;
        for (size_t i = first; i < QD_MIN(first + how->group, how->k); i++)
            largest = fmaxf(largest, fabsf(values[i]));
        assert_int_equal(code_of(how->form, row, k), k < how->k ? lrintf(values[k] * (top / largest)) : 0);
        sum = (k % how->form.length == 0 ? 0 : sum) + (float)code_of(how->form, row, k);
        qd_span_tail tail = tail_of(how->form, row, k);
        assert_true(tail.scale == largest / top && ((k + 1) % how->form.length != 0 || tail.sum == sum));
    }
}

static void rows_are_rounded_group_by_group(void **state)
{
    (void)state;
    select_tier();
    for (size_t round = 0; round < 600; round++) {
        qd_span_form form = {random_flag() ? QD_SHORT_SPAN : QD_LONG_SPAN, 1 + random_below(2)};
        qd_row_rounding how = {form, form.length * (random_flag() ? 1 : 3), 1 + round / 2};
        float reach = ldexpf(1, random_int(-80, 90));
        const float *values = fenced_floats(how.k, -reach, reach);
        check_rounding(&how, values, round_rows(&how, values, 1));
        release_fenced();
    }
}

static void what_is_not_finite_shows_in_its_own_row(void **state)
{
    (void)state;
    select_tier();
    const float oddities[] = {NAN, -NAN, INFINITY, -INFINITY};
    for (size_t round = 0; round < 60; round++) {
        size_t m = 3 + random_below(7);
        qd_grouped_b b = random_b(70, 19, 32);
        qd_row_rounding rounding = qd_row_rounding_for(&b, random_flag());
        float *values = fenced_floats(m * b.k, -1, 1);
        size_t odd_row = random_below(m);
        for (size_t k = 0; k < 2 * b.k; k++)
            values[k] = k < b.k ? 0 : 1e-42F;
        values[odd_row * b.k + random_below(b.k)] = oddities[round % QD_COUNT(oddities)];

        qd_qgemm_problem problem = {.grouped = &b, .output = random_stage(m, b.n)};
        problem.a =
            (qd_qgemm_a){.data = round_rows(&rounding, values, m), .stride = qd_span_row_bytes(rounding.form, b.k)};
        multiply(&(qd_qgemm_size){1, m, b.n, b.k, rounding.form}, problem);
        for (size_t i = 0; i < m * b.n; i++) {
            float result = ((const float *)problem.output.data)[i / b.n * problem.output.stride + i % b.n];
            assert_true(i / b.n == odd_row ? isnan(result) : isfinite(result));
        }
        release_fenced();
    }
}

/* Three taps along a line of pixels, with one of padding at each end. */
static void rows_may_be_patches_of_coded_pixels(void **state)
{
    (void)state;
    select_tier();
    const size_t pixels = 11;
    const size_t channels = 48;
    qd_window window = {
        {{1, 1, 1, 1, 1, 0, 0}, {1, 1, 1, 1, 1, 0, 0}, {(int64_t)pixels, (int64_t)pixels, 3, 1, 1, 1, 1}}};
    for (size_t round = 0; round < 20; round++) {
        qd_grouped_b b = random_b(3 * channels, 20, QD_SHORT_SPAN);
        qd_row_rounding rounding = qd_row_rounding_for(&b, random_flag());
        rounding.k = channels;
        size_t pixel_bytes = qd_span_row_bytes(rounding.form, channels);
        const uint8_t *image = round_rows(&rounding, fenced_floats(pixels * channels, -2, 2), pixels);
        uint8_t *patches = memset(fenced(pixels, 3 * pixel_bytes), 0, pixels * 3 * pixel_bytes);
        for (size_t tap = 1; tap + 1 < 3 * pixels; tap++)
            memcpy(patches + tap * pixel_bytes, image + (tap / 3 + tap % 3 - 1) * pixel_bytes, pixel_bytes);

        qd_qgemm_size size = {1, pixels, b.n, b.k, rounding.form};
        qd_qgemm_problem problem = {.grouped = &b, .output = random_stage(pixels, b.n)};
        problem.a = (qd_qgemm_a){.data = image, .stride = pixel_bytes, .window = &window};
        multiply(&size, problem);
        check_results(&size, &problem, patches);
        release_fenced();
    }
}

/* Spans of a block format */

static qd_span_coding random_coding_of(const qd_block_format *format)
{
    bool is_long = format->box_size % QD_LONG_SPAN == 0 && random_flag();
    return qd_span_coding_of(format, (qd_span_form){is_long ? QD_LONG_SPAN : QD_SHORT_SPAN, 1 + random_below(2)});
}

/* Few bits make ties. Some stretches are zeros, and some values are not finite. */
static float *awkward_floats(size_t count)
{
    const float oddities[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -0.0F, 0x1p-149F};
    float *values = fenced(count, sizeof(float));
    int exponent = random_flag() ? random_int(-150, 110) : random_int(-12, 0);
    size_t zeros = random_below(count);
    for (size_t i = 0; i < count; i++) {
        values[i] = i - zeros < 40 ? 0 : ldexpf((float)random_int(-512, 512), exponent - random_int(0, 3));
        if (random_below(300) == 0)
            values[i] = oddities[random_below(QD_COUNT(oddities))];
    }
    return values;
}

static void check_coding(const qd_block_format *format, size_t rows, size_t k)
{
    qd_span_coding coding = random_coding_of(format);
    qd_span_form form = coding.form;
    float *values = awkward_floats(rows * k);
    uint8_t *spans = fenced(rows, qd_span_row_bytes(form, k));
    qd_code_rows(&coding, values, rows, k, spans, random_pool());
    qd_block_round(format, (qd_block_extent){rows, k, 1}, values, values, NULL);
    for (size_t row = 0; row < rows; row++, spans += qd_span_row_bytes(form, k)) {
        float sum = 0;
        for (size_t i = 0; i < qd_round_up(k, form.length); i++) {
            qd_span_tail tail = tail_of(form, spans, i);
            float got = (float)code_of(form, spans, i) * tail.scale;
            float want = i < k ? values[row * k + i] : 0 * tail.scale;
            if (isnan(want) ? !isnan(got) : got != want)
                fail_msg("in %s, value %zu of %zu is %a, not %a", format->name, i, k, got, want);
            sum = (i % form.length == 0 ? 0 : sum) + (float)code_of(form, spans, i);
            assert_true((i + 1) % form.length != 0 || tail.sum == sum);
        }
    }
    release_fenced();
}

static void spans_hold_the_values_of_their_format(void **state)
{
    (void)state;
    select_tier();
    for (size_t i = 0; qd_block_format_at(i); i++) {
        qd_block_format format = *qd_block_format_at(i);
        format.tensor_scale = qd_block_tensor_scale(&format, 100);
        for (size_t k = 1; qd_boxes_are_spans(&format) && k <= 130; k++) {
            format.rounding =
                random_flag() ? QD_BLOCK_NEAREST_EVEN : (qd_block_rounding)random_int(0, QD_BLOCK_TOWARD_ZERO);
            check_coding(&format, 1 + random_below(3), k <= 120 ? k : k * 8);
        }
    }
}

static void small_codes_change_no_bit(void **state)
{
    (void)state;
    select_tier();
    for (size_t round = 0; round < 300; round++) {
        size_t m = 1 + round % 23;
        qd_grouped_b b = random_b(1 + random_below(round % 10 ? 100 : 900), 1 + random_below(40), QD_LONG_SPAN);
        if (random_flag())
            b = (qd_grouped_b){b.k, b.n, b.group, random_grid(QD_NUMBERS_I8, b.k, b.n), .scales = b.scales};
        qd_span_coding coding = random_coding_of(qd_block_format_find("BFP_0_8_8_64"));
        coding.form.code_bytes = b.codes.kind <= QD_NUMBERS_I4 ? coding.form.code_bytes : 2;
        size_t row_bytes = qd_span_row_bytes(coding.form, b.k);
        uint8_t *spans = fenced(m, row_bytes);
        qd_code_rows(&coding, fenced_floats(m * b.k, -2, round % 3 ? 2 : -1.99F), m, b.k, spans, NULL);

        qd_qgemm_size size = {1, m, b.n, b.k, coding.form};
        qd_qgemm_problem problem = {.grouped = &b, .output = random_stage(m, b.n)};
        problem.a = (qd_qgemm_a){.data = spans, .stride = row_bytes, .has_small_codes = true};
        multiply(&size, problem);
        check_results(&size, &problem, spans);
        release_fenced();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tail_of_each_side),
        cmocka_unit_test(many_blocks_and_long_rows),
        cmocka_unit_test(extreme_values_do_not_saturate),
        cmocka_unit_test(rows_are_rounded_group_by_group),
        cmocka_unit_test(what_is_not_finite_shows_in_its_own_row),
        cmocka_unit_test(rows_may_be_patches_of_coded_pixels),
        cmocka_unit_test(spans_hold_the_values_of_their_format),
        cmocka_unit_test(small_codes_change_no_bit),
    };
    return run_for_each_tier_with_pools(tests, QD_COUNT(tests), MOST_THREADS);
}
