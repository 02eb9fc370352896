#include "ops/norm/summed_rows.h"

qd_status qd_summed_rows_plan(qd_call *call, const qd_shape *shape, qd_spread spread, bool has_biases, qd_error *err)
{
    qd_slices *slices = call->params;
    qd_shape row = QD_SHAPE(shape->dims[shape->rank - 1]);
    bool spans_slice[QD_MAX_RANK] = {0};
    spans_slice[shape->rank - 1] = true;
    QD_TRY(qd_shape_check(shape, QD_INVALID_DATA, err));
    *slices = (qd_slices){.spread = spread, .epsilon = qd_attr_float(call->node, "epsilon", 1e-12F)};
    qd_slices_plan(slices, shape, spans_slice, &row, has_biases ? &row : &QD_SCALAR_SHAPE);
    qd_call_set_output(call, 0, QD_F32, shape);
    return QD_OK;
}

typedef struct job {
    const qd_call *call;
    qd_row_summer *sum_row;
    qd_slice_tensors tensors;
    size_t width;
} job;

static void run_rows(void *context, size_t begin, size_t end)
{
    const job *work = context;
    for (size_t row = begin; row < end; row++)
        work->sum_row(work->call, row, work->width, (float *)work->tensors.x->data + row * work->width);
    qd_slices_normalize_range(work->call->params, &work->tensors, begin, end);
}

void qd_summed_rows_run(const qd_call *call, qd_row_summer *sum_row, qd_slice_tensors tensors)
{
    const qd_slices *slices = call->params;
    tensors.y = call->outputs[0];
    if (!tensors.x)
        tensors.x = tensors.y;
    job work = {call, sum_row, tensors, qd_walk_count(&slices->within)};
    qd_parallel_ranges(call->threads, qd_walk_count(&slices->across), qd_grain(work.width), run_rows, &work);
}
