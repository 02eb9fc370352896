/* The weights that go with a Fourier transform: windows for its input, and the mel scale's filters for its output. */
#include <math.h>

#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

static qd_dtype output_dtype(const qd_call *call)
{
    return (qd_dtype)qd_attr_int(call->node, "output_datatype", QD_F32);
}

static qd_status check_weighting(const qd_node *node, qd_error *err)
{
    QD_TRY(qd_check_flag(node, "periodic", err));
    return qd_check_dtype_attr(node, "output_datatype", err);
}

/* Windows: alpha - beta cos(x) + gamma cos(2x), over one period. */

typedef struct cosines {
    double alpha;
    double beta;
    double gamma;
    double period;
} cosines;

static qd_status infer_window(qd_call *call, qd_error *err)
{
    int64_t size = 0;
    QD_TRY(qd_read_integer(call, 0, &size, err));
    cosines *plan = call->params;
    *plan = *(const cosines *)call->op->variant;
    if (qd_attr_find(call->node, "alpha"))
        plan->alpha = qd_attr_float(call->node, "alpha", 0);
    if (qd_attr_find(call->node, "beta"))
        plan->beta = qd_attr_float(call->node, "beta", 0);
    plan->period = (double)size - !qd_attr_int(call->node, "periodic", 1);
    qd_call_set_output(call, 0, output_dtype(call), &QD_SHAPE(size));
    return QD_OK;
}

static double window_at(const void *context, size_t index)
{
    const cosines *plan = context;
    double angle = 2 * M_PI * (double)index / plan->period;
    return plan->alpha - plan->beta * cos(angle) + plan->gamma * cos(2 * angle);
}

static qd_status run_window(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_generate(call->outputs[0], window_at, call->params);
    return QD_OK;
}

/* MelWeightMatrix: a column for each band, with a triangle whose corners are whole bins of the spectrum. */

enum {
    BANDS,
    DFT_LENGTH,
    SAMPLE_RATE,
    LOWER_HERTZ,
    UPPER_HERTZ
};

#define MEL_BREAK_HERTZ 700

/* The mel scale is a multiple of log(1 + hertz / 700), and the factor cancels out. */
typedef struct mel_bands {
    size_t count;
    double lowest;
    double step;
    double points;
    double sample_rate;
} mel_bands;

static qd_status infer_mel(qd_call *call, qd_error *err)
{
    int64_t integers[SAMPLE_RATE + 1] = {0};
    for (size_t slot = BANDS; slot <= SAMPLE_RATE; slot++)
        QD_TRY(qd_read_integer(call, slot, &integers[slot], err));
    QD_TRY(qd_expect_scalar(call, LOWER_HERTZ, err));
    QD_TRY(qd_expect_scalar(call, UPPER_HERTZ, err));
    double lower = qd_tensor_number(call->inputs[LOWER_HERTZ], 0);
    double upper = qd_tensor_number(call->inputs[UPPER_HERTZ], 0);
    if (integers[DFT_LENGTH] < 1 || integers[SAMPLE_RATE] < 1)
        return qd_fail(err, QD_INVALID_DATA, "the length of the transform and the sample rate must be positive");
    if (!(lower >= 0 && lower <= upper && isfinite(upper)))
        return qd_fail(err, QD_INVALID_DATA, "there are no bands from %g to %g Hz", lower, upper);

    double lowest = log1p(lower / MEL_BREAK_HERTZ);
    *(mel_bands *)call->params = (mel_bands){
        .count = (size_t)integers[BANDS],
        .lowest = lowest,
        .step = (log1p(upper / MEL_BREAK_HERTZ) - lowest) / ((double)integers[BANDS] + 2),
        .points = (double)integers[DFT_LENGTH] + 1,
        .sample_rate = (double)integers[SAMPLE_RATE],
    };
    qd_call_set_output(call, 0, output_dtype(call), &QD_SHAPE(integers[DFT_LENGTH] / 2 + 1, integers[BANDS]));
    return QD_OK;
}

static double corner_bin(const mel_bands *plan, size_t corner)
{
    double hertz = MEL_BREAK_HERTZ * expm1(plan->lowest + (double)corner * plan->step);
    return floor(plan->points * hertz / plan->sample_rate);
}

static double mel_weight_at(const void *context, size_t index)
{
    const mel_bands *plan = context;
    size_t band = index % plan->count;
    size_t row = index / plan->count;
    double bin = (double)row;
    double peak = corner_bin(plan, band + 1);
    if (bin == peak)
        return 1;
    double foot = corner_bin(plan, bin < peak ? band : band + 2);
    return fabs(bin - peak) < fabs(foot - peak) ? (bin - foot) / (peak - foot) : 0;
}

static qd_status run_mel(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_generate(call->outputs[0], mel_weight_at, call->params);
    return QD_OK;
}

#define WINDOW(op_name, op_attributes, ...)                                                                  \
    {                                                                                                        \
        .name = (op_name), .inputs = {1, 1}, .outputs = {1, 1},                                              \
        .attributes = "output_datatype:int periodic:int" op_attributes, .shape_inputs = QD_SLOT(0),          \
        .params_bytes = sizeof(cosines), .variant = &(const cosines){__VA_ARGS__}, .check = check_weighting, \
        .infer = infer_window, .run = run_window,                                                            \
    }

static const qd_op ops[] = {
    WINDOW("HannWindow", "", .alpha = 0.5, .beta = 0.5),
    WINDOW("HammingWindow", " alpha:float beta:float", .alpha = 0.54F, .beta = 0.46F),
    WINDOW("BlackmanWindow", "", .alpha = 0.42, .beta = 0.5, .gamma = 0.08),
    {
        .name = "MelWeightMatrix",
        .inputs = {5, 5},
        .outputs = {1, 1},
        .attributes = "output_datatype:int",
        .shape_inputs = QD_SLOT(UPPER_HERTZ + 1) - 1,
        .params_bytes = sizeof(mel_bands),
        .check = check_weighting,
        .infer = infer_mel,
        .run = run_mel,
    },
};

const qd_op_family qd_ops_weighting = {ops, QD_COUNT(ops)};
