/* DeformConv: the patches of a band of output pixels are sampled into scratch, and multiplied as Conv's would be. */
#include "base/numbers.h"
#include "kernels/sgemm/sgemm.h"
#include "ops/nn/activation.h"
#include "ops/nn/conv_shape.h"
#include "ops/shared/common.h"
#include "ops/shared/float32.h"
#include "ops/vision/sampler.h"

enum {
    IMAGES,
    WEIGHTS,
    OFFSETS, /* Channels-first, like the mask. */
    BIAS,
    MASK
};

enum {
    BAND_PIXELS = 1024
};

typedef struct deformation {
    qd_conv_shape shape;
    qd_sampler sampler;
    size_t offset_groups;
    size_t patches_bytes;
} deformation;

typedef struct band {
    const qd_call *call;
    size_t first_pixel;
    float *patches; /* [pixel][group][tap][channel of the group] */
} band;

/* The input must have `per_tap` channels for each tap of each offset group, over the output's pixels. */
static qd_status expect_field(const qd_call *call, size_t slot, int per_tap, qd_error *err)
{
    const deformation *conv = call->params;
    const qd_tensor *field = qd_call_input(call, slot);
    qd_shape shape = QD_SHAPE(conv->shape.output.dims[0], -1);
    QD_TRY(qd_append_dims(&shape, &conv->shape.output, 1, conv->sampler.rank + 1, err));
    bool fits =
        qd_checked_mul(qd_window_taps(&conv->shape.window) * (size_t)per_tap, conv->offset_groups, &shape.dims[1]);
    if (field && !(fits && qd_shape_equal(&field->shape, &shape)))
        return qd_fail(err, QD_INVALID_DATA, "input %zu has shape %s, and needs %s", slot,
                       qd_shape_format(&field->shape).text, qd_shape_format(&shape).text);
    return QD_OK;
}

static qd_sgemm_size product_size(const qd_conv_shape *shape, size_t first_pixel)
{
    size_t pixels = QD_MIN(shape->m - first_pixel, (size_t)BAND_PIXELS);
    return (qd_sgemm_size){.count = shape->groups, .m = pixels, .n = shape->n, .k = shape->k};
}

static qd_status infer(qd_call *call, qd_error *err)
{
    deformation *conv = call->params;
    qd_conv_shape *shape = &conv->shape;
    const qd_shape *x = &call->inputs[IMAGES]->shape;
    QD_TRY(qd_expect_all_float32(call, err));
    QD_TRY(qd_conv_shape_infer(call->node, x, &call->inputs[WEIGHTS]->shape, qd_call_input(call, BIAS), shape, err));
    int64_t offset_groups = qd_attr_int(call->node, "offset_group", 1);
    if (offset_groups < 1 || shape->input_channels % (size_t)offset_groups != 0)
        return qd_fail(err, QD_INVALID_MODEL, "'offset_group' must divide the %zu channels", shape->input_channels);
    conv->offset_groups = (size_t)offset_groups;
    conv->sampler = (qd_sampler){.mode = QD_SAMPLE_LINEAR, .padding = QD_OUTSIDE_ZEROS, .rank = x->rank - 2};
    for (int axis = 0; axis < conv->sampler.rank; axis++)
        conv->sampler.sides[axis] = x->dims[axis + 1];
    QD_TRY(expect_field(call, OFFSETS, conv->sampler.rank, err));
    QD_TRY(expect_field(call, MASK, 1, err));

    qd_sgemm_size size = product_size(shape, 0);
    qd_sgemm_size last = product_size(shape, shape->m - shape->m % BAND_PIXELS);
    QD_TRY(qd_sgemm_check(&size, err));
    qd_call_set_output(call, 0, QD_F32, &shape->output);
    conv->patches_bytes = qd_round_up(size.m * shape->groups * shape->k * sizeof(float), QD_ALIGNMENT);
    call->scratch_bytes = conv->patches_bytes + QD_MAX(qd_sgemm_scratch_bytes(&size, call->threads),
                                                       qd_sgemm_scratch_bytes(last.m ? &last : &size, call->threads));
    return QD_OK;
}

