/* RoiAlign: a bin is the average, or the maximum, of a grid of bilinear samples. */
#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/vision/arguments.h"
#include "ops/vision/blend.h"
#include "ops/vision/regions.h"

enum {
    /* Along one axis of a bin, beyond one for each pixel of the image. It bounds the time that a region can take. */
    MOST_SAMPLES = 1024,
    TAPS_AT_ONCE = 64,
};

typedef struct alignment {
    qd_regions regions;
    int64_t samples; /* Along each axis of a bin; 0 for about one a pixel. */
    int takes_max;
    int is_unshifted;
} alignment;

static qd_status read_alignment(const qd_node *node, alignment *a, qd_error *err)
{
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const transforms[] = {"half_pixel", "output_half_pixel", NULL};
    QD_TRY(qd_read_choice(node, "mode", modes, &a->takes_max, err));
    QD_TRY(qd_read_choice(node, "coordinate_transformation_mode", transforms, &a->is_unshifted, err));
    a->regions.bins[0] = qd_attr_int(node, "output_height", 1);
    a->regions.bins[1] = qd_attr_int(node, "output_width", 1);
    if (a->regions.bins[0] < 1 || a->regions.bins[1] < 1)
        return qd_fail(err, QD_INVALID_MODEL, "'output_height' and 'output_width' must be positive");
    a->samples = QD_MAX(qd_attr_int(node, "sampling_ratio", 0), 0);
    if (a->samples > MOST_SAMPLES)
        return qd_fail(err, QD_UNSUPPORTED, "a 'sampling_ratio' above %d is not supported", MOST_SAMPLES);
    return QD_OK;
}

static qd_status check(const qd_node *node, qd_error *err)
{
    alignment a;
    return read_alignment(node, &a, err);
}

static qd_status infer(qd_call *call, qd_error *err)
{
    QD_TRY(read_alignment(call->node, call->params, err));
    QD_TRY(qd_regions_infer(call, 4, err));
    QD_TRY(qd_expect_indices(call, 2, err));
    if (!qd_shape_equal(&call->inputs[2]->shape, &QD_SHAPE(call->inputs[1]->shape.dims[0])))
        return qd_fail(err, QD_INVALID_DATA, "'batch_indices' must have one value for each region");
    return QD_OK;
}

/* One axis of a bin. */
typedef struct span {
    float start;
    float length;
    float samples;
} span;

static span span_of(const qd_call *call, size_t region, int axis, int64_t bin)
{
    const alignment *a = call->params;
    const float *corners = (const float *)call->inputs[1]->data + region * 4 + 1 - axis;
    float shift = a->is_unshifted ? 0 : 0.5F;
    float start = corners[0] * a->regions.scale - shift;
    float length = corners[2] * a->regions.scale - shift - start;
    if (a->is_unshifted && length < 1)
        length = 1;
    length /= (float)a->regions.bins[axis];
    return (span){start + (float)bin * length, length, a->samples > 0 ? (float)a->samples : ceilf(length)};
}

/* The two pixels round a sample, along one axis. False if it lies more than a pixel outside. */
static bool find_neighbours(span s, int64_t sample, int64_t side, qd_tap *pair)
{
    float at = s.start + ((float)sample + 0.5F) * s.length / s.samples;
    if (!(at >= -1 && at <= (float)side) || side == 0)
        return false;
    double inside = QD_CLAMP((double)at, 0, (double)side - 1);
    size_t low = (size_t)inside;
    pair[1] = (qd_tap){QD_MIN(low + 1, (size_t)side - 1), inside - (double)low};
    pair[0] = (qd_tap){low, 1 - pair[1].weight};
    return true;
}

/* ONNX's maximum is that of the four weighted neighbours, not of their sum. */
static void fold_taps(const alignment *a, const float *image, const qd_tap *taps, size_t count, float *restrict result)
{
    size_t channels = a->regions.channels;
    if (!a->takes_max) {
        qd_blend_onto(&(qd_rows){QD_F32, image, channels, channels}, taps, count, result);
        return;
    }
    for (size_t tap = 0; tap < count; tap++) {
        const float *pixel = image + taps[tap].row * channels;
        float weight = (float)taps[tap].weight;
        for (size_t i = 0; i < channels; i++)
            result[i] = QD_MAX(weight * pixel[i], result[i]);
    }
}

/* Returns how many of the samples were inside. */
static int64_t fold_samples(const alignment *a, const float *image, span ys, span xs, float *result)
{
    double share = a->takes_max ? 1 : 1 / ((double)ys.samples * xs.samples);
    qd_tap taps[TAPS_AT_ONCE];
    size_t count = 0;
    int64_t inside = 0;
    for (int64_t y = 0; y < (int64_t)ys.samples && !qd_must_stop(); y++) {
        qd_tap rows[2];
        qd_tap columns[2];
        if (!find_neighbours(ys, y, a->regions.sides[0], rows))
            continue;
        for (int64_t x = 0; x < (int64_t)xs.samples; x++) {
            if (!find_neighbours(xs, x, a->regions.sides[1], columns))
                continue;
            if (count == TAPS_AT_ONCE) {
                fold_taps(a, image, taps, count, result);
                count = 0;
            }
            for (int i = 0; i < 4; i++)
                taps[count++] = (qd_tap){rows[i / 2].row * (size_t)a->regions.sides[1] + columns[i % 2].row,
                                         rows[i / 2].weight * columns[i % 2].weight * share};
            inside++;
        }
    }
    fold_taps(a, image, taps, count, result);
    return inside;
}

static void align_bin(const qd_call *call, size_t region, const int64_t *bin, float *result)
{
    const alignment *a = call->params;
    span ys = span_of(call, region, 0, bin[0]);
    span xs = span_of(call, region, 1, bin[1]);
    bool is_sampled = ys.samples >= 1 && xs.samples >= 1;
    float start = a->takes_max && is_sampled ? -INFINITY : 0;
    for (size_t i = 0; i < a->regions.channels; i++)
        result[i] = start;
    if (!is_sampled)
        return;
    int64_t inside = fold_samples(a, qd_regions_image(call, qd_tensor_int(call->inputs[2], region)), ys, xs, result);
    /* A sample outside the image is 0. */
    if (a->takes_max && (double)inside < (double)ys.samples * xs.samples)
        for (size_t i = 0; i < a->regions.channels; i++)
            result[i] = QD_MAX(result[i], 0);
}

static qd_status run(const qd_call *call, qd_error *err)
{
    const alignment *a = call->params;
    for (size_t region = 0; region < qd_tensor_count(call->inputs[2]); region++) {
        QD_TRY(qd_regions_check_image(&a->regions, region, qd_tensor_number(call->inputs[2], region), err));
        for (int axis = 0; axis < 2; axis++) {
            span s = span_of(call, region, axis, 0);
            if (!(s.samples <= (float)(a->regions.sides[axis] + MOST_SAMPLES)))
                return qd_fail(err, QD_INVALID_DATA, "region %zu has bins of %g pixels, far more than its image",
                               region, s.length);
        }
    }
    qd_regions_pool(call, align_bin);
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "RoiAlign",
        .inputs = {3, 3},
        .attributes = "coordinate_transformation_mode:string mode:string output_height:int output_width:int "
                      "sampling_ratio:int spatial_scale:float",
        .params_bytes = sizeof(alignment),
        .check = check,
        .infer = infer,
        .run = run,
        QD_REGIONS_FIELDS,
    },
};

const qd_op_family qd_ops_roi_align = {ops, QD_COUNT(ops)};
