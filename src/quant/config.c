#include "quant/config.h"

#include <stdio.h>
#include <string.h>

#include "base/name.h"
#include "base/numbers.h"
#include "base/spelling.h"

/* Lists of words end in NULL. Where there is an enum, they are in its order. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct choice {
    const char *key;
    const char *const *built; /* The first is the default. */
    const char *const *planned;
} choice;

static const choice precision = {
    "precision",
    WORDS("auto", "int8", "int8-dynamic", "w8", "keep"),
    WORDS("w8a16", "w4", "fp8", "fp16", "bf16", "msfp11", "msfp12", "msfp13", "msfp14", "msfp15", "msfp16", "mx4",
          "mx6", "mx9", "mxint8", "mxfp8", "mxfp6", "mxfp4", "nvfp4", "bfp"),
};
static const choice format = {"format", WORDS("qdq", "qoperator"), WORDS("bfp-ops")};
static const choice calibrator = {"calibrator", WORDS("auto", "minmax", "percentile", "mse"), WORDS("entropy")};
static const choice external_data = {"external_data", WORDS("auto", "always", "never"), NULL};

/* Keys whose values make no difference yet. */
static const choice other_choices[] = {
    {"target", WORDS("cpu", "quantd"), WORDS("tensorrt")},
    {"rest", WORDS("keep"), WORDS("fp32", "fp16", "bf16")},
    {"device", WORDS("auto", "cpu"), WORDS("cuda")},
};

static const char *const *const built_keys = WORDS("precision", "calibrator", "format", "target", "rest", "device",
                                                   "layers", "batch_size", "external_data", "name", "tags");
static const char *const *const planned_keys = WORDS("activations", "budget", "optimize", "group_size", "bfp", "plan",
                                                     "preprocess", "time_limit_s", "output_uri", "callback_url");

static int index_in(const char *const *words, const char *word)
{
    for (int i = 0; words && words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

typedef struct listing {
    char text[256];
} listing;

static listing list_words(const char *const *words)
{
    listing out = {""};
    for (size_t i = 0; words[i]; i++)
        snprintf(out.text + strlen(out.text), sizeof out.text - strlen(out.text), "%s%s", i ? ", " : "", words[i]);
    return out;
}

/* A string with a NUL in it would be taken for its first part. */
static const char *text_of(const json_t *json)
{
    const char *text = json_string_value(json);
    return text && strlen(text) == json_string_length(json) ? text : NULL;
}

static qd_status check_keys(json_t *object, const char *const *built, const char *const *planned, qd_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (index_in(planned, key) >= 0)
            return qd_fail(err, QD_UNSUPPORTED, "the key '%s' is not supported by this version of quantd", key);
        if (index_in(built, key) >= 0)
            continue;
        qd_suggestions near = {.word = key};
        for (size_t i = 0; built[i]; i++)
            qd_suggestions_offer(&near, built[i]);
        return qd_fail(err, QD_INVALID_CONFIG, "unknown key '%s'; the nearest is '%s', of: %s", key, near.nearest[0],
                       list_words(built).text);
    }
    return QD_OK;
}

static qd_status read_choice(json_t *object, const choice *options, int *index, qd_error *err)
{
    const char *key = options->key;
    if (!json_object_get(object, key) && json_object_set_new(object, key, json_string(options->built[0])) != 0)
        return qd_fail_memory(err);
    const char *word = text_of(json_object_get(object, key));
    if (!word)
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a string: %s", key, list_words(options->built).text);
    *index = index_in(options->built, word);
    if (*index >= 0)
        return QD_OK;
    if (index_in(options->planned, word) >= 0)
        return qd_fail(err, QD_UNSUPPORTED, "%s '%s' is not supported by this version of quantd; use one of: %s", key,
                       word, list_words(options->built).text);
    return qd_fail(err, QD_INVALID_CONFIG, "unknown %s '%s'; use one of: %s", key, word,
                   list_words(options->built).text);
}

static qd_status read_text(const json_t *object, const char *key, const char **text, qd_error *err)
{
    const json_t *value = json_object_get(object, key);
    *text = text_of(value);
    return value && !*text ? qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a string", key) : QD_OK;
}

static qd_status read_rule(json_t *json, qd_layer_rule *rule, qd_error *err)
{
    if (!json_is_object(json))
        return qd_fail(err, QD_INVALID_CONFIG,
                       "a rule must be an object, like {\"match\": \"fc*\", \"precision\": \"keep\"}");
    QD_TRY(check_keys(json, WORDS("match", "op", "precision"), NULL, err));
    QD_TRY(read_text(json, "match", &rule->match, err));
    QD_TRY(read_text(json, "op", &rule->op, err));
    if (!json_object_get(json, "precision") || (!rule->match && !rule->op))
        return qd_fail(err, QD_INVALID_CONFIG, "a rule needs 'precision', and 'match' or 'op' or both");
    int index;
    QD_TRY(read_choice(json, &precision, &index, err));
    rule->precision = (qd_precision)index;
    return QD_OK;
}

/* An absent list is filled in as an empty one. */
static qd_status read_list(json_t *object, const char *key, json_t **list, qd_error *err)
{
    if (!json_object_get(object, key) && json_object_set_new(object, key, json_array()) != 0)
        return qd_fail_memory(err);
    *list = json_object_get(object, key);
    return json_is_array(*list) ? QD_OK : qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a list", key);
}

static qd_status read_rules(qd_config *config, qd_error *err)
{
    json_t *list;
    QD_TRY(read_list(config->filled, "layers", &list, err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        qd_layer_rule rule;
        QD_TRY_IN(read_rule(json_array_get(list, i), &rule, err), err, "layers[%zu]", i);
        if (!qd_list_push(&config->rules, rule))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

/* The job itself does nothing with these; whoever stores its result does. */
static qd_status check_labels(json_t *object, qd_error *err)
{
    const char *name;
    QD_TRY(read_text(object, "name", &name, err));
    if (name)
        QD_TRY(qd_name_check(name, QD_INVALID_CONFIG, err));
    json_t *tags;
    QD_TRY(read_list(object, "tags", &tags, err));
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (!text_of(json_array_get(tags, i)))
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

static qd_status read_all(qd_config *config, qd_error *err)
{
    int index;
    QD_TRY(check_keys(config->filled, built_keys, planned_keys, err));
    QD_TRY(read_choice(config->filled, &precision, &index, err));
    config->precision = (qd_precision)index;
    QD_TRY(read_choice(config->filled, &calibrator, &index, err));
    config->calibrator = (qd_calibrator)index;
    QD_TRY(read_choice(config->filled, &external_data, &index, err));
    config->external_data = (qd_external_data)index;
    QD_TRY(read_choice(config->filled, &format, &index, err));
    config->format = (qd_result_format)index;
    for (size_t i = 0; i < QD_COUNT(other_choices); i++)
        QD_TRY(read_choice(config->filled, &other_choices[i], &index, err));
    QD_TRY(read_rules(config, err));
    QD_TRY(read_batch_size(config, err));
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
    qd_free(config->rules.items);
    *config = (qd_config){0};
}

const char *qd_precision_name(qd_precision value)
{
    return precision.built[value];
}
