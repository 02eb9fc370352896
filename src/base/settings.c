#include "base/settings.h"

#include <stdio.h>
#include <string.h>

#include "base/spelling.h"

typedef int comparison(const char *a, const char *b);

static int index_in(const char *const *words, const char *word, comparison *compare)
{
    for (int i = 0; words[i]; i++)
        if (compare(words[i], word) == 0)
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

const char *qd_setting_text(const json_t *json)
{
    const char *text = json_string_value(json);
    return text && strlen(text) == json_string_length(json) ? text : NULL;
}

qd_status qd_settings_check_keys(json_t *object, const char *const *keys, qd_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (index_in(keys, key, strcmp) >= 0)
            continue;
        qd_suggestions near = {.word = key};
        for (size_t i = 0; keys[i]; i++)
            qd_suggestions_offer(&near, keys[i]);
        return qd_fail(err, QD_INVALID_CONFIG, "unknown key '%s'; the nearest is '%s', of: %s", key, near.nearest[0],
                       list_words(keys).text);
    }
    return QD_OK;
}

qd_status qd_settings_match_word(json_t *value, const qd_choice *options, int *index, qd_error *err)
{
    const char *key = options->key;
    const char *word = qd_setting_text(value);
    if (!word)
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a string: %s", key, list_words(options->words).text);
    *index = index_in(options->words, word, strcasecmp);
    if (*index >= 0)
        return json_string_set(value, options->words[*index]) == 0 ? QD_OK : qd_fail_memory(err);
    return qd_fail(err, QD_INVALID_CONFIG, "unknown %s '%s'; use one of: %s", key, word,
                   list_words(options->words).text);
}

qd_status qd_settings_read_choice(json_t *object, const qd_choice *options, int *index, qd_error *err)
{
    const char *key = options->key;
    if (!json_object_get(object, key) && json_object_set_new(object, key, json_string(options->words[0])) != 0)
        return qd_fail_memory(err);
    return qd_settings_match_word(json_object_get(object, key), options, index, err);
}

qd_status qd_settings_read_text(const json_t *object, const char *key, const char **text, qd_error *err)
{
    const json_t *value = json_object_get(object, key);
    *text = qd_setting_text(value);
    return value && !*text ? qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a string", key) : QD_OK;
}

qd_status qd_settings_read_list(json_t *object, const char *key, json_t **list, qd_error *err)
{
    if (!json_object_get(object, key) && json_object_set_new(object, key, json_array()) != 0)
        return qd_fail_memory(err);
    *list = json_object_get(object, key);
    return json_is_array(*list) ? QD_OK : qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a list", key);
}
