#include "quant/judge/fidelity.h"

#include <math.h>

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "ops/shared/convert.h"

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
    return qd_metric_figure(QD_METRIC_SQNR, energies->noise == 0 ? 0 : energies->noise / energies->signal);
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
    qd_feed_facts facts; /* With only the tensors that fit. */
    size_t per_position;
    float *scratch; /* Three rows. */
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

/* One row of class scores. */
typedef struct distribution {
    const float *logits;
    const float *shares; /* Its probabilities, times `total`. */
    double total;
    double normaliser; /* A logit less this is a log probability. */
    size_t top;
} distribution;

/* Takes `logits` and `shares` for its own. */
static distribution describe_row(const rows *all, qd_scores kind, const float *scores, float *logits, float *shares)
{
    for (size_t i = 0; i < all->width; i++) {
        float logit = kind == QD_PROBABILITIES ? logf(scores[i] < 1e-12F ? 1e-12F : scores[i]) : scores[i];
        logits[i] = logit / all->facts.temperature;
    }
    qd_active_kernels()->floats.softmax(logits, all->width, shares);
    distribution row = {.logits = logits, .shares = shares, .top = top_class(scores, all->width)};
    /* Summed afresh in double, since a divergence can be as small as the kernel's own rounding. */
    for (size_t i = 0; i < all->width; i++)
        row.total += shares[i];
    row.normaliser = logits[row.top] - log(shares[row.top] / row.total);
    return row;
}

static double divergence(const distribution *want, const distribution *got, size_t width)
{
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        sum += want->shares[i] > 0 ? want->shares[i] * ((double)want->logits[i] - got->logits[i]) : 0;
    return sum / want->total - want->normaliser + got->normaliser;
}

static bool is_padding(const rows *all, size_t row)
{
    return qd_is_padding(&all->facts.mask, row / all->per_position);
}

/* The class that the row should pick by that tensor; -1 if it names none. */
static int64_t class_at(const rows *all, const qd_tensor *classes, size_t index)
{
    int64_t named = classes ? qd_tensor_int(classes, index) : -1;
    return named >= 0 && (size_t)named < all->width ? named : -1;
}

static int64_t next_token(const rows *all, size_t row)
{
    const qd_tensor *tokens = all->facts.tokens;
    bool has_next = tokens && (row + 1) % (size_t)tokens->shape.dims[1] != 0 && !is_padding(all, row + 1);
    return has_next ? class_at(all, tokens, row + 1) : -1;
}

static void count(qd_share *share, double lost)
{
    share->lost += lost;
    share->of++;
}

static void add_scores(const rows *all, qd_scores kind, size_t row, qd_share shares[QD_METRIC_COUNT])
{
    float *room = all->scratch;
    size_t width = all->width;
    /* The result's shares are not needed afterwards, so the source's take their place. */
    distribution got = describe_row(all, kind, all->got + row * width, room, room + 2 * width);
    distribution want = describe_row(all, kind, all->want + row * width, room + width, room + 2 * width);
    if (!isfinite(want.normaliser))
        return;
    count(&shares[QD_METRIC_KL], divergence(&want, &got, width));
    count(&shares[QD_METRIC_TOP1], want.top != got.top);

    int64_t token = next_token(all, row);
    if (token >= 0)
        count(&shares[QD_METRIC_PERPLEXITY],
              (want.logits[token] - want.normaliser) - (got.logits[token] - got.normaliser));
    int64_t label = class_at(all, all->facts.labels, row);
    if (label >= 0)
        count(&shares[QD_METRIC_ACCURACY], (want.top == (size_t)label) - (got.top == (size_t)label));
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
    qd_share shares[QD_METRIC_COUNT] = {0};
    for (size_t row = first_row; row < first_row + all->per_sample; row++) {
        if (is_padding(all, row))
            continue;
        qd_energies_add(&own, all->want + row * all->width, all->got + row * all->width, all->width);
        if (fidelity->scores != QD_NOT_SCORES)
            add_scores(all, fidelity->scores, row, shares);
    }
    shares[QD_METRIC_SQNR] = (qd_share){own.noise, own.signal};
    shares[QD_METRIC_COSINE] = (qd_share){1 - cosine(&own), 1};
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        if (!qd_metric_needs_scores(metric) || shares[metric].of > 0)
            qd_tally_add(&fidelity->tallies[metric], shares[metric]);
}

static bool covers_positions(const qd_tensor *tensor, const qd_shape *shape)
{
    return tensor && shape->rank > 2 && qd_shape_equal(&tensor->shape, &QD_SHAPE(shape->dims[0], shape->dims[1]));
}

static rows cut_into_rows(const qd_shape *shape, const qd_feed_facts *facts)
{
    bool is_batched = shape->rank > 0 && (size_t)shape->dims[0] == facts->samples;
    rows all = {.width = shape->rank > is_batched ? (size_t)shape->dims[shape->rank - 1] : 1, .facts = *facts};
    all.count = qd_shape_count(shape) / all.width;
    all.per_sample = is_batched ? all.count / facts->samples : all.count;
    all.per_position = qd_shape_product(shape, 2, shape->rank - 1);
    if (!covers_positions(facts->mask.tensor, shape))
        all.facts.mask.tensor = NULL;
    if (!covers_positions(facts->tokens, shape) || shape->rank != 3)
        all.facts.tokens = NULL;
    if (facts->labels && (qd_tensor_count(facts->labels) != all.count || qd_dtype_is_float(facts->labels->dtype)))
        all.facts.labels = NULL;
    return all;
}

static qd_status add_rows(qd_fidelity *fidelity, rows *all, qd_error *err)
{
    if (fidelity->tallies[QD_METRIC_SQNR].sums.of == 0 && all->width > 1)
        fidelity->scores = are_probabilities(all)    ? QD_PROBABILITIES
                           : fidelity->may_be_logits ? QD_LOGITS
                                                     : QD_NOT_SCORES;
    all->scratch = qd_alloc(fidelity->scores == QD_NOT_SCORES ? 0 : 3 * all->width, sizeof(float));
    if (!all->scratch)
        return qd_fail_memory(err);
    for (size_t row = 0; row < all->count; row += all->per_sample)
        add_sample(fidelity, all, row);
    qd_free(all->scratch);
    return QD_OK;
}

qd_status qd_fidelity_add(qd_fidelity *fidelity, const qd_tensor *want, const qd_tensor *got,
                          const qd_feed_facts *facts, qd_error *err)
{
    size_t elements = qd_tensor_count(want);
    bool is_misshapen = !qd_shape_equal(&want->shape, &got->shape);
    fidelity->misshapen_feeds += is_misshapen;
    if (is_misshapen || elements == 0)
        return QD_OK;

    rows all = cut_into_rows(&want->shape, facts);
    if (want->dtype == QD_F32 && got->dtype == QD_F32) {
        all.want = want->data;
        all.got = got->data;
        return add_rows(fidelity, &all, err);
    }
    float *converted = qd_alloc(2 * elements, sizeof(float));
    if (!converted)
        return qd_fail_memory(err);
    qd_convert(want->dtype, want->data, QD_F32, converted, elements);
    qd_convert(got->dtype, got->data, QD_F32, converted + elements, elements);
    all.want = converted;
    all.got = converted + elements;
    qd_status status = add_rows(fidelity, &all, err);
    qd_free(converted);
    return status;
}

double qd_fidelity_loss(const qd_fidelity *fidelity, qd_metric metric)
{
    return isnan(fidelity->tallies[QD_METRIC_SQNR].sums.lost) ? NAN : qd_tally_loss(&fidelity->tallies[metric]);
}
