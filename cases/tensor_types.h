/* How the protocol and moecheck's own files hold each element. */
#pragma once

#include "base/message/message.h"
#include "ref/format/element.h"

/* Codes that safetensors has no type for are packed into bytes. */
static inline DType element_dtype(Element element) {
    switch (element) {
    case ELEMENT_BF16: return DTYPE_BF16;
    case ELEMENT_FP16: return DTYPE_F16;
    case ELEMENT_F32: return DTYPE_F32;
    case ELEMENT_E4M3FN: return DTYPE_F8_E4M3;
    case ELEMENT_INT8: return DTYPE_I8;
    default: return DTYPE_U8;
    }
}
