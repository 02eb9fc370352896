#include "quant/report.h"

#include <inttypes.h>
#include <math.h>

#include "base/cpu.h"
#include "base/json.h"
#include "kernels/isa.h"

enum {
    REPORT_VERSION = 1,
    PLAN_VERSION = 1,
};

enum {
    FIRST_RARE_OPSET = 28
};

/* Below this, the noise is a third of the signal's amplitude, and a task's score nearly always suffers. */
static const double poor_sqnr_db = 10;

/* json_pack takes over its "o" arguments and fails if one is NULL, so running out of memory surfaces at the top.
 * This does the same for an object that grows. */
static json_t *with_member(json_t *object, const char *key, json_t *value)
{
    json_t *safe_key = qd_json_text(key);
    int failed = json_object_set_new(object, json_string_value(safe_key), value);
    json_decref(safe_key);
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *mean(double sum, size_t count)
{
    return qd_json_number(count > 0 ? sum / (double)count : NAN);
}

static json_t *describe_output(const qd_fidelity *fidelity)
{
    double sqnr_db = fidelity->samples > 0 ? qd_sqnr_db(&fidelity->energies) : NAN;
    json_t *figures = json_pack("{so so}", "sqnr_db", qd_json_number(sqnr_db), "cosine",
                                mean(fidelity->cosine_sum, fidelity->samples));
    if (fidelity->scores == QD_NOT_SCORES)
        return figures;
    double agreeing_rows = isnan(sqnr_db) ? NAN : (double)fidelity->agreeing_rows;
    figures = with_member(figures, "top1_agreement", mean(agreeing_rows, fidelity->rows));
    return with_member(figures, "kl", mean(fidelity->kl_sum < 0 ? 0 : fidelity->kl_sum, fidelity->rows));
}

static json_t *describe_fidelity(const qd_findings *findings)
{
    if (findings->verdict->samples == 0)
        return json_null();
    json_t *outputs = json_object();
    for (size_t i = 0; i < findings->graph->outputs.count; i++)
        outputs = with_member(outputs, findings->graph->outputs.items[i].value->name,
                              describe_output(&findings->verdict->outputs[i]));
    return json_pack("{sI sb so}", "samples", (json_int_t)findings->verdict->samples, "held_out", findings->is_held_out,
                     "outputs", outputs);
}

static json_t *describe_layers(const qd_plan *plan)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < plan->layers.count; i++) {
        const qd_layer *layer = &plan->layers.items[i];
        layers =
            qd_json_appended(layers, json_pack("{so ss ss so ss}", "name", qd_json_text(layer->name), "op", layer->op,
                                               "precision", qd_precision_name(layer->precision), "sqnr_db",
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
            json_pack("{so ss}", "name", qd_json_text(layer->name), "precision", qd_precision_name(layer->precision));
        if (layer->smoothing > 0)
            entry = with_member(entry, "smoothing", json_real(layer->smoothing));
        layers = qd_json_appended(layers, entry);
    }
    return json_pack("{si so}", "version", PLAN_VERSION, "layers", layers);
}

static json_t *describe_machine(const qd_workshop *shop)
{
    char cpu[128];
    qd_cpu_name(cpu, sizeof cpu);
    return json_pack("{so ss ss sI}", "cpu", qd_json_text(cpu), "isa", qd_isa_name(), "device", "cpu", "threads",
                     (json_int_t)qd_threads_count(shop->threads));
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

static void warn_of_output(qd_workshop *shop, const char *name, const qd_fidelity *fidelity)
{
    double sqnr_db = qd_sqnr_db(&fidelity->energies);
    if (isnan(sqnr_db))
        qd_warn(shop, "output '%s' has NaN or Inf where the source has numbers", name);
    else if (sqnr_db < poor_sqnr_db)
        qd_warn(shop,
                "output '%s' is far from the source's (%.1f dB); try a rule that keeps the layers with the lowest "
                "sqnr_db, or precision 'w8'",
                name, sqnr_db);
    if (fidelity->misshapen_feeds > 0)
        qd_warn(shop, "output '%s' had another shape than the source's in %zu feeds, which its figures leave out", name,
                fidelity->misshapen_feeds);
}

static void warn_of_verdict(qd_workshop *shop, const qd_findings *findings)
{
    const qd_verdict *verdict = findings->verdict;
    if (verdict->samples == 0) {
        qd_warn(shop, "the result has not been run against its source: give calibration or validation data for that");
        return;
    }
    if (!findings->is_held_out)
        qd_warn(shop,
                "the only feed both calibrated and judged the result, so its fidelity is flattered: give more data");
    for (size_t i = 0; i < findings->graph->outputs.count; i++)
        warn_of_output(shop, findings->graph->outputs.items[i].value->name, &verdict->outputs[i]);

    bool promises_speed =
        qd_plan_uses(findings->plan, QD_PRECISION_INT8) || qd_plan_uses(findings->plan, QD_PRECISION_INT8_DYNAMIC);
    if (promises_speed && verdict->result_ms > verdict->source_ms)
        qd_warn(shop, "the result is slower than its source here: %.3g ms against %.3g ms", verdict->result_ms,
                verdict->source_ms);
}

qd_status qd_report_write(qd_workshop *shop, const qd_findings *findings, json_t **report, qd_error *err)
{
    warn_of_opset(shop, findings);
    warn_of_verdict(shop, findings);
    if (shop->lost_warning)
        return qd_fail_memory(err);

    const qd_verdict *verdict = findings->verdict;
    json_t *all = json_pack("{si ss}", "version", REPORT_VERSION, "quantd_version", QD_VERSION);
    all = with_member(all, "inputs", describe_inputs(findings->spec));
    all = with_member(all, "config", json_incref(findings->config->filled));
    all = with_member(all, "size",
                      json_pack("{sI sI}", "source_bytes", (json_int_t)findings->source_bytes, "result_bytes",
                                (json_int_t)findings->result_bytes));
    all = with_member(all, "latency_ms",
                      json_pack("{so so}", "source", qd_json_number(verdict->source_ms), "result",
                                qd_json_number(verdict->result_ms)));
    all = with_member(all, "measured_on", describe_machine(shop));
    all = with_member(all, "fidelity", describe_fidelity(findings));
    all = with_member(all, "budget", json_null());
    all = with_member(all, "warnings", json_incref(shop->warnings));
    all = with_member(all, "layers", describe_layers(findings->plan));
    all = with_member(all, "plan", describe_plan(findings->plan));
    *report = all;
    return all ? QD_OK : qd_fail_memory(err);
}
