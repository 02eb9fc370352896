#include "ops/sequence/gate_functions.h"

#include <strings.h>

#include "ops/math/series.h"
#include "ops/shared/elementwise.h"

#define GATE(name, expression) QD_UNARY(name, float, float, expression)

/* Past 40 the sum is 1 anyway, and the bound keeps slow subnormals out of it. */
GATE(sigmoid, 1 / (1 + qd_exp_f32(-QD_MIN(40, x))))
GATE(plain_tanh, qd_tanh_f32(x))
GATE(relu, QD_MAX(0, x))
GATE(affine, s.beta + s.alpha * x)
GATE(leaky_relu, x < 0 ? (s.alpha * x) : x)
GATE(thresholded_relu, x > s.alpha ? x : 0)
GATE(scaled_tanh, qd_tanh_f32((s.beta * x)) * s.alpha)
GATE(hard_sigmoid, QD_MAX(0, QD_MIN(1, s.beta + s.alpha * x)))
GATE(elu, x < 0 ? s.alpha * expm1f(x) : x)
GATE(softsign, x / (1 + fabsf(x)))
GATE(softplus, QD_MAX(0, x) + log1pf(expf(-fabsf(x))))

typedef struct known_function {
    const char *name;
    int coefficients; /* None, alpha, or both. */
    qd_gate_function fallback;
} known_function;

static const known_function known_functions[] = {
    {"Sigmoid", 0, {sigmoid, 0, 0}},
    {"Tanh", 0, {plain_tanh, 0, 0}},
    {"Relu", 0, {relu, 0, 0}},
    {"Affine", 2, {affine, 1, 0}},
    {"LeakyRelu", 1, {leaky_relu, 0.01F, 0}},
    {"ThresholdedRelu", 1, {thresholded_relu, 1, 0}},
    {"ScaledTanh", 2, {scaled_tanh, 1, 1}},
    {"HardSigmoid", 2, {hard_sigmoid, 0.2F, 0.5F}},
    {"Elu", 1, {elu, 1, 0}},
    {"Softsign", 0, {softsign, 0, 0}},
    {"Softplus", 0, {softplus, 0, 0}},
};

/* Exporters differ in how they capitalise the names. */
static const known_function *look_up(const char *name)
{
    for (size_t i = 0; i < QD_COUNT(known_functions); i++)
        if (strcasecmp(known_functions[i].name, name) == 0)
            return &known_functions[i];
    return NULL;
}

static float take_coefficient(const qd_node *node, const char *name, size_t *taken, float fallback)
{
    size_t count;
    const float *values = qd_attr_floats(node, name, &count);
    return *taken < count ? values[(*taken)++] : fallback;
}

qd_status qd_gate_functions_find(const qd_node *node, const char *const *names, size_t count,
                                 qd_gate_function *functions, qd_error *err)
{
    size_t alphas = 0;
    size_t betas = 0;
    for (size_t i = 0; i < count; i++) {
        const known_function *known = look_up(names[i]);
        if (!known)
            return qd_fail(err, QD_UNSUPPORTED, "'activations' has '%s', which is not supported", names[i]);
        functions[i] = known->fallback;
        if (known->coefficients >= 1)
            functions[i].alpha = take_coefficient(node, "activation_alpha", &alphas, known->fallback.alpha);
        if (known->coefficients == 2)
            functions[i].beta = take_coefficient(node, "activation_beta", &betas, known->fallback.beta);
    }
    return QD_OK;
}

void qd_gate_function_apply(const qd_gate_function *function, const float *values, size_t count, void *results)
{
    function->kernel(&(qd_span){
        .count = count, .operands = {values}, .result = results, .alpha = function->alpha, .beta = function->beta});
}
