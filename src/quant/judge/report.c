#include "quant/judge/report.h"

#include <inttypes.h>
#include <math.h>

#include "base/cpu.h"
#include "base/json.h"
#include "kernels/isa.h"
#include "quant/judge/weight_bits.h"

enum {
    FIRST_RARE_OPSET = 28,
    FEWEST_TELLING_LABELS = 8,
};

/* Below this, the noise is a third of the signal's amplitude, and a task's score nearly always suffers. */
static const double poor_sqnr_db = 10;

/* Where only size was asked for, a ratio of times under this is taken for the noise of the clock. */
static const double notably_slower = 1.5;

/* A source that makes this share of the mistakes of blind guessing is not being asked what it was taught. */
static const double guesswork = 0.9;

static double figure_of(const qd_fidelity *fidelity, qd_metric metric)
{
    return qd_metric_figure(metric, qd_fidelity_loss(fidelity, metric));
}

static json_t *describe_output(const qd_fidelity *fidelity)
{
    json_t *figures = json_object();
    qd_metric last = fidelity->scores == QD_NOT_SCORES ? QD_METRIC_COSINE : QD_METRIC_KL;
    for (qd_metric metric = 0; metric <= last; metric++)
        figures = qd_json_with_member(figures, qd_metric_name(metric), qd_json_number(figure_of(fidelity, metric)));
    return figures;
}

static json_t *describe_budget(const qd_findings *findings)
{
    const qd_judge *judge = findings->judge;
    if (!findings->has_budget)
        return json_null();
    json_t *names = json_array();
    for (size_t i = 0; i < judge->output_count; i++)
        if (judge->outputs[i].counts)
            names = qd_json_appended(names, qd_json_text(findings->graph->outputs.items[i].value->name));
    return json_pack("{sb so so so}", "met", qd_judge_is_satisfied(judge), "limits", qd_judge_limits(judge), "values",
                     qd_judge_values(judge), "outputs", names);
}

static json_t *describe_fidelity(const qd_findings *findings)
{
    if (findings->judge->samples == 0)
        return json_null();
    json_t *outputs = json_object();
    for (size_t i = 0; i < findings->graph->outputs.count; i++)
        outputs = qd_json_with_member(outputs, findings->graph->outputs.items[i].value->name,
                                      describe_output(&findings->judge->outputs[i].fidelity));
    return json_pack("{sI sb so}", "samples", (json_int_t)findings->judge->samples, "held_out", findings->is_held_out,
                     "outputs", outputs);
}

static json_t *describe_bits(qd_weight_bits total)
{
    return total.weights > 0 ? json_real((double)total.bits / (double)total.weights) : json_null();
}

static json_t *describe_size(const qd_findings *findings)
{
    qd_weight_bits total = qd_plan_weight_bits(findings->plan);
    return json_pack("{sI sI sI so}", "source_bytes", (json_int_t)findings->source_bytes, "result_bytes",
                     (json_int_t)findings->result_bytes, "quantized_weights", (json_int_t)total.weights,
                     "bits_per_weight", describe_bits(total));
}

static json_t *describe_layers(const qd_plan *plan)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < plan->layers.count; i++) {
        const qd_layer *layer = &plan->layers.items[i];
        layers =
            qd_json_appended(layers, json_pack("{so ss ss so so ss}", "name", qd_json_text(layer->name), "op",
                                               layer->op, "precision", qd_layer_precision_name(layer),
                                               "bits_per_weight", describe_bits(qd_layer_weight_bits(layer)), "sqnr_db",
                                               qd_json_number(layer->sqnr_db), "reason", layer->reason));
    }
    return layers;
}

static json_t *describe_plan(const qd_plan *plan)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < plan->layers.count; i++) {
        const qd_layer *layer = &plan->layers.items[i];
        json_t *entry =
            json_pack("{so ss}", "name", qd_json_text(layer->name), "precision", qd_layer_precision_name(layer));
        if (layer->fitted_as == QD_PRECISION_INT8 && layer->precision != QD_PRECISION_INT8)
            entry = qd_json_with_member(entry, "fitted_as", json_string(qd_precision_name(layer->fitted_as)));
        if (qd_layer_is_grouped(layer))
            entry = qd_json_with_member(entry, "group_size", json_integer((json_int_t)layer->group_size));
        if (layer->precision == QD_PRECISION_BLOCKS && layer->variant.bfp)
            entry = qd_json_with_member(entry, "bfp", json_incref(layer->variant.bfp));
        if (qd_precision_has_variants(layer->precision))
            entry = qd_json_with_member(entry, "activations",
                                        json_string(layer->variant.keeps_activations ? "keep" : "round"));
        if (layer->smoothing > 0)
            entry = qd_json_with_member(entry, "smoothing", json_real(layer->smoothing));
        layers = qd_json_appended(layers, entry);
    }
    return json_pack("{si so}", "version", QD_PLAN_VERSION, "layers", layers);
}

static json_t *describe_machine(const qd_workshop *shop, const qd_device *device)
{
    char cpu[128];
    qd_cpu_name(cpu, sizeof cpu);
    return json_pack("{so ss ss so sI}", "cpu", qd_json_text(cpu), "isa", qd_isa_name(), "device",
                     qd_device_kind(device), "device_name", qd_json_text(device ? qd_device_name(device) : cpu),
                     "threads", (json_int_t)qd_threads_count(shop->threads));
}

