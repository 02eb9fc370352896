#include "quant/config/config.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/name.h"
#include "base/settings.h"
#include "data/images/huggingface.h"
#include "data/images/preprocess.h"
#include "quant/config/target.h"

/* ONNX Runtime has fast kernels for the powers of two in this range. */
enum {
    LEAST_GROUP_SIZE = 16,
    MOST_GROUP_SIZE = 256,
};

static const qd_choice optimize = {"optimize", QD_WORDS("latency", "size")};
static const qd_choice technique = {
    "skip", QD_WORDS("smoothing", "equalising", "compensation", "bias-correction", "range-search")};
static const qd_choice format = {"format", QD_WORDS("qdq", "qoperator", "bfp-ops")};
static const qd_choice calibrator = {"calibrator", QD_WORDS("auto", "minmax", "percentile", "entropy", "mse")};
static const qd_choice external_data = {"external_data", QD_WORDS("auto", "always", "never")};
static const qd_choice target = {"target", QD_WORDS("cpu", "quantd", "tensorrt")};
static const qd_choice device = {"device", QD_WORDS("auto", "cpu", "cuda")};
static const qd_choice rest = {"rest", QD_WORDS("keep", "fp32", "fp16", "bf16")};
static const qd_dtype rest_types[] = {QD_UNTYPED, QD_F32, QD_F16, QD_BF16};

static const char *const *const config_keys =
    QD_WORDS("precision", "budget", "optimize", "time_limit_s", "plan", "skip", "calibrator", "format", "target",
             "rest", "device", "layers", "group_size", "batch_size", "external_data", "name", "tags", "activations",
             "bfp", "output_uri", "callback_url", "preprocess");

/* The config's own precision, or that of a rule or an entry of the plan. */
typedef struct wish {
    qd_precision precision;
    const qd_variant *variant;
} wish;

static size_t count_wishes(const qd_config *config)
{
    return 1 + config->rules.count + config->plan.count;
}

static wish wish_at(const qd_config *config, size_t index)
{
    if (index-- == 0)
        return (wish){config->precision, &config->variant};
    if (index < config->rules.count)
        return (wish){config->rules.items[index].precision, &config->rules.items[index].variant};
    const qd_plan_entry *entry = &config->plan.items[index - config->rules.count];
    return (wish){entry->precision, &entry->variant};
}

/* For a rule or an entry of the plan. What it does not say of its variant, it inherits from the config. */
static qd_status read_own_precision(const qd_config *config, json_t *json, qd_precision *precision, qd_variant *variant,
                                    qd_error *err)
{
    *variant = (qd_variant){0};
    QD_TRY(qd_variant_read(variant, config->filled, err));
    QD_TRY(qd_precision_read(json, precision, variant, err));
    if (json_object_get(json, "bfp") && !variant->bfp)
        return qd_fail(err, QD_INVALID_CONFIG, "the key 'bfp' goes with precision 'bfp'");
    if (json_object_get(json, "activations") && !qd_precision_has_variants(*precision))
        return qd_fail(err, QD_INVALID_CONFIG, "the key 'activations' goes with fp8 or a block format");
    return QD_OK;
}

static qd_status read_rule(const qd_config *config, json_t *json, qd_layer_rule *rule, qd_error *err)
{
    if (!json_is_object(json))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "a rule must be an object, like {\"match\": \"fc*\", \"precision\": \"keep\"}");
    QD_TRY(qd_settings_check_keys(json, QD_WORDS("match", "op", "precision", "activations", "bfp"), err));
    QD_TRY(qd_settings_read_text(json, "match", &rule->match, err));
    QD_TRY(qd_settings_read_text(json, "op", &rule->op, err));
    if (!json_object_get(json, "precision") || (!rule->match && !rule->op))
        return qd_fail(err, QD_INVALID_CONFIG, "a rule needs 'precision', and 'match' or 'op' or both");
    return read_own_precision(config, json, &rule->precision, &rule->variant, err);
}