/* The taps into its image of one tap of the window. `field` counts the window's taps over all offset groups. */
static size_t deformed_taps(const qd_call *call, const qd_window_cursor *cursor, size_t pixel, size_t field,
                            qd_tap *taps)
{
    const deformation *conv = call->params;
    const qd_window *window = &conv->shape.window;
    size_t plane = qd_window_output_pixels(window);
    size_t rank = (size_t)conv->sampler.rank;
    size_t channel = (size_t)cursor->image * conv->offset_groups * qd_window_taps(window) + field;
    const float *offsets = (const float *)call->inputs[OFFSETS]->data + channel * rank * plane + pixel % plane;
    double point[QD_SAMPLED_AXES];
    for (size_t axis = rank, rest = field; axis-- > 0;) {
        size_t i = QD_WINDOW_AXES - rank + axis;
        size_t kernel = (size_t)window->axes[i].kernel;
        int64_t undeformed = cursor->spans[i].origin + (int64_t)(rest % kernel) * window->axes[i].dilation;
        point[axis] = (double)undeformed + offsets[axis * plane];
        rest /= kernel;
    }
    size_t count = qd_sample(&conv->sampler, point, taps);
    const float *mask = qd_input_data(call, MASK);
    for (size_t i = 0; mask && i < count; i++)
        taps[i].weight *= mask[channel * plane + pixel % plane];
    return count;
}

static void sample_patch(const qd_call *call, const qd_window_cursor *cursor, size_t pixel, float *patch)
{
    const deformation *conv = call->params;
    const qd_conv_shape *shape = &conv->shape;
    const qd_tensor *x = call->inputs[IMAGES];
    const float *image = (const float *)x->data + cursor->image * qd_stride(&x->shape, 0);
    size_t window_taps = qd_window_taps(&shape->window);
    size_t per_group = shape->input_channels / shape->groups;
    size_t per_offset = shape->input_channels / conv->offset_groups;
    /* A run of channels lies within one group and one offset group. */
    for (size_t first = 0, width; first < shape->input_channels; first += width) {
        width = QD_MIN(per_group - first % per_group, per_offset - first % per_offset);
        qd_rows run = {QD_F32, image + first, shape->input_channels, width};
        float *results = patch + first / per_group * shape->k + first % per_group;
        for (size_t tap = 0; tap < window_taps; tap++) {
            qd_tap taps[QD_MOST_SAMPLE_TAPS];
            size_t count = deformed_taps(call, cursor, pixel, first / per_offset * window_taps + tap, taps);
            qd_blend(&run, taps, count, 1, results + tap * per_group);
        }
    }
}

static void sample_patches(void *context, size_t begin, size_t end)
{
    const band *b = context;
    const deformation *conv = b->call->params;
    qd_window_cursor cursor = qd_window_seek(&conv->shape.window, b->first_pixel + begin);
    for (size_t i = begin; i < end; i++, qd_window_advance(&cursor))
        sample_patch(b->call, &cursor, b->first_pixel + i, b->patches + i * conv->shape.groups * conv->shape.k);
}

static void describe(const void *context, size_t group, qd_sgemm_problem *problem)
{
    const band *b = context;
    const deformation *conv = b->call->params;
    const qd_conv_shape *shape = &conv->shape;
    const float *weights = b->call->inputs[WEIGHTS]->data;
    const float *bias = qd_input_data(b->call, BIAS);
    *problem = (qd_sgemm_problem){
        .a = {b->patches + group * shape->k, shape->groups * shape->k, false},
        .b = {weights + group * shape->n * shape->k, shape->k, true},
        .c = (float *)b->call->outputs[0]->data + b->first_pixel * shape->output_channels + group * shape->n,
        .c_stride = shape->output_channels,
        .alpha = 1,
        .bias = bias ? bias + group * shape->n : NULL,
        .activation = qd_activation_get(b->call->node),
    };
}

static qd_status run(const qd_call *call, qd_error *err)
{
    (void)err;
    const deformation *conv = call->params;
    for (band b = {call, 0, call->scratch}; b.first_pixel < conv->shape.m; b.first_pixel += BAND_PIXELS) {
        qd_sgemm_size size = product_size(&conv->shape, b.first_pixel);
        qd_parallel_ranges(call->threads, size.m, qd_grain(size.count * size.k), sample_patches, &b);
        qd_sgemm(&size, describe, &b, call->threads, (char *)call->scratch + conv->patches_bytes);
    }
    return QD_OK;
}

static const qd_op ops[] = {
    {
        .name = "DeformConv",
        .inputs = {3, 5},
        .outputs = {1, 1},
        .attributes = "dilations:ints group:int kernel_shape:ints offset_group:int pads:ints strides:ints",
        .flags = QD_OP_COMPUTES_IN_FLOAT32,
        .channels_last = QD_SLOT(IMAGES) | QD_SLOT(WEIGHTS),
        .params_bytes = sizeof(deformation),
        .check = qd_window_check,
        .infer = infer,
        .run = run,
    },
};

const qd_op_family qd_ops_deform_conv = {ops, QD_COUNT(ops)};
