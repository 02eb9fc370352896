/* The kernels on vectors, in every tier. Those that make codes are compared with the scalar tier, bit for bit, and
 * those that make floats with their formulas in double precision. */
#include "awkward.h"
#include "kernels/tiers.h"

static qd_kernels scalar;

/* Vectors of codes */

static void ties_go_to_even_and_the_rest_saturates(void **state)
{
    (void)state;
    const float values[] = {0.25F, 0.75F, 1.25F, -0.25F, -0.75F, 63, -66, INFINITY, -INFINITY, NAN};
    const int8_t want[] = {3, 5, 5, 3, 1, 127, -128, 127, -128, -128};
    uint8_t got[QD_COUNT(values)];
    qd_coding coding = qd_coding_of(0.5F, 3, true);
    select_tier()->quantize(values, NULL, QD_COUNT(values), &coding, got);
    assert_memory_equal(got, want, sizeof want);
}

/* A tie, or the float on either side of one, or something awkward. */
static float hard_to_round(const qd_coding *coding)
{
    float tie = ((float)random_int(-260, 260) + 0.5F) * coding->scale;
    return random_below(8) ? nextafterf(tie, tie + (float)random_int(-1, 1)) : awkward_float();
}

static void quantize(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t round = 0; round < (size_t)8 * LONGEST; round++, release_fenced()) {
        size_t count = round / 8;
        qd_coding coding = awkward_coding();
        const float *gains = round % 2 ? fenced_floats(count, -2, 2) : NULL;
        float *values = fenced(count, sizeof *values);
        for (size_t i = 0; i < count; i++)
            values[i] = hard_to_round(&coding) / (gains ? gains[i] : 1);
        uint8_t *got = fenced(count, 1);
        uint8_t *want = fenced(count, 1);
        kernels->quantize(values, gains, count, &coding, got);
        scalar.quantize(values, gains, count, &coding, want);
        assert_memory_equal(got, want, count);
    }
}

static void dequantize(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t count = 0; count <= LONGEST; count++, release_fenced()) {
        qd_coding coding = awkward_coding();
        const uint8_t *codes = fenced_codes(count);
        float *values = fenced(count, sizeof *values);
        kernels->dequantize(codes, count, &coding, values);
        for (size_t i = 0; i < count; i++)
            assert_near(values[i], (float)(((codes[i] ^ coding.flip) - coding.zero_point) * (double)coding.scale), 0);
    }
}

static void add_codes(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t round = 0; round < (size_t)6 * LONGEST; round++, release_fenced()) {
        size_t count = round / 6;
        qd_coded_sum codings;
        codings.a = awkward_coding();
        codings.b = awkward_coding();
        codings.sum = awkward_coding();
        uint8_t *arrays[3]; /* The result goes over either operand, or apart. */
        for (size_t i = 0; i < QD_COUNT(arrays); i++)
            arrays[i] = fenced_codes(count);
        uint8_t *want = fenced(count, 1);
        scalar.add_codes(arrays[0], arrays[1], (qd_extent){count, 1, 0}, &codings, want);
        kernels->add_codes(arrays[0], arrays[1], (qd_extent){count, 1, 0}, &codings, arrays[round % 3]);
        assert_memory_equal(arrays[round % 3], want, count);
    }
}

static void multiply_codes(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t round = 0; round < (size_t)6 * LONGEST; round++, release_fenced()) {
        size_t count = round / 6;
        qd_coded_sum codings;
        codings.a = random_coding(random_flag() ? 0x1p-6F : random_float(0.001F, 0.02F));
        codings.b = awkward_coding();
        codings.sum = awkward_coding();
        uint8_t *arrays[3];
        for (size_t i = 0; i < QD_COUNT(arrays); i++)
            arrays[i] = fenced_codes(count);
        uint8_t *want = fenced(count, 1);
        scalar.multiply_codes(arrays[0], arrays[1], count, &codings, want);
        kernels->multiply_codes(arrays[0], arrays[1], count, &codings, arrays[round % 3]);
        assert_memory_equal(arrays[round % 3], want, count);
    }
}

static void look_up(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t count = 0; count <= LONGEST; count++, release_fenced()) {
        const uint8_t *table = fenced_codes(QD_TABLE_BYTES);
        const uint8_t *codes = fenced_codes(count);
        uint8_t *results = fenced(count, 1);
        kernels->look_up(table, codes, count, results);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(results[i], table[codes[i]]);
    }
}

/* Vectors of floats */