static json_t *describe_inputs(const qd_job_spec *spec)
{
    return json_pack("{so so so}", "model", qd_json_text(spec->model.id), "calibration",
                     qd_json_text(spec->calibration.id), "validation", qd_json_text(spec->validation.id));
}

static void warn_of_opset(qd_workshop *shop, const qd_findings *findings)
{
    if (findings->graph->opset >= FIRST_RARE_OPSET && findings->plan->layers.count > 0)
        qd_warn(shop,
                "the result has its source's opset, %" PRId64 ", at which ONNX Runtime 1.32 cannot run quantized "
                "operators; if yours cannot either, export the source at opset %d or lower",
                findings->graph->opset, FIRST_RARE_OPSET - 1);
}

/* With wrong labels nothing is ever lost, so any limit on accuracy would be met. */
static void warn_of_labels(qd_workshop *shop, const char *name, const qd_fidelity *fidelity)
{
    qd_share mistakes = fidelity->source_mistakes;
    if (mistakes.of < FEWEST_TELLING_LABELS ||
        mistakes.lost <= guesswork * mistakes.of * (1 - 1.0 / (double)fidelity->classes))
        return;
    qd_warn(
        shop,
        "the source's output '%s' agrees with only %.0f of %.0f labels, so the drop in accuracy means little; check "
        "that the labels number the classes as the model does, and that the inputs are prepared as in training",
        name, mistakes.of - mistakes.lost, mistakes.of);
}

static void warn_of_output(qd_workshop *shop, const char *name, const qd_fidelity *fidelity)
{
    double sqnr_db = figure_of(fidelity, QD_METRIC_SQNR);
    if (isnan(sqnr_db) && fidelity->tallies[QD_METRIC_SQNR].samples > 0)
        qd_warn(shop,
                "output '%s' has NaN or Inf where the source has numbers; try a rule that keeps the layers with the "
                "lowest sqnr_db, and no 16-bit 'precision' or 'rest'",
                name);
    else if (sqnr_db < poor_sqnr_db)
        qd_warn(shop,
                "output '%s' is far from the source's (%.1f dB); try a rule that keeps the layers with the lowest "
                "sqnr_db, or precision 'w8'",
                name, sqnr_db);
    warn_of_labels(shop, name, fidelity);
    if (fidelity->misshapen_feeds > 0)
        qd_warn(shop,
                "output '%s' had another shape than the source's in %zu feeds, which its figures leave out; judge it "
                "by your task's own score, or give the budget 'outputs' of a fixed shape",
                name, fidelity->misshapen_feeds);
}

static void warn_of_verdict(qd_workshop *shop, const qd_findings *findings)
{
    const qd_latencies *latencies = &findings->latencies;
    if (findings->judge->samples == 0) {
        qd_warn(shop, "the result has not been run against its source: give calibration or validation data for that");
        return;
    }
    if (!findings->is_held_out)
        qd_warn(shop,
                "the only feed both calibrated and judged the result, so its fidelity is flattered: give more data");
    for (size_t i = 0; i < findings->graph->outputs.count; i++)
        warn_of_output(shop, findings->graph->outputs.items[i].value->name, &findings->judge->outputs[i].fidelity);

    if (findings->graph->stash)
        qd_warn(shop, "no latency was measured, since the job streamed so large a model from the disk; time the source "
                      "and the result with 'quantd bench'");
    bool promises_speed = findings->search || qd_plan_uses(findings->plan, QD_PRECISION_INT8) ||
                          qd_plan_uses(findings->plan, QD_PRECISION_INT8_DYNAMIC);
    if (latencies->result_ms > (promises_speed ? 1 : notably_slower) * latencies->source_ms)
        qd_warn(shop,
                "the result is slower than its source here: %.3g ms against %.3g ms; if speed matters more than size, "
                "time both with 'quantd bench' where they will be served, and keep the faster",
                latencies->result_ms, latencies->source_ms);
}

qd_status qd_report_write(qd_workshop *shop, const qd_findings *findings, json_t **report, qd_error *err)
{
    warn_of_opset(shop, findings);
    warn_of_verdict(shop, findings);
    if (shop->lost_warning)
        return qd_fail_memory(err);

    const qd_latencies *latencies = &findings->latencies;
    json_t *all = json_pack("{si ss}", "version", QD_REPORT_VERSION, "quantd_version", QD_VERSION);
    all = qd_json_with_member(all, "inputs", describe_inputs(findings->spec));
    all = qd_json_with_member(all, "config", json_incref(findings->config->filled));
    all = qd_json_with_member(all, "size", describe_size(findings));
    all = qd_json_with_member(all, "latency_ms",
                              json_pack("{so so}", "source", qd_json_number(latencies->source_ms), "result",
                                        qd_json_number(latencies->result_ms)));
    all = qd_json_with_member(all, "measured_on", describe_machine(shop, findings->latencies.device));
    all = qd_json_with_member(all, "fidelity", describe_fidelity(findings));
    all = qd_json_with_member(all, "budget", describe_budget(findings));
    all = qd_json_with_member(all, "search", findings->search ? json_incref(findings->search) : json_null());
    all = qd_json_with_member(all, "warnings", json_incref(shop->warnings));
    all = qd_json_with_member(all, "layers", describe_layers(findings->plan));
    all = qd_json_with_member(all, "plan", describe_plan(findings->plan));
    *report = all;
    return all ? QD_OK : qd_fail_memory(err);
}
