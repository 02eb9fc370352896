/* A job flows one way: load, prepare, plan, analyse, search, emit, verify. */
#include "quant/job.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/numbers.h"
#include "engine/ahead_of_time.h"
#include "engine/devices.h"
#include "engine/engine.h"
#include "onnx/onnx.h"
#include "quant/analysis.h"
#include "quant/config/rules.h"
#include "quant/emit/emit.h"
#include "quant/judge/layer_error.h"
#include "quant/judge/report.h"
#include "quant/narrow/float_ops.h"
#include "quant/narrow/scale_types.h"
#include "quant/prepare/prepare.h"
#include "quant/ranges/calibrate.h"
#include "quant/search/search.h"
#include "quant/suspect_data.h"

enum {
    FEWEST_GOOD_FEEDS = 8,
    PLENTY_OF_SAMPLES = 100,
    /* For int16 codes, blocked scales, and moving float8. */
    RICH_CODES_OPSET = 21,
    /* A larger source is streamed. Packed weights pay only if there are samples to run. */
    MOST_HELD_BYTES = 640 << 20,
    MOST_HELD_BYTES_WITHOUT_DATA = 16 << 20,
};

typedef struct job {
    const qd_job_spec *spec;
    bool is_only_checked;
    qd_workshop shop;
    qd_config config;
    qd_stash stash;
    qd_onnx_source source;
    uint64_t source_bytes;
    qd_graph *graph;
    qd_dataset *calibration;
    qd_dataset *validation;
    size_t calibration_samples; /* As far as they have been counted. */
    qd_narrowing narrowing;
    qd_plan plan;
    qd_samples shaping;
    qd_samples judging;
    bool is_held_out;
    qd_placement placement;
    char result_data_path[PATH_MAX];
    qd_onnx_draft result; /* It gets its name only once it has been verified. */
    qd_judge judge;
    qd_latencies latencies;
    json_t *search_account;
    double started_ms;
} job;

static void deinit(job *self)
{
    json_decref(self->search_account);
    qd_judge_deinit(&self->judge);
    qd_onnx_draft_deinit(&self->result);
    qd_placement_deinit(&self->placement);
    qd_plan_deinit(&self->plan);
    qd_narrowing_deinit(&self->narrowing);
    qd_dataset_destroy(self->validation);
    qd_dataset_destroy(self->calibration);
    qd_graph_destroy(self->graph);
    qd_config_deinit(&self->config);
    json_decref(self->shop.warnings);
    qd_device_close(self->shop.device);
}

static void warn_of_calibration(void *shop, const char *warning)
{
    qd_warn(shop, "calibration: %s", warning);
}

static void warn_of_validation(void *shop, const char *warning)
{
    qd_warn(shop, "validation: %s", warning);
}

/* Binding the first feed finds the shapes that fit the model's inputs but not what lies behind them. */
static qd_status open_dataset(job *self, const qd_job_file *file, const char *role, qd_dataset **dataset, qd_error *err)
{
    if (!file->path)
        return QD_OK;
    if (self->is_only_checked)
        QD_TRY_IN(qd_dataset_check_file(file->path, err), err, "%s", role);
    bool judges =
        file == &self->spec->validation || !self->spec->validation.path || self->config.precision == QD_PRECISION_AUTO;
    qd_dataset_options options = {
        .batch_size = self->config.batch_size,
        .preprocess = self->config.preprocess,
        .needs_labels = judges && !isnan(self->config.budget.limits[QD_METRIC_ACCURACY]),
        .warn_context = &self->shop,
    };
    if (!self->is_only_checked)
        options.warn = file == &self->spec->validation ? warn_of_validation : warn_of_calibration;
    qd_feed first;
    QD_TRY_IN(qd_dataset_open(file->path, self->graph, &options, dataset, err), err, "%s", role);
    QD_TRY_IN(qd_dataset_read(*dataset, 0, &first, err), err, "%s", role);
    QD_TRY_IN(qd_engine_check_inputs(self->graph, first.inputs, err), err, "%s", role);
    if (options.needs_labels && !first.labels)
        return qd_fail(err, QD_DATA_REQUIRED, "%s: 'max_accuracy_drop' needs an array 'labels' in the data", role);
    const struct qd_preprocess *filled = qd_dataset_preprocess(*dataset);
    return filled ? qd_config_set_preprocess(&self->config, filled, err) : QD_OK;
}

