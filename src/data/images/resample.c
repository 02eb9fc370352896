#include "data/images/resample.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"

/* Of a weight. That leaves 8 bits for a sample, and two for sums that overshoot. */
enum {
    FRACTION_BITS = 22
};

/* Filters */

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double box(double x)
{
    return x > -0.5 && x <= 0.5;
}

static double triangle(double x)
{
    return fmax(1 - fabs(x), 0);
}

static double hamming(double x)
{
    return fabs(x) < 1 ? sinc(x) * (0.54F + 0.46F * cos(M_PI * x)) : 0;
}

/* Keys's cubic, with a = -1/2. */
static double cubic(double x)
{
    x = fabs(x);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

static double lanczos(double x)
{
    return fabs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
}

typedef struct kernel {
    double (*at)(double x);
    double radius;
} kernel;

static const kernel kernels[QD_FILTER_COUNT] = {
    [QD_FILTER_LANCZOS] = {lanczos, 3}, [QD_FILTER_BILINEAR] = {triangle, 1}, [QD_FILTER_BICUBIC] = {cubic, 2},
    [QD_FILTER_BOX] = {box, 0.5},       [QD_FILTER_HAMMING] = {hamming, 1},
};

/* One axis */

/* The run of source pixels that makes one new pixel. It is empty past an edge. */
typedef struct blend {
    int first;
    int count;
    int32_t *weights;
} blend;

typedef struct axis {
    int source_length;
    int resized_length;
    int start; /* Of the window. */
    int count;
    blend *blends; /* One for each place in the window. */
    int32_t *weights;
} axis;

/* The position is stepped and not multiplied, since that decides which way a tie falls. */
static void pick_nearest(axis *self)
{
    double step = (double)self->source_length / self->resized_length;
    double position = step / 2;
    for (int place = 0; place < QD_MIN(self->start + self->count, self->resized_length); place++) {
        if (place >= self->start)
            self->blends[place - self->start] =
                (blend){QD_MIN((int)position, self->source_length - 1), 1, self->weights};
        position += step;
    }
    self->weights[0] = 1 << FRACTION_BITS;
}

static void weigh(blend *run, const kernel *shape, double centre, double stretch, int source_length)
{
    double reach = shape->radius * stretch;
    run->first = QD_MAX((int)(centre - reach + 0.5), 0);
    run->count = QD_MIN((int)(centre + reach + 0.5), source_length) - run->first;
    double squeeze = 1 / stretch;
    double total = 0;
    for (int i = 0; i < run->count; i++)
        total += shape->at((run->first + i - centre + 0.5) * squeeze);
    for (int i = 0; i < run->count; i++) {
        double weight = shape->at((run->first + i - centre + 0.5) * squeeze);
        run->weights[i] = total == 0 ? 0 : (int32_t)lround(ldexp(weight / total, FRACTION_BITS));
    }
}

static qd_status plan_axis(axis *self, qd_filter filter, qd_error *err)
{
    const kernel *shape = &kernels[filter];
    bool only_picks = filter == QD_FILTER_NEAREST || self->source_length == self->resized_length;
    double step = (double)self->source_length / self->resized_length;
    double stretch = fmax(step, 1);
    size_t most_weights = 2 * (size_t)ceil(shape->radius * stretch) + 1;
    int begin = QD_MAX(self->start, 0);
    int end = QD_MIN(self->start + self->count, self->resized_length);
    self->blends = QD_NEW_ARRAY(blend, (size_t)self->count);
    self->weights = QD_NEW_ARRAY(int32_t, only_picks ? 1 : (size_t)(end - begin) * most_weights);
    if (!self->blends || !self->weights)
        return qd_fail_memory(err);

    if (only_picks) {
        pick_nearest(self);
        return QD_OK;
    }
    for (int place = begin; place < end; place++) {
        blend *run = &self->blends[place - self->start];
        run->weights = self->weights + (size_t)(place - begin) * most_weights;
        weigh(run, shape, (place + 0.5) * step, stretch, self->source_length);
    }
    return QD_OK;
}

static void deinit_axis(axis *self)
{
    qd_free(self->blends);
    qd_free(self->weights);
}

/* The two passes */

/* `line` is the sample at place 0 of the axis. */
static uint8_t mix(const blend *run, const uint8_t *line, ptrdiff_t step)
{
    int32_t sum = 1 << (FRACTION_BITS - 1);
    for (int i = 0; i < run->count; i++)
        sum += run->weights[i] * line[(run->first + i) * step];
    return sum < 0 ? 0 : (uint8_t)QD_MIN(sum >> FRACTION_BITS, UINT8_MAX);
}

static void resample_row(const qd_picture *source, const axis *across, int y, uint8_t *row)
{
    const uint8_t *line = qd_picture_at(source, y, 0);
    for (int x = 0; x < across->count; x++)
        for (int channel = 0; channel < source->channels; channel++)
            *row++ = mix(&across->blends[x], line + channel, source->right);
}

/* `rows` gets each row of the source that the window needs, resampled, once. */
static void run_passes(const qd_picture *source, const axis *across, const axis *down, const qd_picture *rows,
                       const qd_picture *result)
{
    int rows_done = 0;
    for (int y = 0; y < down->count; y++) {
        const blend *run = &down->blends[y];
        for (rows_done = QD_MAX(rows_done, run->first); rows_done < run->first + run->count; rows_done++)
            resample_row(source, across, rows_done, qd_picture_at(rows, rows_done, 0));
        uint8_t *samples = qd_picture_at(result, y, 0);
        for (ptrdiff_t i = 0; i < result->down; i++)
            samples[i] = mix(run, rows->memory + i, rows->down);
    }
}

static qd_status make_picture(qd_picture *picture, qd_image_size size, int channels, qd_error *err)
{
    QD_TRY(qd_picture_init(picture, size, channels, err));
    return qd_picture_allocate(picture, err);
}

qd_status qd_resample(const qd_picture *source, qd_filter filter, const qd_image_window *window, qd_picture *result,
                      qd_error *err)
{
    axis across = {source->size.width, window->resized.width, window->left, .count = window->size.width};
    axis down = {source->size.height, window->resized.height, window->top, .count = window->size.height};
    qd_picture rows = {0};
    *result = (qd_picture){0};
    qd_status status = make_picture(result, window->size, source->channels, err);
    if (status == QD_OK)
        status = make_picture(&rows, (qd_image_size){source->size.height, window->size.width}, source->channels, err);
    if (status == QD_OK)
        status = plan_axis(&across, filter, err);
    if (status == QD_OK)
        status = plan_axis(&down, filter, err);
    if (status == QD_OK)
        run_passes(source, &across, &down, &rows, result);
    deinit_axis(&down);
    deinit_axis(&across);
    qd_picture_deinit(&rows);
    return status;
}
