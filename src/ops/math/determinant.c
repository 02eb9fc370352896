/* Det, by Gaussian elimination with partial pivoting, in float64. */
#include <math.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "ops/shared/common.h"
#include "ops/shared/convert.h"

/* A NaN is chosen too, so that it reaches the result. */
static size_t find_pivot(const double *matrix, size_t side, size_t column)
{
    size_t best = column;
    for (size_t row = column + 1; row < side; row++) {
        double size = fabs(matrix[row * side + column]);
        if (size > fabs(matrix[best * side + column]) || isnan(size))
            best = row;
    }
    return best;
}

static void swap_rows(double *a, double *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

/* Overwrites the matrix. */
static double eliminate(double *matrix, size_t side)
{
    double product = 1;
    for (size_t column = 0; column < side && !qd_must_stop(); column++) {
        double *top = matrix + column * side;
        size_t pivot = find_pivot(matrix, side, column);
        if (pivot != column) {
            swap_rows(top, matrix + pivot * side, side);
            product = -product;
        }
        product *= top[column];
        for (size_t row = column + 1; row < side && top[column] != 0; row++) {
            double factor = matrix[row * side + column] / top[column];
            for (size_t i = column + 1; i < side; i++)
                matrix[row * side + i] -= factor * top[i];
        }
    }
    return product;
}

static double determinant_at(const void *context, size_t index)
{
    const qd_call *call = context;
    const qd_tensor *input = call->inputs[0];
    size_t side = (size_t)input->shape.dims[input->shape.rank - 1];
    if (side > 0)
        qd_convert(input->dtype, qd_element(input, (ptrdiff_t)(index * side * side)), QD_F64, call->scratch,
                   side * side);
    return eliminate(call->scratch, side);
}

static qd_status run_determinant(const qd_call *call, qd_error *err)
{
    (void)err;
    qd_generate(call->outputs[0], determinant_at, call);
    return QD_OK;
}

static qd_status infer_determinant(qd_call *call, qd_error *err)
{
    const qd_tensor *input = call->inputs[0];
    qd_shape shape = input->shape;
    if (!qd_dtype_is_float(input->dtype))
        return qd_refuse_dtype(call, 0, err);
    if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        return qd_fail(err, QD_INVALID_DATA, "%s holds no square matrix", qd_shape_format(&shape).text);
    call->scratch_bytes = qd_shape_product(&shape, shape.rank - 2, shape.rank) * sizeof(double);
    shape.rank -= 2;
    qd_call_set_output(call, 0, input->dtype, &shape);
    return QD_OK;
}

static const qd_op ops[] = {
    {.name = "Det", .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_determinant, .run = run_determinant},
};

const qd_op_family qd_ops_determinant = {ops, QD_COUNT(ops)};