static bool has_images(const qd_dataset *dataset)
{
    return dataset && qd_dataset_preprocess(dataset);
}

static qd_status open_datasets(job *self, qd_error *err)
{
    QD_TRY(open_dataset(self, &self->spec->calibration, "calibration", &self->calibration, err));
    QD_TRY(open_dataset(self, &self->spec->validation, "validation", &self->validation, err));
    if (self->config.preprocess && !has_images(self->calibration) && !has_images(self->validation))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "config: 'preprocess' is for datasets of images, and this job has none; arrays go to the model "
                       "as they are, so leave it out");
    return QD_OK;
}

static qd_status offer_stash(job *self, qd_error *err)
{
    const qd_job_spec *spec = self->spec;
    bool has_data = spec->calibration.path || spec->validation.path;
    self->source.stash = &self->stash;
    self->source.most_held_bytes = has_data ? MOST_HELD_BYTES : MOST_HELD_BYTES_WITHOUT_DATA;
    return qd_stash_init(&self->stash, spec->output_path, err);
}

static qd_status load_model(job *self, qd_error *err)
{
    const qd_job_spec *spec = self->spec;
    self->source = (qd_onnx_source){spec->model.path, spec->data_is_beside,
                                    .outputs = {spec->output_path, spec->report_path, spec->page_path}};
    if (spec->output_path && self->config.external_data != QD_EXTERNAL_DATA_NEVER) {
        QD_TRY(qd_path_format(self->result_data_path, err, "%s" QD_DATA_SUFFIX, spec->output_path));
        self->source.outputs[3] = self->result_data_path;
    }
    self->source.is_only_checked = self->is_only_checked;
    if (!self->is_only_checked)
        QD_TRY(offer_stash(self, err));
    return qd_onnx_read(&self->source, &self->graph, &self->source_bytes, err);
}

static qd_status load(job *self, qd_error *err)
{
    const qd_job_spec *spec = self->spec;
    QD_TRY(qd_config_init(&self->config, spec->config, err));
    QD_TRY(load_model(self, err));
    QD_TRY(qd_name_nodes(self->graph, err));
    QD_TRY(qd_engine_check(self->graph, err));
    QD_TRY(qd_check_source_type(self->graph, &self->config, err));
    QD_TRY(qd_rules_check(&self->config, self->graph, err));
    QD_TRY(qd_budget_check(&self->config.budget, self->graph, err));
    QD_TRY(qd_plan_check_data(&self->config, spec->calibration.path != NULL, spec->validation.path != NULL, err));
    return open_datasets(self, err);
}

qd_status qd_job_check(const qd_job_spec *spec, json_t **config, qd_error *err)
{
    job self = {.spec = spec, .is_only_checked = true};
    qd_status status = load(&self, err);
    if (status == QD_OK)
        *config = json_incref(self.config.filled);
    deinit(&self);
    return status;
}

/* A job that runs no samples has no use for a device, which takes a second to start. */
static qd_status choose_device(job *self, qd_error *err)
{
    const char *allowed = self->spec->device ? self->spec->device : QD_DEVICE_AUTO;
    const char *wanted = self->config.device ? self->config.device : allowed;
    const char *cpu = qd_device_kind(NULL);
    if (strcmp(allowed, cpu) == 0 && strcmp(wanted, cpu) != 0)
        return qd_fail(err, QD_UNAVAILABLE, "the config asks for the device '%s', but quantd was given --device cpu",
                       wanted);
    if (!self->calibration && !self->validation && strcmp(wanted, QD_DEVICE_AUTO) == 0)
        return QD_OK;
    return qd_choose_device(wanted, self->spec->device_turn, &self->shop.device, err);
}

static void warn_of_leftovers(job *self, const qd_samples *samples)
{
    size_t unused = samples->dataset ? qd_dataset_unused_samples(samples->dataset) : 0;
    if (unused > 0)
        qd_warn(&self->shop,
                "the last %zu %s samples do not fill the model's batch, and were not used; to use them, give a "
                "multiple of the batch size",
                unused, samples->role);
}

static qd_status look_at_data(job *self, qd_error *err)
{
    const qd_samples datasets[] = {qd_samples_all(self->calibration, "calibration"),
                                   qd_samples_all(self->validation, "validation")};
    for (size_t i = 0; i < QD_COUNT(datasets); i++)
        warn_of_leftovers(self, &datasets[i]);
    return qd_warn_of_suspect_data(&self->shop, self->graph, datasets, &self->calibration_samples, err);
}

