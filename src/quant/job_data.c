#include "quant/job_data.h"

#include <math.h>

#include "base/numbers.h"
#include "engine/engine.h"
#include "quant/analysis.h"
#include "quant/suspect_data.h"

enum {
    FEWEST_GOOD_FEEDS = 8,
    PLENTY_OF_SAMPLES = 100,
};

typedef struct opener {
    const qd_job_spec *spec;
    qd_workshop *shop; /* NULL if the job is only checked. */
    const qd_graph *graph;
    qd_config *config;
} opener;

static void warn_of_calibration(void *shop, const char *warning)
{
    qd_warn(shop, "calibration: %s", warning);
}

static void warn_of_validation(void *shop, const char *warning)
{
    qd_warn(shop, "validation: %s", warning);
}

/* Binding the first feed finds the shapes that fit the model's inputs but not what lies behind them. */
static qd_status open_dataset(const opener *self, const qd_job_file *file, const char *role, qd_dataset **dataset,
                              qd_error *err)
{
    if (!file->path)
        return QD_OK;
    if (!self->shop)
        QD_TRY_IN(qd_dataset_check_file(file->path, err), err, "%s", role);
    bool judges =
        file == &self->spec->validation || !self->spec->validation.path || self->config->precision == QD_PRECISION_AUTO;
    qd_dataset_options options = {
        .batch_size = self->config->batch_size,
        .preprocess = self->config->preprocess,
        .needs_labels = judges && !isnan(self->config->budget.limits[QD_METRIC_ACCURACY]),
        .warn_context = self->shop,
    };
    if (self->shop)
        options.warn = file == &self->spec->validation ? warn_of_validation : warn_of_calibration;
    qd_feed first;
    QD_TRY_IN(qd_dataset_open(file->path, self->graph, &options, dataset, err), err, "%s", role);
    QD_TRY_IN(qd_dataset_read(*dataset, 0, &first, err), err, "%s", role);
    QD_TRY_IN(qd_engine_check_inputs(self->graph, first.inputs, err), err, "%s", role);
    if (options.needs_labels && !first.labels)
        return qd_fail(err, QD_DATA_REQUIRED, "%s: 'max_accuracy_drop' needs an array 'labels' in the data", role);
    const struct qd_preprocess *filled = qd_dataset_preprocess(*dataset);
    return filled ? qd_config_set_preprocess(self->config, filled, err) : QD_OK;
}

static bool has_images(const qd_dataset *dataset)
{
    return dataset && qd_dataset_preprocess(dataset);
}

qd_status qd_job_data_init(qd_job_data *data, const qd_job_spec *spec, qd_workshop *shop, const qd_graph *graph,
                           qd_config *config, qd_error *err)
{
    const opener with = {spec, shop, graph, config};
    *data = (qd_job_data){0};
    QD_TRY(open_dataset(&with, &spec->calibration, "calibration", &data->calibration, err));
    QD_TRY(open_dataset(&with, &spec->validation, "validation", &data->validation, err));
    if (config->preprocess && !has_images(data->calibration) && !has_images(data->validation))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "config: 'preprocess' is for datasets of images, and this job has none; arrays go to the model "
                       "as they are, so leave it out");
    return QD_OK;
}

void qd_job_data_deinit(qd_job_data *data)
{
    qd_dataset_destroy(data->validation);
    qd_dataset_destroy(data->calibration);
}

static void warn_of_leftovers(qd_workshop *shop, const qd_samples *samples)
{
    size_t unused = samples->dataset ? qd_dataset_unused_samples(samples->dataset) : 0;
    if (unused > 0)
        qd_warn(shop,
                "the last %zu %s samples do not fill the model's batch, and were not used; to use them, give a "
                "multiple of the batch size",
                unused, samples->role);
}

qd_status qd_job_data_inspect(qd_job_data *data, qd_workshop *shop, const qd_graph *graph, qd_error *err)
{
    const qd_samples datasets[] = {qd_samples_all(data->calibration, "calibration"),
                                   qd_samples_all(data->validation, "validation")};
    for (size_t i = 0; i < QD_COUNT(datasets); i++)
        warn_of_leftovers(shop, &datasets[i]);
    return qd_warn_of_suspect_data(shop, graph, datasets, &data->calibration_samples, err);
}

void qd_job_data_divide(qd_job_data *data, qd_workshop *shop, const qd_graph *graph, const qd_plan *plan)
{
    qd_samples calibration = qd_samples_all(data->calibration, "calibration");
    data->judging = qd_samples_all(data->validation, "validation");

    bool calibrates = qd_plan_uses(plan, QD_PRECISION_INT8) || qd_plan_uses(plan, QD_PRECISION_W8A16);
    bool learns = calibrates || (plan->narrowing && data->calibration) || qd_plan_is_searched(plan) ||
                  qd_analysis_uses_data(plan, graph);
    data->is_held_out = data->validation || !learns || calibration.count > 1;
    if (!data->validation)
        data->judging = learns && calibration.count > 1 ? qd_samples_hold_out(&calibration) : calibration;
    if (learns)
        data->shaping = calibration;
    if (calibrates && data->shaping.count < FEWEST_GOOD_FEEDS && data->calibration_samples < PLENTY_OF_SAMPLES)
        qd_warn(shop, "ranges come from only %zu feeds; a hundred samples or more give safer ones",
                data->shaping.count);
}

/* A small share of a fair calibration set will do for figures that decide nothing. */
void qd_warn_of_few_judges(const qd_job_data *data, qd_workshop *shop, const qd_judge *judge, bool has_budget)
{
    size_t judged = judge->samples;
    const char *plural = judged == 1 ? "" : "s";
    if (judged == 0 || qd_judge_has_seen_enough(judge))
        return;
    if (data->judging.part != QD_HELD_OUT_FEEDS)
        qd_warn(shop, "the %s data has only %zu sample%s, too few to judge the result by: give a hundred or more",
                data->judging.role, judged, plural);
    else if (has_budget || data->calibration_samples < FEWEST_GOOD_FEEDS)
        qd_warn(shop,
                "the result was judged on only %zu held-out sample%s, too few to trust its figures: give validation "
                "data, or a hundred calibration samples or more",
                judged, plural);
}
