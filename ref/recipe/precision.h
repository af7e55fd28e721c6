/* What a recipe says of one stage: the type that its result is rounded to, and how. */
#pragma once

#include "ref/format/rounding.h"

typedef enum {
    PRECISION_F32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_NONE, /* as F32, but not even 16-bit activations are rounded to their type */
    PRECISION_FP16_AWAY,
    PRECISION_BF16_AWAY,
    PRECISION_FP16_TRUNCATE,
    PRECISION_BF16_TRUNCATE,
    PRECISION_ANY
} Precision;
/* From a type's plain precision to the others. */
enum { TO_AWAY = PRECISION_FP16_AWAY - PRECISION_FP16, TO_TRUNCATE = PRECISION_FP16_TRUNCATE - PRECISION_FP16 };

/* Whether it is known to be a 16-bit type. */
static inline bool precision_rounds(Precision precision) {
    return precision != PRECISION_F32 && precision != PRECISION_NONE && precision != PRECISION_ANY;
}
static inline bool precision_truncates(Precision precision) {
    return precision == PRECISION_FP16_TRUNCATE || precision == PRECISION_BF16_TRUNCATE;
}
static inline Precision precision_of(Element half) {
    return half == ELEMENT_FP16 ? PRECISION_FP16 : PRECISION_BF16;
}
/* The type that it rounds to. Where it does not say, that of the layer. */
static inline Element precision_type(Precision precision, Element dtype) {
    bool is_fp16 =
        precision == PRECISION_FP16 || precision == PRECISION_FP16_AWAY || precision == PRECISION_FP16_TRUNCATE;
    return is_fp16 ? ELEMENT_FP16 : precision_rounds(precision) ? ELEMENT_BF16 : dtype;
}
ALWAYS_INLINE Rounding precision_rounding(Precision precision, Element dtype) {
    bool away = precision == PRECISION_FP16_AWAY || precision == PRECISION_BF16_AWAY;
    return (Rounding){half_of(precision_type(precision, dtype)), away ? 1 + 0x1p-50 : 1,
                      precision_truncates(precision) ? 0.5 - 0x1p-30 : 0};
}
/* The largest share of a value that it can change. */
static inline double precision_error(Precision precision, Element dtype) {
    bool may_round = precision_rounds(precision) || precision == PRECISION_ANY;
    return may_round * half_of(precision_type(precision, dtype)).relative_step /
           (precision_truncates(precision) ? 1 : 2);
}

/* These do nothing unless it is known to round. */
ALWAYS_INLINE double round_to(Precision precision, double value) {
    return precision_rounds(precision) ? round_as(precision_rounding(precision, ELEMENT_BF16), value) : value;
}
ALWAYS_INLINE void round_row_to(Precision precision, Intervals row, int count) {
    if (precision_rounds(precision))
        round_row(precision_rounding(precision, ELEMENT_BF16), row, count);
}
