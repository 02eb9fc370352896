#include "ops/vision/pool_kernels.h"

#include "ops/vision/lanes.h"

/* `term` is an expression in an element `x`, `fold` one in two partial totals `a` and `b`, and `finish` one in the
 * `total`. Each line of the box is folded apart first, which keeps the sum of a large image accurate. */
#define POOL_KERNEL(name, T, Total, widest, start, term, fold, finish)                                      \
    static inline Total name##_fold(Total a, Total b)                                                       \
    {                                                                                                       \
        return (Total)(fold);                                                                               \
    }                                                                                                       \
                                                                                                            \
    QD_LANES_FUNCTION name##_line(const qd_pool_box *box, const T *pixel, Total *totals, size_t lanes)      \
    {                                                                                                       \
        Total line[widest];                                                                                 \
        QD_EACH_LANE(i, lanes)                                                                              \
            line[i] = (start);                                                                              \
        for (size_t tap = 0; tap < box->counts[2]; tap++) {                                                 \
            QD_EACH_LANE(i, lanes) {                                                                        \
                const T x = pixel[tap * box->steps[2] + i];                                                 \
                line[i] = name##_fold(line[i], (Total)(term));                                              \
            }                                                                                               \
        }                                                                                                   \
        QD_EACH_LANE(i, lanes)                                                                              \
            totals[i] = name##_fold(totals[i], line[i]);                                                    \
    }                                                                                                       \
                                                                                                            \
    QD_LANES_FUNCTION name##_lanes(const qd_pool_box *box, T *restrict result, size_t column, size_t lanes) \
    {                                                                                                       \
        const T *first = (const T *)box->first + column;                                                    \
        Total totals[widest];                                                                               \
        QD_EACH_LANE(i, lanes)                                                                              \
            totals[i] = (start);                                                                            \
        for (size_t z = 0; z < box->counts[0]; z++)                                                         \
            for (size_t y = 0; y < box->counts[1]; y++)                                                     \
                name##_line(box, first + z * box->steps[0] + y * box->steps[1], totals, lanes);             \
        QD_EACH_LANE(i, lanes) {                                                                            \
            const Total total = totals[i];                                                                  \
            result[column + i] = (T)(finish);                                                               \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    static void name(const qd_pool_box *box, size_t channels, void *result)                                 \
    {                                                                                                       \
        QD_IN_LANES(channels, widest, name##_lanes, box, result);                                           \
    }

#define MAX_KERNEL(name, T, widest, lowest) POOL_KERNEL(name, T, T, widest, lowest, x, b > a ? b : a, total)
#define SUM_KERNEL(name, T, Total, widest, term, finish) POOL_KERNEL(name, T, Total, widest, 0, term, a + b, finish)

/* Padding stands for the real number 0, so it adds nothing once the zero points are taken off. */
static inline uint8_t average_code(const qd_pool_box *box, uint32_t total)
{
    int64_t steps = total - (int64_t)qd_pool_box_pixels(box) * box->input.zero_point;
    float ratio = box->input.scale / (box->output.scale * (float)box->divisor);
    return qd_encode_steps(&box->output, (float)steps * ratio);
}

MAX_KERNEL(max_f32, float, 16, -INFINITY)
MAX_KERNEL(max_f64, double, 8, -INFINITY)
MAX_KERNEL(max_u8, uint8_t, 64, 0)
MAX_KERNEL(max_i8, int8_t, 64, INT8_MIN)
SUM_KERNEL(average_f32, float, float, 16, x, total / (float)box->divisor)
SUM_KERNEL(average_f64, double, double, 8, x, total / box->divisor)
SUM_KERNEL(average_codes, uint8_t, uint32_t, 16, x ^ box->input.flip, average_code(box, total))
SUM_KERNEL(l2_f32, float, double, 8, (double)x *x, sqrt(total))
SUM_KERNEL(l2_f64, double, double, 8, x *x, sqrt(total))
SUM_KERNEL(lp_f32, float, double, 4, pow(fabsf(x), box->p), pow(total, 1 / box->p))
SUM_KERNEL(lp_f64, double, double, 4, pow(fabs(x), box->p), pow(total, 1 / box->p))

qd_pool_kernel *qd_pool_kernel_for(qd_pool_kind kind, qd_dtype dtype)
{
    static qd_pool_kernel *const kernels[][QD_F64 + 1] = {
        [QD_POOL_MAX] = {[QD_F32] = max_f32, [QD_F64] = max_f64, [QD_U8] = max_u8, [QD_I8] = max_i8},
        [QD_POOL_AVERAGE] =
            {[QD_F32] = average_f32, [QD_F64] = average_f64, [QD_U8] = average_codes, [QD_I8] = average_codes},
        [QD_POOL_L2] = {[QD_F32] = l2_f32, [QD_F64] = l2_f64},
        [QD_POOL_LP] = {[QD_F32] = lp_f32, [QD_F64] = lp_f64},
    };
    return dtype <= QD_F64 ? kernels[kind][dtype] : NULL;
}
