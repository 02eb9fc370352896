#include "quant/analysis.h"

#include "quant/calibrate.h"
#include "quant/smoothing.h"
#include "quant/survey.h"
#include "quant/weights.h"

bool qd_analysis_uses_data(const qd_plan *plan, const qd_graph *model)
{
    return qd_plan_uses(plan, QD_PRECISION_INT8) || qd_needs_survey(plan, model);
}

qd_status qd_analyse(qd_workshop *shop, qd_graph *model, const qd_samples *samples, const qd_config *config,
                     qd_plan *plan, qd_placement *placement, qd_error *err)
{
    qd_begin_part(shop, 0.15);
    if (samples->count > 0 && qd_needs_survey(plan, model))
        QD_TRY(qd_survey_inputs(shop, model, samples, plan, err));
    QD_TRY(qd_smooth(shop->threads, model, plan, err));

    qd_begin_part(shop, 0.6);
    QD_TRY(qd_placement_init(placement, model, err));
    QD_TRY(qd_calibrate(shop, model, samples, config, plan, placement, err));
    qd_begin_part(shop, 1);
    return qd_round_layers(shop, model, samples, config, placement, plan, err);
}
