#include "quant/config/variant.h"

#include <limits.h>

#include "base/settings.h"
#include "graph/tensor.h"

enum {
    USUAL_EXPONENT_BITS = 8,
    USUAL_BOX_SIZE = 16,
};

/* Leaves `*number` as it is if the key is absent. */
static qd_status read_number(const json_t *object, const char *key, int *number, qd_error *err)
{
    const json_t *value = json_object_get(object, key);
    if (!value)
        return QD_OK;
    if (!json_is_integer(value))
        return qd_fail(err, QD_INVALID_CONFIG, "'%s' must be a whole number", key);
    *number = (int)QD_CLAMP(json_integer_value(value), INT_MIN, INT_MAX);
    return QD_OK;
}

static qd_status read_type(const json_t *bfp, qd_block_format *format, qd_error *err)
{
    if (json_object_get(bfp, "mantissa_bits") || json_object_get(bfp, "exponent_bits") ||
        json_object_get(bfp, "box_size"))
        return qd_fail(err, QD_INVALID_CONFIG, "a 'type' has its own 'mantissa_bits', 'exponent_bits' and 'box_size'");
    const char *names[QD_BLOCK_BFP_TYPES + 1] = {0};
    for (size_t i = 0; i < QD_BLOCK_BFP_TYPES; i++)
        names[i] = qd_block_format_at(i)->name;
    int index;
    QD_TRY(qd_settings_match_word(json_object_get(bfp, "type"), &(qd_choice){"type", names}, &index, err));
    *format = *qd_block_format_at((size_t)index);
    return QD_OK;
}

static qd_status read_custom(const json_t *bfp, qd_block_format *format, qd_error *err)
{
    if (!json_object_get(bfp, "mantissa_bits"))
        return qd_fail(err, QD_INVALID_CONFIG, "it needs 'mantissa_bits' or a 'type'");
    int mantissa_bits = 0;
    int exponent_bits = USUAL_EXPONENT_BITS;
    int box_size = USUAL_BOX_SIZE;
    QD_TRY(read_number(bfp, "mantissa_bits", &mantissa_bits, err));
    QD_TRY(read_number(bfp, "exponent_bits", &exponent_bits, err));
    QD_TRY(read_number(bfp, "box_size", &box_size, err));
    if (box_size < 1)
        return qd_fail(err, QD_INVALID_CONFIG, "'box_size' must be at least 1");
    *format = qd_block_custom(mantissa_bits, exponent_bits, (size_t)box_size);
    return qd_block_check(format, QD_INVALID_CONFIG, err);
}

static qd_status read_bfp(qd_variant *variant, json_t *bfp, qd_error *err)
{
    if (!json_is_object(bfp))
        return qd_fail(err, QD_INVALID_CONFIG, "it must be an object, like {\"mantissa_bits\": 5, \"box_size\": 32}");
    QD_TRY(qd_settings_check_keys(
        bfp, QD_WORDS("type", "mantissa_bits", "exponent_bits", "box_size", "axis", "rounding"), err));
    QD_TRY((json_object_get(bfp, "type") ? read_type : read_custom)(bfp, &variant->format, err));

    int index;
    QD_TRY(qd_settings_read_choice(bfp, &(qd_choice){"rounding", qd_block_rounding_names}, &index, err));
    variant->format.rounding = (qd_block_rounding)index;
    variant->bfp = bfp;
    variant->has_axis = json_object_get(bfp, "axis") != NULL;
    variant->axis = 0;
    QD_TRY(read_number(bfp, "axis", &variant->axis, err));
    if (variant->axis < -QD_MAX_RANK || variant->axis >= QD_MAX_RANK)
        return qd_fail(err, QD_INVALID_CONFIG, "'axis' must be from %d to %d", -QD_MAX_RANK, QD_MAX_RANK - 1);
    return QD_OK;
}

qd_status qd_variant_read(qd_variant *variant, json_t *object, qd_error *err)
{
    json_t *activations = json_object_get(object, "activations");
    int index = variant->keeps_activations;
    if (activations)
        QD_TRY(
            qd_settings_match_word(activations, &(qd_choice){"activations", QD_WORDS("round", "keep")}, &index, err));
    variant->keeps_activations = index != 0;
    if (json_object_get(object, "bfp"))
        QD_TRY_IN(read_bfp(variant, json_object_get(object, "bfp"), err), err, "bfp");
    return QD_OK;
}