static qd_status read_rules(qd_config *config, qd_error *err)
{
    json_t *list;
    QD_TRY(qd_settings_read_list(config->filled, "layers", &list, err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        qd_layer_rule rule;
        QD_TRY_IN(read_rule(config, json_array_get(list, i), &rule, err), err, "layers[%zu]", i);
        if (!qd_list_push(&config->rules, rule))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

/* The job itself does nothing with these; whoever stores its result does. */
static qd_status check_labels(json_t *object, qd_error *err)
{
    const char *uri;
    QD_TRY(qd_settings_read_text(object, "output_uri", &uri, err));
    QD_TRY(qd_settings_read_text(object, "callback_url", &uri, err));
    const char *name;
    QD_TRY(qd_settings_read_text(object, "name", &name, err));
    if (name)
        QD_TRY(qd_name_check(name, QD_INVALID_CONFIG, err));
    json_t *tags;
    QD_TRY(qd_settings_read_list(object, "tags", &tags, err));
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (!qd_setting_text(json_array_get(tags, i)))
            return qd_fail(err, QD_INVALID_CONFIG, "'tags' must be a list of strings");
    return QD_OK;
}

static qd_status read_batch_size(qd_config *config, qd_error *err)
{
    const json_t *value = json_object_get(config->filled, "batch_size");
    if (value && json_integer_value(value) < 1)
        return qd_fail(err, QD_INVALID_CONFIG, "'batch_size' must be a whole number, at least 1");
    config->batch_size = (size_t)json_integer_value(value);
    return QD_OK;
}

static qd_status read_group_size(const json_t *object, size_t *group_size, qd_error *err)
{
    const json_t *value = json_object_get(object, "group_size");
    json_int_t size = json_integer_value(value);
    if (value && (size < LEAST_GROUP_SIZE || size > MOST_GROUP_SIZE || (size & (size - 1)) != 0))
        return qd_fail(err, QD_INVALID_CONFIG, "'group_size' must be a power of two from %d to %d", LEAST_GROUP_SIZE,
                       MOST_GROUP_SIZE);
    *group_size = (size_t)size;
    return QD_OK;
}

static qd_status read_skipped(qd_config *config, qd_error *err)
{
    json_t *list;
    QD_TRY(qd_settings_read_list(config->filled, "skip", &list, err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        int index;
        QD_TRY(qd_settings_match_word(json_array_get(list, i), &technique, &index, err));
        config->skips[index] = true;
    }
    return QD_OK;
}

static qd_status read_time_limit(qd_config *config, qd_error *err)
{
    const json_t *value = json_object_get(config->filled, "time_limit_s");
    config->time_limit_s = value ? json_number_value(value) : INFINITY;
    if (config->time_limit_s <= 0)
        return qd_fail(err, QD_INVALID_CONFIG, "'time_limit_s' must be a number of seconds, above 0");
    return QD_OK;
}

static qd_status read_fitted_as(const json_t *object, qd_precision *found, qd_error *err)
{
    const char *name;
    QD_TRY(qd_settings_read_text(object, "fitted_as", &name, err));
    *found = name ? QD_PRECISION_INT8 : QD_PRECISION_AUTO;
    if (name && strcasecmp(name, qd_precision_name(QD_PRECISION_INT8)) != 0)
        return qd_fail(err, QD_INVALID_CONFIG, "'fitted_as' can only be int8");
    return QD_OK;
}

/* `smoothing` records what the earlier job found, and is found again from the new data. */
static qd_status read_plan_entry(const qd_config *config, json_t *json, qd_plan_entry *entry, qd_error *err)
{
    QD_TRY(qd_settings_check_keys(
        json, QD_WORDS("name", "precision", "fitted_as", "group_size", "smoothing", "activations", "bfp"), err));
    QD_TRY(qd_settings_read_text(json, "name", &entry->name, err));
    if (!json_is_object(json))
        return qd_fail(err, QD_INVALID_CONFIG, "an entry must be an object, with a 'name' and a 'precision'");
    QD_TRY(read_own_precision(config, json, &entry->precision, &entry->variant, err));
    QD_TRY(read_fitted_as(json, &entry->fitted_as, err));
    QD_TRY(read_group_size(json, &entry->group_size, err));
    if (!entry->name || entry->precision == QD_PRECISION_AUTO)
        return qd_fail(err, QD_INVALID_CONFIG, "an entry needs a 'name', and a 'precision' other than auto");
    if (entry->fitted_as != QD_PRECISION_AUTO && qd_precision_has_variants(entry->precision))
        return qd_fail(err, QD_INVALID_CONFIG, "fp8 and the block formats take no 'fitted_as'");
    return QD_OK;
}

static qd_status read_plan(qd_config *config, json_t *plan, qd_error *err)
{
    config->has_plan = plan != NULL;
    if (!plan)
        return QD_OK;
    const json_t *version = json_object_get(plan, "version");
    json_t *layers = json_object_get(plan, "layers");
    if (!json_is_integer(version) || !json_is_array(layers))
        return qd_fail(err, QD_INVALID_CONFIG, "it must be the 'plan' of a report, with a 'version' and 'layers'");
    if (json_integer_value(version) != QD_PLAN_VERSION)
        return qd_fail(err, QD_UNSUPPORTED, "its version is %" JSON_INTEGER_FORMAT ", and this quantd reads version %d",
                       json_integer_value(version), QD_PLAN_VERSION);
    QD_TRY(qd_settings_check_keys(plan, QD_WORDS("version", "layers"), err));
    for (size_t i = 0; i < json_array_size(layers); i++) {
        qd_plan_entry entry;
        QD_TRY_IN(read_plan_entry(config, json_array_get(layers, i), &entry, err), err, "layers[%zu]", i);
        if (!qd_list_push(&config->plan, entry))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

static qd_status read_search(qd_config *config, qd_error *err)
{
    int index;
    QD_TRY(qd_settings_read_choice(config->filled, &optimize, &index, err));
    config->optimize = (qd_optimize)index;
    QD_TRY_IN(qd_budget_read(&config->budget, json_object_get(config->filled, "budget"), err), err, "budget");
    QD_TRY_IN(read_plan(config, json_object_get(config->filled, "plan"), err), err, "plan");
    return read_time_limit(config, err);
}

/* A precision of fp16 or bf16 is the default here too. */
static qd_status read_rest(qd_config *config, qd_error *err)
{
    bool is_implied =
        qd_precision_float_type(config->precision) != QD_UNTYPED && !json_object_get(config->filled, "rest");
    if (is_implied &&
        json_object_set_new(config->filled, "rest", json_string(qd_precision_name(config->precision))) != 0)
        return qd_fail_memory(err);
    int index;
    QD_TRY(qd_settings_read_choice(config->filled, &rest, &index, err));
    config->rest = rest_types[index];
    return QD_OK;
}

/* Only quantd has kernels for the format bfp-ops, and so it is the default there. */
static qd_status read_target(qd_config *config, qd_error *err)
{
    bool is_implied = config->format == QD_FORMAT_BFP_OPS && !json_object_get(config->filled, "target");
    if (is_implied && json_object_set_new(config->filled, "target", json_string(target.words[QD_TARGET_QUANTD])) != 0)
        return qd_fail_memory(err);
    int index;
    QD_TRY(qd_settings_read_choice(config->filled, &target, &index, err));
    config->target = (qd_target)index;
    return QD_OK;
}

/* A key that no precision of the config has any use for is a mistake. */
static qd_status check_variant_keys(const qd_config *config, qd_error *err)
{
    bool has_bfp = false;
    bool has_variants = false;
    for (size_t i = 0; i < count_wishes(config); i++) {
        has_bfp |= wish_at(config, i).variant->bfp != NULL;
        has_variants |= qd_precision_has_variants(wish_at(config, i).precision);
    }
    if (json_object_get(config->filled, "bfp") && !has_bfp)
        return qd_fail(err, QD_INVALID_CONFIG, "the key 'bfp' goes with precision 'bfp', here or in 'layers'");
    if (json_object_get(config->filled, "activations") && !has_variants)
        return qd_fail(err, QD_INVALID_CONFIG,
                       "the key 'activations' goes with fp8 or a block format; 'w8' and 'w4' round only weights too");
    return QD_OK;
}

static bool has_own_key(const json_t *json)
{
    /* DETR's processors have a `format` too, that of their annotations. */
    const char *annotations = json_string_value(json_object_get(json, format.key));
    bool format_is_theirs = annotations && strncmp(annotations, "coco", strlen("coco")) == 0;
    for (size_t i = 0; config_keys[i]; i++)
        if (json_object_get(json, config_keys[i]) && !(format_is_theirs && strcmp(config_keys[i], format.key) == 0))
            return true;
    return false;
}

/* A preprocessor_config.json may stand for the whole config. */
static qd_status nest_processor(qd_config *config, qd_error *err)
{
    if (!qd_is_huggingface_processor(config->filled))
        return QD_OK;
    if (has_own_key(config->filled))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "it mixes quantd's keys with those of a " QD_HUGGINGFACE_FILE
                       "; put the latter in 'preprocess'");
    config->filled = qd_json_with_member(json_object(), "preprocess", config->filled);
    return config->filled ? QD_OK : qd_fail_memory(err);
}

static qd_status read_preprocess(qd_config *config, qd_error *err)
{
    json_t *json = json_object_get(config->filled, "preprocess");
    if (!json)
        return QD_OK;
    config->preprocess = QD_NEW(qd_preprocess);
    return config->preprocess ? qd_preprocess_read(config->preprocess, json, err) : qd_fail_memory(err);
}

static qd_status read_all(qd_config *config, qd_error *err)
{
    int index;
    QD_TRY(nest_processor(config, err));
    QD_TRY(qd_settings_check_keys(config->filled, config_keys, err));
    QD_TRY(qd_precision_read(config->filled, &config->precision, &config->variant, err));
    QD_TRY(qd_settings_read_choice(config->filled, &calibrator, &index, err));
    config->calibrator = (qd_calibrator)index;
    QD_TRY(qd_settings_read_choice(config->filled, &external_data, &index, err));
    config->external_data = (qd_external_data)index;
    QD_TRY(qd_settings_read_choice(config->filled, &format, &index, err));
    config->format = (qd_result_format)index;
    QD_TRY(read_target(config, err));
    QD_TRY(read_rest(config, err));
    QD_TRY(qd_settings_read_choice(config->filled, &device, &index, err));
    config->device = index > 0 ? device.words[index] : NULL;
    QD_TRY(read_rules(config, err));
    QD_TRY(read_search(config, err));
    QD_TRY(read_skipped(config, err));
    QD_TRY(read_group_size(config->filled, &config->group_size, err));
    QD_TRY(read_batch_size(config, err));
    QD_TRY_IN(read_preprocess(config, err), err, "preprocess");
    QD_TRY(check_variant_keys(config, err));
    QD_TRY(qd_target_check(config, err));
    return check_labels(config->filled, err);
}

qd_status qd_config_init(qd_config *config, json_t *json, qd_error *err)
{
    *config = (qd_config){0};
    if (json && !json_is_object(json))
        return qd_fail(err, QD_INVALID_CONFIG, "the config must be a JSON object");
    config->filled = json ? json_deep_copy(json) : json_object();
    if (!config->filled)
        return qd_fail_memory(err);
    QD_TRY_IN(read_all(config, err), err, "config");
    return QD_OK;
}

void qd_config_deinit(qd_config *config)
{
    json_decref(config->filled);
    qd_free(config->preprocess);
    qd_free(config->rules.items);
    qd_free(config->plan.items);
    *config = (qd_config){0};
}

qd_status qd_config_set_preprocess(qd_config *config, const qd_preprocess *settings, qd_error *err)
{
    if (!config->preprocess)
        config->preprocess = QD_NEW(qd_preprocess);
    if (!config->preprocess)
        return qd_fail_memory(err);
    *config->preprocess = *settings;
    bool is_set = json_object_set_new(config->filled, "preprocess", qd_preprocess_to_json(settings)) == 0;
    return is_set ? QD_OK : qd_fail_memory(err);
}

bool qd_config_asks_for(const qd_config *config, qd_precision wanted)
{
    bool is_rest = config->rest != QD_UNTYPED && config->rest == qd_precision_float_type(wanted);
    return is_rest || qd_config_variant(config, wanted, false);
}

const qd_variant *qd_config_variant(const qd_config *config, qd_precision wanted, bool must_round)
{
    for (size_t i = 0; i < count_wishes(config); i++) {
        wish own = wish_at(config, i);
        if (own.precision == wanted && !(must_round && own.variant->keeps_activations))
            return own.variant;
    }
    return NULL;
}
