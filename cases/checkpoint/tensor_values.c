#include "cases/checkpoint/tensor_values.h"

#include "base/text.h"
#include "ref/format/element.h"

#include <stdarg.h>

bool tensor_is_real(const Tensor *tensor) {
    DType type = tensor->dtype;
    return type == DTYPE_F16 || type == DTYPE_BF16 || type == DTYPE_F32 || type == DTYPE_F64;
}

bool tensor_is_whole(const Tensor *tensor) {
    return tensor->dtype == DTYPE_I32 || tensor->dtype == DTYPE_I64;
}

double tensor_value(const Tensor *tensor, size_t index) {
    union {
        uint8_t u8;
        uint16_t u16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } element = {.i64 = 0};
    size_t size = dtype_size(tensor->dtype);
    memcpy(&element, (const char *)tensor->data + index * size, size);
    switch (tensor->dtype) {
    case DTYPE_I32: return element.i32;
    case DTYPE_I64: return (double)element.i64;
    case DTYPE_F8_E4M3: return element_decode(ELEMENT_E4M3FN, element.u8);
    case DTYPE_F16: return element_decode(ELEMENT_FP16, element.u16);
    case DTYPE_BF16: return bf16_to_float(element.u16);
    case DTYPE_F32: return element.f32;
    case DTYPE_F64: return element.f64;
    default: return e8m0_decode(element.u8);
    }
}

void tensor_floats(const Tensor *tensor, size_t first, int count, float *values) {
    const uint8_t *bytes = tensor->data;
    if (tensor->dtype == DTYPE_U8 || tensor->dtype == DTYPE_F8_E8M0)
        for (int i = 0; i < count; i++)
            values[i] = e8m0_decode(bytes[first + i]);
    else
        for (int i = 0; i < count; i++)
            values[i] = (float)tensor_value(tensor, first + i);
}

size_t tensor_columns(const Tensor *tensor) {
    return tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
}

size_t tensor_rows(const Tensor *tensor) {
    return tensor_columns(tensor) ? tensor_elements(tensor) / tensor_columns(tensor) : 0;
}

void tensor_describe(const Tensor *tensor, Text *text) {
    text_printf(text, "%s [", dtype_name(tensor->dtype));
    for (int i = 0; i < tensor->rank; i++)
        text_printf(text, "%s%zu", i ? "," : "", tensor->shape[i]);
    text_printf(text, "]");
}

bool tensor_has_rows(const Tensor *tensor, size_t rows, size_t columns) {
    size_t leading = 1;
    for (int i = 0; i < tensor->rank && leading != rows; i++)
        leading *= tensor->shape[i];
    return leading == rows && tensor_elements(tensor) == rows * columns;
}

bool tensor_mismatch(const Tensor *tensor, Error *error, const char *expected, ...) {
    char wanted[256];
    va_list arguments;
    va_start(arguments, expected);
    vsnprintf(wanted, sizeof wanted, expected, arguments);
    va_end(arguments);
    Text shape = {0};
    tensor_describe(tensor, &shape);
    error_format(error, "tensor '%.200s' is %s; expected %s", tensor->name, text_string(&shape), wanted);
    text_free(&shape);
    return false;
}
