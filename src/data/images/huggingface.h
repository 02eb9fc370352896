/* Hugging Face's preprocessor_config.json. Such a file names a class of the transformers library, and means nothing
 * without what that class does and takes by default. So only the classes that are known here are accepted. */
#ifndef QD_DATA_IMAGES_HUGGINGFACE_H
#define QD_DATA_IMAGES_HUGGINGFACE_H

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

#define QD_HUGGINGFACE_FILE "preprocessor_config.json"

/* Whether it has a key that only such a file has. Takes any value, and NULL. */
bool qd_is_huggingface_processor(const json_t *json);

/* Gives the same steps as settings of quantd's own (preprocess.h), whose values are yet to be checked.
 * A class or a step that it does not know is QD_UNSUPPORTED. */
qd_status qd_translate_huggingface_processor(json_t *json, json_t **own, qd_error *err);

#endif
