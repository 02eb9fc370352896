#include "ops/vision/blend.h"

#include "ops/vision/lanes.h"

enum {
    FLOAT_LANES = 16
};

#define BLEND(name, T, widest)                                                                            \
    QD_LANES_FUNCTION name##_lanes(const qd_rows *rows, const qd_tap *taps, size_t count, bool adds,      \
                                   T *restrict result, size_t column, size_t lanes)                       \
    {                                                                                                     \
        T totals[widest];                                                                                 \
        QD_EACH_LANE(i, lanes)                                                                            \
            totals[i] = adds ? result[column + i] : 0;                                                    \
        for (size_t tap = 0; tap < count; tap++) {                                                        \
            const T *row = (const T *)rows->data + taps[tap].row * rows->stride + column;                 \
            const T weight = (T)taps[tap].weight;                                                         \
            QD_EACH_LANE(i, lanes)                                                                        \
                totals[i] += weight * row[i];                                                             \
        }                                                                                                 \
        QD_EACH_LANE(i, lanes)                                                                            \
            result[column + i] = totals[i];                                                               \
    }                                                                                                     \
                                                                                                          \
    static void name(const qd_rows *rows, const qd_tap *taps, size_t taps_each, size_t count, T *results) \
    {                                                                                                     \
        for (size_t row = 0; row < count; row++, taps += taps_each, results += rows->width)               \
            QD_IN_LANES(rows->width, widest, name##_lanes, rows, taps, taps_each, false, results);        \
    }

BLEND(blend_f32, float, FLOAT_LANES)
BLEND(blend_f64, double, FLOAT_LANES / 2)

void qd_blend(const qd_rows *rows, const qd_tap *taps, size_t taps_each, size_t count, void *results)
{
    if (rows->dtype == QD_F32)
        blend_f32(rows, taps, taps_each, count, results);
    else
        blend_f64(rows, taps, taps_each, count, results);
}

void qd_blend_onto(const qd_rows *rows, const qd_tap *taps, size_t count, float *sums)
{
    QD_IN_LANES(rows->width, FLOAT_LANES, blend_f32_lanes, rows, taps, count, true, sums);
}