static void find_range(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t round = 0; round < (size_t)6 * LONGEST; round++, release_fenced()) {
        size_t count = round / 6;
        float *values = fenced_floats(count, round % 3 == 0 ? 1 : -9, round % 3 == 1 ? -1 : 9);
        if (count > 0 && round % 2)
            values[random_below(count)] = random_flag() ? NAN : awkward_float();
        qd_range want = {0, 0};
        for (size_t i = 0; i < count; i++)
            want = (qd_range){fminf(want.low, values[i]), fmaxf(want.high, values[i])};
        qd_range got = kernels->find_range(values, count);
        assert_near(got.low, want.low, 0);
        assert_near(got.high, want.high, 0);
    }
}

/* Every other call works in place, on a copy that this makes. */
static const float *source_for(const float *values, size_t count, float *results)
{
    return random_flag() ? values : memcpy(results, values, count * sizeof *values);
}

/* To 1e-6, relative to the result where that is above 1. */
static void gelu(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t count = 0; count <= LONGEST; count++, release_fenced()) {
        float *values = fenced_floats(count, -9, 9);
        for (size_t i = 0; i < count; i += 7)
            values[i] = fmaxf(awkward_float(), -FLT_MAX); /* At -infinity the formula has no value. */
        if (count > 1)
            values[random_below(count)] = NAN;
        float *results = fenced(count, sizeof *results);
        kernels->floats.gelu(source_for(values, count, results), count, results);
        for (size_t i = 0; i < count; i++) {
            double want = 0.5 * values[i] * erfc(-values[i] * M_SQRT1_2);
            assert_near(results[i], want, 1e-6 * fmax(1, fabs(want)));
        }
    }
}

/* To 4e-6 of each result, half of which goes on rounding an exponent of 16; and 1e-9 more for each term of the sum. */
static void check_softmax(const qd_kernels *kernels, const float *values, size_t count)
{
    double largest = -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, values[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp(values[i] - largest);
    float *results = fenced(count, sizeof *results);
    kernels->floats.softmax(source_for(values, count, results), count, results);
    for (size_t i = 0; i < count; i++) {
        double want = exp(values[i] - largest) / sum;
        assert_near(results[i], want, (4e-6 + 1e-9 * (double)count) * want + FLT_MIN);
    }
}

static void softmax(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    const float masks[] = {-INFINITY, -FLT_MAX, -10000, FLT_MAX, INFINITY, NAN};
    for (size_t count = 1; count <= LONGEST; count++) {
        for (size_t i = 0; i < QD_COUNT(masks); i++, release_fenced()) {
            float centre = random_float(-1000, 1000);
            float *values = fenced_floats(count, centre - 8, centre + 8);
            check_softmax(kernels, values, count);
            values[random_below(count)] = masks[i];
            check_softmax(kernels, values, count);
        }
    }
    check_softmax(kernels, fenced_floats(30522, -8, 8), 30522);
}

/* To 1e-6 of the inputs' size, once that is magnified as the formula magnifies it. */
static void check_layer_norm(const qd_kernels *kernels, size_t count, float centre, float spread)
{
    const float *values = fenced_floats(count, centre - spread, centre + spread);
    qd_layer_norm norm = {.gains = fenced_floats(count, -1, 1), .count = count, .epsilon = 1e-5F};
    norm.biases = random_flag() ? fenced_floats(count, -1, 1) : NULL;
    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < count; i++)
        mean += values[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        variance += pow(values[i] - mean, 2) / (double)count;
    double inverse = 1 / sqrt(variance + norm.epsilon);
    double error = 1e-6 * (fabsf(centre) + spread);

    float *results = fenced(count, sizeof *results);
    qd_moments moments = kernels->floats.layer_norm(&norm, source_for(values, count, results), results);
    assert_near(moments.mean, mean, error);
    assert_near(moments.inverse_deviation, inverse, inverse * (1e-6 + error * inverse));
    for (size_t i = 0; i < count; i++) {
        double want = (values[i] - mean) * inverse * norm.gains[i] + (norm.biases ? norm.biases[i] : 0);
        assert_near(results[i], want, 1e-6 + error * inverse);
    }
    release_fenced();
}

static void layer_norm(void **state)
{
    (void)state;
    const qd_kernels *kernels = select_tier();
    for (size_t count = 1; count <= LONGEST; count++) {
        check_layer_norm(kernels, count, 0, 3);
        check_layer_norm(kernels, count, 1000, 1); /* The mean of the squares would lose the variance. */
        check_layer_norm(kernels, count, 2, 0);
    }
    check_layer_norm(kernels, 100003, 5, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ties_go_to_even_and_the_rest_saturates),
        cmocka_unit_test(quantize),
        cmocka_unit_test(dequantize),
        cmocka_unit_test(add_codes),
        cmocka_unit_test(multiply_codes),
        cmocka_unit_test(look_up),
        cmocka_unit_test(find_range),
        cmocka_unit_test(gelu),
        cmocka_unit_test(softmax),
        cmocka_unit_test(layer_norm),
    };
    qd_install_scalar_codes(&scalar);
    return run_for_each_tier(tests, QD_COUNT(tests));
}
