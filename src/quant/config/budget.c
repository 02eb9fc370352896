#include "quant/config/budget.h"

#include <math.h>
#include <string.h>

#include "base/settings.h"
#include "base/spelling.h"

static const double default_sqnr_db = 20;
static const double default_kl = 0.02;

static qd_status read_limit(qd_budget *budget, const json_t *json, qd_metric metric, qd_error *err)
{
    const char *name = qd_metric_limit_name(metric);
    const json_t *value = json_object_get(json, name);
    budget->limits[metric] = value ? json_number_value(value) : NAN;
    if (!value)
        return QD_OK;
    if (!json_is_number(value))
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a number", name);
    double loss = qd_metric_loss(metric, budget->limits[metric]);
    if (!(loss >= 0))
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' is %g, and a perfect result has %g", name, budget->limits[metric],
                       qd_metric_figure(metric, 0));
    budget->is_default = false;
    return QD_OK;
}

static qd_status read_outputs(qd_budget *budget, const json_t *json, qd_error *err)
{
    budget->outputs = json_object_get(json, "outputs");
    bool is_valid = !budget->outputs || json_array_size(budget->outputs) > 0;
    for (size_t i = 0; i < json_array_size(budget->outputs); i++)
        is_valid = is_valid && qd_setting_text(json_array_get(budget->outputs, i));
    return is_valid ? QD_OK : qd_fail(err, QD_INVALID_CONFIG, "'outputs' must be a list of one or more names");
}

qd_status qd_budget_read(qd_budget *budget, json_t *json, qd_error *err)
{
    *budget = (qd_budget){.is_given = json != NULL, .is_default = true};
    if (json && !json_is_object(json))
        return qd_fail(err, QD_INVALID_CONFIG, "it must be an object, like {\"min_sqnr_db\": 30}");

    const char *keys[QD_METRIC_COUNT + 2] = {[QD_METRIC_COUNT] = "outputs"};
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++) {
        keys[metric] = qd_metric_limit_name(metric);
        QD_TRY(read_limit(budget, json, metric, err));
    }
    QD_TRY(qd_settings_check_keys(json, keys, err));
    if (budget->is_default) {
        budget->limits[QD_METRIC_SQNR] = default_sqnr_db;
        budget->limits[QD_METRIC_KL] = default_kl;
    }
    return read_outputs(budget, json, err);
}

static const char *output_name(const qd_graph *model, size_t output)
{
    return model->outputs.items[output].value->name;
}

static qd_status check_output_exists(const qd_graph *model, const char *name, qd_error *err)
{
    qd_suggestions near = {.word = name};
    for (size_t i = 0; i < model->outputs.count; i++) {
        if (strcmp(output_name(model, i), name) == 0)
            return QD_OK;
        qd_suggestions_offer(&near, output_name(model, i));
    }
    return qd_fail(err, QD_INVALID_CONFIG, "config: budget: the model has no output '%s'; the nearest is '%s'", name,
                   near.nearest[0]);
}

qd_status qd_budget_check(const qd_budget *budget, const qd_graph *model, qd_error *err)
{
    for (size_t i = 0; i < json_array_size(budget->outputs); i++)
        QD_TRY(check_output_exists(model, json_string_value(json_array_get(budget->outputs, i)), err));
    if (!isnan(budget->limits[QD_METRIC_PERPLEXITY]) && qd_token_input(model) == SIZE_MAX)
        return qd_fail(err, QD_INVALID_CONFIG,
                       "config: budget: 'max_perplexity_ratio' needs a language model, with an input 'input_ids'");
    return QD_OK;
}

static bool is_judged_by_default(const qd_port *output)
{
    const char *name = output->value->name;
    bool is_cache = strncmp(name, "present", strlen("present")) == 0 || strstr(name, "key_values");
    return qd_dtype_is_float(output->dtype) && !is_cache;
}

static size_t count_default_outputs(const qd_graph *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->outputs.count; i++)
        count += is_judged_by_default(&model->outputs.items[i]);
    return count;
}

bool qd_budget_judges(const qd_budget *budget, const qd_graph *model, size_t output)
{
    if (!budget->outputs)
        return is_judged_by_default(&model->outputs.items[output]) || count_default_outputs(model) == 0;
    for (size_t i = 0; i < json_array_size(budget->outputs); i++)
        if (strcmp(json_string_value(json_array_get(budget->outputs, i)), output_name(model, output)) == 0)
            return true;
    return false;
}

bool qd_budget_wants_scores(const qd_budget *budget, const qd_graph *model, size_t output)
{
    bool asks_for_scores = false;
    for (qd_metric metric = 0; metric < QD_METRIC_COUNT; metric++)
        asks_for_scores |= !budget->is_default && qd_metric_needs_scores(metric) && !isnan(budget->limits[metric]);
    bool is_unmistakable = budget->outputs || count_default_outputs(model) == 1;
    return asks_for_scores && is_unmistakable && qd_budget_judges(budget, model, output);
}

size_t qd_token_input(const qd_graph *model)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        const qd_port *port = &model->inputs.items[i];
        bool is_likely = model->inputs.count == 1 || strcmp(port->value->name, "input_ids") == 0;
        if (is_likely && (port->dtype == QD_I64 || port->dtype == QD_I32))
            return i;
    }
    return SIZE_MAX;
}