static void divide_samples(job *self)
{
    qd_samples calibration = qd_samples_all(self->calibration, "calibration");
    self->judging = qd_samples_all(self->validation, "validation");

    bool calibrates = qd_plan_uses(&self->plan, QD_PRECISION_INT8) || qd_plan_uses(&self->plan, QD_PRECISION_W8A16);
    bool learns = calibrates || (self->plan.narrowing && self->calibration) || qd_plan_is_searched(&self->plan) ||
                  qd_analysis_uses_data(&self->plan, self->graph);
    self->is_held_out = self->validation || !learns || calibration.count > 1;
    if (!self->validation)
        self->judging = learns && calibration.count > 1 ? qd_samples_hold_out(&calibration) : calibration;
    if (learns)
        self->shaping = calibration;
    if (calibrates && self->shaping.count < FEWEST_GOOD_FEEDS && self->calibration_samples < PLENTY_OF_SAMPLES)
        qd_warn(&self->shop, "ranges come from only %zu feeds; a hundred samples or more give safer ones",
                self->shaping.count);
}

/* Where activations are rounded, a product is much more accurate with a copy of a table that is fitted to it alone. */
static bool may_round_activations(const job *self)
{
    const qd_config *config = &self->config;
    bool is_searched = !config->has_plan && qd_config_asks_for(config, QD_PRECISION_AUTO);
    for (size_t i = 0; i < config->plan.count; i++)
        is_searched |= config->plan.items[i].fitted_as == QD_PRECISION_INT8;
    return qd_config_asks_for(config, QD_PRECISION_INT8) || qd_config_asks_for(config, QD_PRECISION_INT8_DYNAMIC) ||
           (self->calibration && is_searched);
}

static bool needs_rich_codes(const qd_config *config)
{
    return qd_config_asks_for(config, QD_PRECISION_W8A16) || qd_config_asks_for(config, QD_PRECISION_FP8) ||
           (qd_config_asks_for(config, QD_PRECISION_BLOCKS) && config->format != QD_FORMAT_BFP_OPS);
}

/* The opset is raised no further than the result's types need. */
static qd_status prepare(job *self, qd_error *err)
{
    if (!may_round_activations(self))
        QD_TRY(qd_tie_tables(self->graph, err));
    QD_TRY(qd_widen_source(&self->narrowing, self->graph, &self->config, err));
    QD_TRY(qd_prepare(self->graph, err));
    int64_t opset = qd_config_asks_for(&self->config, QD_PRECISION_BF16) ? qd_bf16_opset(self->graph) : 0;
    if (needs_rich_codes(&self->config) && opset < RICH_CODES_OPSET)
        opset = RICH_CODES_OPSET;
    if (opset < qd_narrow_scales_opset(&self->narrowing, &self->config))
        opset = qd_narrow_scales_opset(&self->narrowing, &self->config);
    if (opset <= self->graph->opset)
        return QD_OK;
    QD_TRY(qd_raise_opset(self->graph, opset, err));
    return qd_annotate(self->graph, err);
}

static qd_status analyse(job *self, qd_error *err)
{
    qd_workshop *shop = &self->shop;
    QD_TRY(qd_analyse(shop, self->graph, &self->shaping, &self->config, &self->plan, &self->placement, err));
    if (!self->plan.narrowing)
        return QD_OK;
    return qd_observe_magnitudes(&self->narrowing, shop, self->graph, &self->shaping, &self->placement, err);
}

static qd_status settle_plan(job *self, qd_error *err)
{
    if (!qd_plan_is_searched(&self->plan)) {
        qd_plan_replay(&self->plan);
        return qd_calibrate(&self->shop, self->graph, &self->shaping, &self->config, &self->plan, &self->placement,
                            err);
    }
    qd_begin_stage(&self->shop, "search", 0.85);
    qd_search search = {
        .shop = &self->shop,
        .config = &self->config,
        .model = self->graph,
        .plan = &self->plan,
        .placement = &self->placement,
        .judge = &self->judge,
        .samples = self->shaping,
        .judging_feeds = self->judging.count,
        .deadline_ms = self->started_ms + 1000 * self->config.time_limit_s,
    };
    return qd_search_plan(&search, &self->search_account, err);
}

