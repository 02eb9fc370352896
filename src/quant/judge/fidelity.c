#include "quant/judge/fidelity.h"

#include <math.h>

#include "base/numbers.h"
#include "graph/attr.h"
#include "ops/shared/convert.h"

/* Energies */

static void add_energies(qd_energies *sums, qd_energies more)
{
    sums->signal += more.signal;
    sums->noise += more.noise;
    sums->result += more.result;
    sums->shared += more.shared;
}

static qd_energies energies_with_care(const float *want, const float *got, size_t count)
{
    qd_energies sums = {0};
    for (size_t i = 0; i < count; i++) {
        double x = want[i];
        double y = isfinite(got[i]) ? got[i] : NAN;
        if (isfinite(x))
            add_energies(&sums, (qd_energies){x * x, (y - x) * (y - x), y * y, x * y});
    }
    return sums;
}

/* `count` is a multiple of the lanes. The noise is finite only if every element is. */
static qd_energies energies_in_lanes(const float *want, const float *got, size_t count)
{
    double signal[QD_SUM_LANES] = {0};
    double noise[QD_SUM_LANES] = {0};
    double result[QD_SUM_LANES] = {0};
    for (size_t i = 0; i < count; i += QD_SUM_LANES) {
        for (size_t lane = 0; lane < QD_SUM_LANES; lane++) {
            double x = want[i + lane];
            double y = got[i + lane];
            signal[lane] += x * x;
            noise[lane] += (y - x) * (y - x);
            result[lane] += y * y;
        }
    }
    qd_energies sums = {qd_sum_of_lanes(signal), qd_sum_of_lanes(noise), .result = qd_sum_of_lanes(result)};
    sums.shared = (sums.signal + sums.result - sums.noise) / 2;
    return sums;
}

void qd_energies_add(qd_energies *energies, const float *want, const float *got, size_t count)
{
    size_t done = count - count % QD_SUM_LANES;
    qd_energies most = energies_in_lanes(want, got, done);
    add_energies(energies, isfinite(most.noise) ? most : energies_with_care(want, got, done));
    add_energies(energies, energies_with_care(want + done, got + done, count - done));
}

double qd_sqnr_db(const qd_energies *energies)
{
    return qd_metric_figure(QD_METRIC_SQNR, energies->noise == 0 ? 0 : energies->noise / energies->signal);
}

static double cosine(const qd_energies *energies)
{
    if (energies->signal == 0 || energies->result == 0)
        return energies->noise == 0;
    return energies->shared / sqrt(energies->signal * energies->result);
}

/* Telling class scores */

static bool is_copy(const qd_value *value)
{
    int64_t to = qd_value_made_by(value, "Cast") ? qd_attr_int(value->producer, "to", 0) : QD_UNTYPED;
    return qd_value_made_by(value, "Identity") || to == QD_F32 || to == QD_F16 || to == QD_BF16;
}

static bool is_product(const qd_value *value)
{
    return qd_value_made_by(value, "MatMul") || qd_value_made_by(value, "Gemm");
}

bool qd_comes_from_product(const qd_value *output)
{
    while (is_copy(output))
        output = output->producer->inputs[0];
    const qd_node *add = qd_value_made_by(output, "Add");
    for (size_t slot = 0; add && slot < 2; slot++)
        if (is_product(add->inputs[slot]) && qd_value_constant(add->inputs[1 - slot]))
            return true;
    return is_product(output);
}

/* Rows with a NaN are no evidence either way; if there are no others, the next feed decides. */
static bool are_probabilities(const qd_tensor *scores, const qd_output_rows *rows)
{
    double slack = qd_dtype_bytes(scores->dtype) == 2 ? 1e-2 : 1e-3;
    for (size_t row = 0; row < rows->count; row++) {
        double sum = 0;
        for (size_t i = 0; i < rows->width; i++) {
            double score = qd_tensor_number(scores, row * rows->width + i);
            sum += score < 0 ? INFINITY : score;
        }
        if (!isnan(sum) && fabs(sum - 1) > slack)
            return false;
    }
    return true;
}

/* Comparing rows */

/* Over some neighbouring rows of one sample. */
typedef struct piece {
    qd_energies energies;
    qd_share shares[QD_METRIC_COUNT];
    qd_share mistakes;
} piece;

typedef struct comparison {
    const qd_tensor *want;
    const qd_tensor *got;
    qd_output_rows rows;
    qd_score_format format;
    size_t piece_rows;
    size_t pieces_per_sample;
    piece *pieces;
    float *room;
    size_t room_per_side; /* Each thread has this much for the source's row, and as much for the result's. */
} comparison;

/* Takes what room it needs. */
static const float *read_row(const qd_tensor *tensor, size_t row, size_t width, float **room)
{
    const void *elements = qd_element(tensor, (ptrdiff_t)(row * width));
    if (tensor->dtype == QD_F32)
        return elements;
    float *converted = *room;
    qd_convert(tensor->dtype, elements, QD_F32, converted, width);
    *room += width;
    return converted;
}

static void count(qd_share *share, double lost)
{
    share->lost += lost;
    share->of++;
}

