/* Reading the JSON objects of a config. Failures are QD_INVALID_CONFIG. */
#ifndef QD_BASE_SETTINGS_H
#define QD_BASE_SETTINGS_H

#include <jansson.h>

#include "base/error.h"

/* Lists of words end in NULL. Where there is an enum, they are in its order. */
#define QD_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct qd_choice {
    const char *key;
    const char *const *words; /* The first is the default. */
} qd_choice;

/* NULL unless it is a string. One with a NUL in it, which would be taken for its first part, is none. */
const char *qd_setting_text(const json_t *json);

/* `object` may be NULL. */
qd_status qd_settings_check_keys(json_t *object, const char *const *keys, qd_error *err);

/* The word may be in any letter case, and is respelled as it is in the list. */
qd_status qd_settings_match_word(json_t *value, const qd_choice *options, int *index, qd_error *err);

/* These two fill in what is absent: the default, and an empty list. */
qd_status qd_settings_read_choice(json_t *object, const qd_choice *options, int *index, qd_error *err);
qd_status qd_settings_read_list(json_t *object, const char *key, json_t **list, qd_error *err);

/* NULL if it is absent. */
qd_status qd_settings_read_text(const json_t *object, const char *key, const char **text, qd_error *err);

#endif
