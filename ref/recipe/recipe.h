/* A recipe says where a kernel rounds. docs/reference.md defines the keys. */
#pragma once

#include "base/text.h"
#include "ref/format/quantize.h"
#include "ref/format/rounding.h"

/* From most to least precise. */
typedef enum { PRECISION_F32, PRECISION_FP16, PRECISION_BF16, PRECISION_ANY } Precision;

/* Whether it is known to be a 16-bit type. */
static inline bool precision_rounds(Precision precision) {
    return precision == PRECISION_FP16 || precision == PRECISION_BF16;
}
static inline Precision precision_of(Element half) {
    return half == ELEMENT_FP16 ? PRECISION_FP16 : PRECISION_BF16;
}
/* The type that it rounds to. Where it does not say, that of the layer. */
ALWAYS_INLINE Half precision_half(Precision precision, Element dtype) {
    return half_of(precision == PRECISION_FP16 ? ELEMENT_FP16 : precision == PRECISION_BF16 ? ELEMENT_BF16 : dtype);
}
ALWAYS_INLINE void round_row_to(Precision precision, Intervals row, int count) {
    if (precision_rounds(precision))
        round_row(precision_half(precision, ELEMENT_BF16), row, count);
}

typedef enum { FP8_FN, FP8_FNUZ } Fp8Flavour;
typedef enum { OUTPUT_NEAREST, OUTPUT_TRUNCATE } OutputRounding;

typedef struct {
    Precision gemm1, gate, glu;         /* before GEMM 2: `any` is resolved by search */
    Precision gemm2, weighted, combine; /* after it: `any` is a hull */
    ScaleRule x_rule, mid_rule;
    Ties ties;
    Fp8Flavour fp8;
    double fp8_max;      /* 0: the format's */
    OutputRounding int8; /* how activations become integers */
    double scale_floor;  /* least block maximum that a dynamic or MX scale is made from; 0: none */
    Precision dequant;
    Precision route; /* the routing weights */
    OutputRounding output;
    int bits, promote;
    bool repeatable;
    bool exact; /* nothing is rounded or quantised */
} Recipe;

/* The empty recipe: every key is `any` or has its default. */
Recipe recipe_unknown(void);
bool recipe_parse(Recipe *recipe, const char *text, Error *error);
/* Sets the keys that `text` gives, and leaves the rest. */
bool recipe_amend(Recipe *recipe, const char *text, Error *error);
/* `any` where the two differ and the key allows it; otherwise the one with fewer bits. */
Recipe recipe_covering(const Recipe *a, const Recipe *b);
/* Canonical. Leaves out keys that are `any` or have their default; "any" if nothing is left. */
void recipe_format(const Recipe *recipe, Text *text);
bool recipe_equal(const Recipe *a, const Recipe *b);
/* A sum that is kept in 16 bits has no fp32 result to truncate. */
bool recipe_truncates(const Recipe *recipe);
/* With each `any` replaced by f32 or rceil. */
Recipe recipe_plain(Recipe recipe);
