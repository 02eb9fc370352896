#include "quant/fidelity.h"

#include <math.h>

#include "base/numbers.h"
#include "ops/shared/convert.h"

static const double most_db = 200;

void qd_energies_add(qd_energies *energies, const float *want, const float *got, size_t count)
{
    qd_energies sums = *energies;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(want[i]))
            continue;
        double x = want[i];
        double y = isfinite(got[i]) ? got[i] : NAN;
        sums.signal += x * x;
        sums.noise += (y - x) * (y - x);
        sums.result += y * y;
        sums.shared += x * y;
    }
    *energies = sums;
}

double qd_sqnr_db(const qd_energies *energies)
{
    double ratio_db = energies->noise == 0 ? most_db : 10 * log10(energies->signal / energies->noise);
    return isnan(ratio_db) ? NAN : QD_CLAMP(ratio_db, -most_db, most_db);
}

static bool is_product(const qd_value *value)
{
    return qd_value_made_by(value, "MatMul") || qd_value_made_by(value, "Gemm");
}

bool qd_comes_from_product(const qd_value *output)
{
    while (qd_value_made_by(output, "Identity"))
        output = output->producer->inputs[0];
    const qd_node *add = qd_value_made_by(output, "Add");
    for (size_t slot = 0; add && slot < 2; slot++)
        if (is_product(add->inputs[slot]) && qd_value_constant(add->inputs[1 - slot]))
            return true;
    return is_product(output);
}

/* One feed's output, as rows along its last axis. */
typedef struct rows {
    const float *want;
    const float *got;
    size_t count;
    size_t width;
    size_t per_sample;
    const qd_tensor *mask; /* NULL unless it covers the output's first two axes. */
    size_t per_position;
} rows;

/* Rows with a NaN are no evidence either way; if there are no others, the next feed decides. */
static bool are_probabilities(const rows *all)
{
    for (size_t row = 0; row < all->count; row++) {
        double sum = 0;
        for (size_t i = 0; i < all->width; i++)
            sum += all->want[row * all->width + i] < 0 ? INFINITY : all->want[row * all->width + i];
        if (!isnan(sum) && fabs(sum - 1) > 1e-3)
            return false;
    }
    return true;
}

static size_t top_class(const float *scores, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static double as_logit(float score, qd_scores kind)
{
    return kind == QD_PROBABILITIES ? log(score < 1e-12F ? 1e-12 : score) : score;
}

static double log_normaliser(const float *scores, size_t count, qd_scores kind)
{
    double largest = as_logit(scores[top_class(scores, count)], kind);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(as_logit(scores[i], kind) - largest);
    return largest + log(sum);
}

static void add_scores(qd_fidelity *fidelity, const float *want, const float *got, size_t count)
{
    double want_normaliser = log_normaliser(want, count, fidelity->scores);
    double got_normaliser = log_normaliser(got, count, fidelity->scores);
    if (!isfinite(want_normaliser))
        return;
    for (size_t i = 0; i < count; i++) {
        double log_p = as_logit(want[i], fidelity->scores) - want_normaliser;
        double log_q = as_logit(got[i], fidelity->scores) - got_normaliser;
        fidelity->kl_sum += log_p > -INFINITY ? exp(log_p) * (log_p - log_q) : 0;
    }
    fidelity->agreeing_rows += top_class(want, count) == top_class(got, count);
    fidelity->rows++;
}

static double cosine(const qd_energies *energies)
{
    if (energies->signal == 0 || energies->result == 0)
        return energies->noise == 0;
    return energies->shared / sqrt(energies->signal * energies->result);
}

static void add_sample(qd_fidelity *fidelity, const rows *all, size_t first_row)
{
    qd_energies own = {0};
    for (size_t row = first_row; row < first_row + all->per_sample; row++) {
        if (all->mask && qd_tensor_number(all->mask, row / all->per_position) == 0)
            continue;
        qd_energies_add(&own, all->want + row * all->width, all->got + row * all->width, all->width);
        if (fidelity->scores != QD_NOT_SCORES)
            add_scores(fidelity, all->want + row * all->width, all->got + row * all->width, all->width);
    }
    fidelity->energies.signal += own.signal;
    fidelity->energies.noise += own.noise;
    fidelity->cosine_sum += cosine(&own);
    fidelity->samples++;
}

static rows cut_into_rows(const qd_shape *shape, size_t samples, const qd_tensor *mask)
{
    bool is_batched = shape->rank > 0 && (size_t)shape->dims[0] == samples;
    rows all = {.width = shape->rank > is_batched ? (size_t)shape->dims[shape->rank - 1] : 1};
    all.count = qd_shape_count(shape) / all.width;
    all.per_sample = is_batched ? all.count / samples : all.count;
    if (mask && shape->rank > 2 && qd_shape_equal(&mask->shape, &QD_SHAPE(shape->dims[0], shape->dims[1]))) {
        all.mask = mask;
        all.per_position = qd_shape_product(shape, 2, shape->rank - 1);
    }
    return all;
}

static void add_rows(qd_fidelity *fidelity, const rows *all)
{
    if (fidelity->energies.signal == 0 && all->width > 1)
        fidelity->scores = are_probabilities(all)      ? QD_PROBABILITIES
                           : fidelity->is_from_product ? QD_LOGITS
                                                       : QD_NOT_SCORES;
    for (size_t row = 0; row < all->count; row += all->per_sample)
        add_sample(fidelity, all, row);
}

qd_status qd_fidelity_add(qd_fidelity *fidelity, const qd_tensor *want, const qd_tensor *got, size_t samples,
                          const qd_tensor *mask, qd_error *err)
{
    size_t count = qd_tensor_count(want);
    bool is_misshapen = !qd_shape_equal(&want->shape, &got->shape);
    fidelity->misshapen_feeds += is_misshapen;
    if (is_misshapen || count == 0)
        return QD_OK;

    rows all = cut_into_rows(&want->shape, samples, mask);
    if (want->dtype == QD_F32) {
        all.want = want->data;
        all.got = got->data;
        add_rows(fidelity, &all);
        return QD_OK;
    }
    float *converted = qd_alloc(2 * count, sizeof(float));
    if (!converted)
        return qd_fail_memory(err);
    qd_convert(want->dtype, want->data, QD_F32, converted, count);
    qd_convert(got->dtype, got->data, QD_F32, converted + count, count);
    all.want = converted;
    all.got = converted + count;
    add_rows(fidelity, &all);
    qd_free(converted);
    return QD_OK;
}