static void add_scores(const qd_output_rows *rows, size_t row, qd_distribution want, qd_distribution got, piece *sums)
{
    if (!isfinite(want.normaliser))
        return;
    count(&sums->shares[QD_METRIC_KL], qd_divergence(&want, &got));
    count(&sums->shares[QD_METRIC_TOP1], want.top != got.top);

    int64_t token = qd_row_next_token(rows, row);
    if (token >= 0 && isfinite(want.logits[token]))
        count(&sums->shares[QD_METRIC_PERPLEXITY],
              qd_log_probability(&want, (size_t)token) - qd_log_probability(&got, (size_t)token));
    int64_t label = qd_row_label(rows, row);
    if (label < 0)
        return;
    count(&sums->shares[QD_METRIC_ACCURACY], (want.top == (size_t)label) - (got.top == (size_t)label));
    count(&sums->mistakes, want.top != (size_t)label);
}

static void add_row(const comparison *work, size_t row, size_t thread, piece *sums)
{
    size_t width = work->rows.width;
    float *want_room = work->room + 2 * thread * work->room_per_side;
    float *got_room = want_room + work->room_per_side;
    const float *want = read_row(work->want, row, width, &want_room);
    const float *got = read_row(work->got, row, width, &got_room);
    qd_energies_add(&sums->energies, want, got, width);
    if (work->format.kind != QD_NOT_SCORES)
        add_scores(&work->rows, row, qd_distribution_of(work->format, want, want_room),
                   qd_distribution_of(work->format, got, got_room), sums);
}

static void sum_piece(void *context, size_t index, size_t thread)
{
    const comparison *work = context;
    size_t sample_start = index / work->pieces_per_sample * work->rows.per_sample;
    size_t begin = sample_start + index % work->pieces_per_sample * work->piece_rows;
    size_t end = QD_MIN(begin + work->piece_rows, sample_start + work->rows.per_sample);
    piece sums = {0};
    for (size_t row = begin; row < end; row++)
        if (!qd_row_is_padding(&work->rows, row))
            add_row(work, row, thread, &sums);
    work->pieces[index] = sums;
}

static void add_sample(qd_fidelity *fidelity, const piece *pieces, size_t piece_count)
{
    piece own = {0};
    for (size_t i = 0; i < piece_count; i++) {
        add_energies(&own.energies, pieces[i].energies);
        fidelity->source_mistakes.lost += pieces[i].mistakes.lost;
        fidelity->source_mistakes.of += pieces[i].mistakes.of;
        for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++) {
            own.shares[metric].lost += pieces[i].shares[metric].lost;
            own.shares[metric].of += pieces[i].shares[metric].of;
        }
    }
    own.shares[QD_METRIC_SQNR] = (qd_share){own.energies.noise, own.energies.signal};
    own.shares[QD_METRIC_COSINE] = (qd_share){1 - cosine(&own.energies), 1};
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        if (!qd_metric_needs_scores(metric) || own.shares[metric].of > 0)
            qd_tally_add(&fidelity->tallies[metric], own.shares[metric]);
}

static qd_status compare(qd_fidelity *fidelity, comparison *work, qd_threads *threads, qd_error *err)
{
    const qd_output_rows *rows = &work->rows;
    fidelity->classes = rows->width;
    bool converts = work->want->dtype != QD_F32 || work->got->dtype != QD_F32;
    work->room_per_side = rows->width * (converts + (work->format.kind == QD_NOT_SCORES ? 0U : 2U));
    work->piece_rows = qd_grain(rows->width);
    work->pieces_per_sample = qd_ceil_div(rows->per_sample, work->piece_rows);
    size_t piece_count = rows->count / rows->per_sample * work->pieces_per_sample;

    work->pieces = qd_alloc(piece_count, sizeof(piece));
    work->room = qd_alloc(2 * qd_threads_count(threads) * work->room_per_side, sizeof(float));
    bool has_memory = work->pieces && work->room;
    if (has_memory) {
        qd_parallel_for(threads, piece_count, sum_piece, work);
        for (size_t first = 0; first < piece_count; first += work->pieces_per_sample)
            add_sample(fidelity, work->pieces + first, work->pieces_per_sample);
    }
    qd_free(work->pieces);
    qd_free(work->room);
    return has_memory ? QD_OK : qd_fail_memory(err);
}

qd_status qd_fidelity_add(qd_fidelity *fidelity, const qd_tensor *want, const qd_tensor *got,
                          const qd_feed_facts *facts, qd_threads *threads, qd_error *err)
{
    bool is_misshapen = !qd_shape_equal(&want->shape, &got->shape);
    fidelity->misshapen_feeds += is_misshapen;
    if (is_misshapen || qd_tensor_count(want) == 0)
        return QD_OK;

    comparison work = {want, got, .rows = qd_output_rows_of(&want->shape, facts)};
    if (fidelity->tallies[QD_METRIC_SQNR].sums.of == 0 && work.rows.width > 1)
        fidelity->scores = are_probabilities(want, &work.rows) ? QD_PROBABILITIES
                           : fidelity->may_be_logits           ? QD_LOGITS
                                                               : QD_NOT_SCORES;
    work.format = (qd_score_format){fidelity->scores, work.rows.width, facts->temperature};
    return compare(fidelity, &work, threads, err);
}

double qd_fidelity_loss(const qd_fidelity *fidelity, qd_metric metric)
{
    return isnan(fidelity->tallies[QD_METRIC_SQNR].sums.lost) ? NAN : qd_tally_loss(&fidelity->tallies[metric]);
}