static qd_status emit(job *self, qd_error *err)
{
    qd_begin_stage(&self->shop, "emit", 0.88);
    QD_TRY(qd_note_narrowed_layers(self->graph, &self->plan, &self->placement, &self->config, err));
    if (self->judging.count > 0)
        QD_TRY(qd_note_layer_errors(&self->shop, self->graph, &self->judging, &self->placement, &self->plan, err));
    QD_TRY(qd_emit(self->graph, &self->plan, &self->placement, &self->config, err));
    const qd_onnx_target target = {self->spec->output_path, self->config.external_data, self->spec->data_is_beside};
    return qd_onnx_draft_write(&self->result, self->graph, &target, err);
}

static bool has_budget(const job *self)
{
    return self->config.budget.is_given || self->search_account;
}

/* A small share of a fair calibration set will do for figures that decide nothing. */
static void warn_of_few_judges(job *self)
{
    size_t judged = self->judge.samples;
    const char *plural = judged == 1 ? "" : "s";
    if (judged == 0 || qd_judge_has_seen_enough(&self->judge))
        return;
    if (self->judging.part != QD_HELD_OUT_FEEDS)
        qd_warn(&self->shop,
                "the %s data has only %zu sample%s, too few to judge the result by: give a hundred or more",
                self->judging.role, judged, plural);
    else if (has_budget(self) || self->calibration_samples < FEWEST_GOOD_FEEDS)
        qd_warn(&self->shop,
                "the result was judged on only %zu held-out sample%s, too few to trust its figures: give validation "
                "data, or a hundred calibration samples or more",
                judged, plural);
}

static qd_status run(job *self, json_t **report, qd_error *err)
{
    qd_workshop *shop = &self->shop;
    qd_begin_stage(shop, "load", 0.02);
    QD_TRY(load(self, err));
    QD_TRY(choose_device(self, err));
    QD_TRY(look_at_data(self, err));
    qd_begin_stage(shop, "prepare", 0.04);
    QD_TRY(qd_judge_init(&self->judge, self->graph, &self->config.budget, shop->threads, err));
    QD_TRY(prepare(self, err));
    qd_begin_stage(shop, "plan", 0.05);
    QD_TRY(qd_plan_init(&self->plan, shop, self->graph, &self->config, self->calibration != NULL, err));
    self->plan.narrowing = qd_narrowing_is_needed(&self->narrowing, &self->config) ? &self->narrowing : NULL;
    shop->narrows =
        qd_config_asks_for(&self->config, QD_PRECISION_FP16) || qd_config_asks_for(&self->config, QD_PRECISION_BF16);
    divide_samples(self);
    qd_begin_stage(shop, "analyse", qd_plan_is_searched(&self->plan) ? 0.35 : 0.8);
    QD_TRY(analyse(self, err));
    QD_TRY(settle_plan(self, err));
    QD_TRY(emit(self, err));
    qd_begin_stage(shop, "verify", 1);
    qd_onnx_source result = qd_onnx_draft_source(&self->result);
    result.stash = self->graph->stash;
    QD_TRY(qd_verify(shop, &self->source, &result, &self->judging, &self->judge, &self->latencies, err));
    QD_TRY(qd_onnx_draft_commit(&self->result, err));
    warn_of_few_judges(self);
    if (qd_device_why_it_gave_way(shop->device))
        qd_warn(shop,
                "part of the job ran on the CPU (%s); for the device's own timings, run it again when that is free and "
                "sound",
                qd_device_why_it_gave_way(shop->device));

    qd_findings findings = {
        .spec = self->spec,
        .config = &self->config,
        .graph = self->graph,
        .plan = &self->plan,
        .judge = &self->judge,
        .latencies = self->latencies,
        .has_budget = has_budget(self),
        .search = self->search_account,
        .is_held_out = self->is_held_out,
        .source_bytes = self->source_bytes,
        .result_bytes = self->result.bytes,
    };
    return qd_report_write(shop, &findings, report, err);
}

qd_status qd_job_run(const qd_job_spec *spec, json_t **report, qd_error *err)
{
    job self = {.spec = spec, .started_ms = qd_clock_ms()};
    self.shop = (qd_workshop){
        .threads = spec->threads,
        .warnings = json_array(),
        .progress = spec->progress,
        .progress_context = spec->progress_context,
    };
    qd_status status = self.shop.warnings ? run(&self, report, err) : qd_fail_memory(err);
    deinit(&self);
    return status;
}
