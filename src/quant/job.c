/* A job flows one way: load, prepare, plan, analyse, search, emit, verify. */
#include "quant/job.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/ahead_of_time.h"
#include "engine/devices.h"
#include "engine/engine.h"
#include "onnx/onnx.h"
#include "quant/analysis.h"
#include "quant/config/rules.h"
#include "quant/emit/emit.h"
#include "quant/job_data.h"
#include "quant/judge/layer_error.h"
#include "quant/judge/report.h"
#include "quant/narrow/float_ops.h"
#include "quant/narrow/scale_types.h"
#include "quant/prepare/prepare.h"
#include "quant/ranges/calibrate.h"
#include "quant/search/search.h"

enum {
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
    qd_job_data data;
    qd_narrowing narrowing;
    qd_plan plan;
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
    qd_job_data_deinit(&self->data);
    qd_graph_destroy(self->graph);
    qd_config_deinit(&self->config);
    json_decref(self->shop.warnings);
    qd_device_close(self->shop.device);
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
    qd_workshop *shop = self->is_only_checked ? NULL : &self->shop;
    return qd_job_data_init(&self->data, spec, shop, self->graph, &self->config, err);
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
    if (!self->data.calibration && !self->data.validation && strcmp(wanted, QD_DEVICE_AUTO) == 0)
        return QD_OK;
    return qd_choose_device(wanted, self->spec->device_turn, &self->shop.device, err);
}

/* Where activations are rounded, a product is much more accurate with a copy of a table that is fitted to it alone. */
static bool may_round_activations(const job *self)
{
    const qd_config *config = &self->config;
    bool is_searched = !config->has_plan && qd_config_asks_for(config, QD_PRECISION_AUTO);
    for (size_t i = 0; i < config->plan.count; i++)
        is_searched |= config->plan.items[i].fitted_as == QD_PRECISION_INT8;
    return qd_config_asks_for(config, QD_PRECISION_INT8) || qd_config_asks_for(config, QD_PRECISION_INT8_DYNAMIC) ||
           (self->data.calibration && is_searched);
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
    QD_TRY(qd_analyse(shop, self->graph, &self->data.shaping, &self->config, &self->plan, &self->placement, err));
    if (!self->plan.narrowing)
        return QD_OK;
    return qd_observe_magnitudes(&self->narrowing, shop, self->graph, &self->data.shaping, &self->placement, err);
}

static qd_status settle_plan(job *self, qd_error *err)
{
    if (!qd_plan_is_searched(&self->plan)) {
        qd_plan_replay(&self->plan);
        return qd_calibrate(&self->shop, self->graph, &self->data.shaping, &self->config, &self->plan, &self->placement,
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
        .samples = self->data.shaping,
        .judging_feeds = self->data.judging.count,
        .deadline_ms = self->started_ms + 1000 * self->config.time_limit_s,
    };
    return qd_search_plan(&search, &self->search_account, err);
}

static qd_status emit(job *self, qd_error *err)
{
    qd_begin_stage(&self->shop, "emit", 0.88);
    QD_TRY(qd_note_narrowed_layers(self->graph, &self->plan, &self->placement, &self->config, err));
    if (self->data.judging.count > 0)
        QD_TRY(qd_note_layer_errors(&self->shop, self->graph, &self->data.judging, &self->placement, &self->plan, err));
    QD_TRY(qd_emit(self->graph, &self->plan, &self->placement, &self->config, err));
    const qd_onnx_target target = {self->spec->output_path, self->config.external_data, self->spec->data_is_beside};
    return qd_onnx_draft_write(&self->result, self->graph, &target, err);
}

static bool has_budget(const job *self)
{
    return self->config.budget.is_given || self->search_account;
}

static qd_status run(job *self, json_t **report, qd_error *err)
{
    qd_workshop *shop = &self->shop;
    qd_begin_stage(shop, "load", 0.02);
    QD_TRY(load(self, err));
    QD_TRY(choose_device(self, err));
    QD_TRY(qd_job_data_inspect(&self->data, shop, self->graph, err));
    qd_begin_stage(shop, "prepare", 0.04);
    QD_TRY(qd_judge_init(&self->judge, self->graph, &self->config.budget, shop->threads, err));
    QD_TRY(prepare(self, err));
    qd_begin_stage(shop, "plan", 0.05);
    QD_TRY(qd_plan_init(&self->plan, shop, self->graph, &self->config, self->data.calibration != NULL, err));
    self->plan.narrowing = qd_narrowing_is_needed(&self->narrowing, &self->config) ? &self->narrowing : NULL;
    shop->narrows =
        qd_config_asks_for(&self->config, QD_PRECISION_FP16) || qd_config_asks_for(&self->config, QD_PRECISION_BF16);
    qd_job_data_divide(&self->data, shop, self->graph, &self->plan);
    qd_begin_stage(shop, "analyse", qd_plan_is_searched(&self->plan) ? 0.35 : 0.8);
    QD_TRY(analyse(self, err));
    QD_TRY(settle_plan(self, err));
    QD_TRY(emit(self, err));
    qd_begin_stage(shop, "verify", 1);
    qd_onnx_source result = qd_onnx_draft_source(&self->result);
    result.stash = self->graph->stash;
    QD_TRY(qd_verify(shop, &self->source, &result, &self->data.judging, &self->judge, &self->latencies, err));
    QD_TRY(qd_onnx_draft_commit(&self->result, err));
    qd_warn_of_few_judges(&self->data, shop, &self->judge, has_budget(self));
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
        .is_held_out = self->data.is_held_out,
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
