#include "api/inference/datatype.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/float16.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors cross the wire as they lie in memory");

const char *qd_datatype_name(qd_dtype dtype)
{
    static const char *const names[] = {
        [QD_UNTYPED] = "UNKNOWN", [QD_BOOL] = "BOOL", [QD_U8] = "UINT8",  [QD_U16] = "UINT16", [QD_U32] = "UINT32",
        [QD_U64] = "UINT64",      [QD_I8] = "INT8",   [QD_I16] = "INT16", [QD_I32] = "INT32",  [QD_I64] = "INT64",
        [QD_F16] = "FP16",        [QD_BF16] = "BF16", [QD_F32] = "FP32",  [QD_F64] = "FP64",
    };
    return names[dtype];
}

static bool set_float(qd_tensor *tensor, size_t index, double number)
{
    switch (tensor->dtype) {
    case QD_F16:
        ((uint16_t *)tensor->data)[index] = qd_f16_encode((float)number);
        break;
    case QD_BF16:
        ((uint16_t *)tensor->data)[index] = qd_bf16_encode((float)number);
        break;
    case QD_F32:
        ((float *)tensor->data)[index] = (float)number;
        break;
    default:
        ((double *)tensor->data)[index] = number;
    }
    /* JSON has no infinities, so one here is an overflow. */
    return isfinite(qd_tensor_number(tensor, index));
}

static bool set_integer(qd_tensor *tensor, size_t index, int64_t number)
{
    size_t bytes = qd_dtype_bytes(tensor->dtype);
    memcpy((char *)tensor->data + index * bytes, &number, bytes);
    if (tensor->dtype == QD_BOOL)
        return number == 0 || number == 1;
    return (number >= 0 || qd_dtype_is_signed(tensor->dtype)) && qd_tensor_int(tensor, index) == number;
}

bool qd_element_from_json(qd_tensor *tensor, size_t index, const json_t *value)
{
    if (json_is_boolean(value))
        return tensor->dtype == QD_BOOL && set_integer(tensor, index, json_is_true(value));
    if (!json_is_number(value))
        return false;
    if (qd_dtype_is_float(tensor->dtype))
        return set_float(tensor, index, json_number_value(value));
    if (json_is_integer(value))
        return set_integer(tensor, index, json_integer_value(value));

    /* Some clients write every number as 1.0. Up to 2^53, that is still exact. */
    double number = json_real_value(value);
    return number == trunc(number) && fabs(number) <= 0x1p53 && set_integer(tensor, index, (int64_t)number);
}

enum {
    ELEMENT_BYTES = 32
};

static const char *format_element(const qd_tensor *tensor, size_t index, char text[ELEMENT_BYTES])
{
    if (tensor->dtype == QD_BOOL)
        return qd_tensor_int(tensor, index) ? "true" : "false";
    if (qd_dtype_is_float(tensor->dtype)) {
        double number = qd_tensor_number(tensor, index);
        if (!isfinite(number))
            return "null";
        snprintf(text, ELEMENT_BYTES, "%.*g", tensor->dtype == QD_F64 ? 17 : 9, number);
    } else if (tensor->dtype == QD_U64) {
        snprintf(text, ELEMENT_BYTES, "%" PRIu64, ((const uint64_t *)tensor->data)[index]);
    } else {
        snprintf(text, ELEMENT_BYTES, "%" PRId64, qd_tensor_int(tensor, index));
    }
    return text;
}

void qd_elements_to_json(const qd_tensor *tensor, qd_bytes *text)
{
    size_t count = qd_tensor_count(tensor);
    qd_bytes_append_text(text, "[");
    for (size_t i = 0; i < count && !text->failed; i++) {
        char element[ELEMENT_BYTES];
        qd_bytes_append_text(text, i > 0 ? "," : "");
        qd_bytes_append_text(text, format_element(tensor, i, element));
    }
    qd_bytes_append_text(text, "]");
}
