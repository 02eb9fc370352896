#include "quant/config/precision.h"

#include <string.h>

#include "base/settings.h"

enum {
    MOST_NAMES = 48
};

static const char *const names[QD_PRECISION_COUNT] = {"auto", "int8", "int8-dynamic", "w8",  "keep", "w8a16",
                                                      "fp16", "bf16", "w4",           "fp8", "bfp"};

const char *qd_precision_name(qd_precision value)
{
    return names[value];
}

qd_dtype qd_precision_float_type(qd_precision value)
{
    if (value == QD_PRECISION_FP16)
        return QD_F16;
    return value == QD_PRECISION_BF16 ? QD_BF16 : QD_UNTYPED;
}

/* The block formats that are precisions by name. NULL past the last. */
static const qd_block_format *named_format(size_t index)
{
    return qd_block_format_at(QD_BLOCK_BFP_TYPES + index);
}

/* Indices past those of qd_precision count the named formats. */
static qd_status read_name(json_t *object, int *index, qd_error *err)
{
    const char *words[MOST_NAMES + 1] = {0};
    memcpy(words, names, sizeof names);
    for (size_t i = 0; QD_PRECISION_COUNT + i < MOST_NAMES && named_format(i); i++)
        words[QD_PRECISION_COUNT + i] = named_format(i)->name;
    return qd_settings_read_choice(object, &(qd_choice){"precision", words}, index, err);
}

qd_status qd_precision_read(json_t *object, qd_precision *precision, qd_variant *variant, qd_error *err)
{
    int index;
    QD_TRY(read_name(object, &index, err));
    QD_TRY(qd_variant_read(variant, object, err));
    *precision = (qd_precision)QD_MIN(index, QD_PRECISION_BLOCKS);
    if (index == QD_PRECISION_BLOCKS && !variant->bfp)
        return qd_fail(err, QD_INVALID_CONFIG,
                       "precision 'bfp' needs the key 'bfp', like {\"mantissa_bits\": 5, \"box_size\": 32}");
    if (index != QD_PRECISION_BLOCKS)
        *variant = (qd_variant){.keeps_activations = variant->keeps_activations};
    if (index > QD_PRECISION_BLOCKS)
        variant->format = *named_format((size_t)index - QD_PRECISION_COUNT);
    return QD_OK;
}
