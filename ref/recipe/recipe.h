/* A recipe says where a kernel rounds. docs/reference.md defines the keys. */
#pragma once

#include "base/text.h"
#include "ref/format/quantize.h"
#include "ref/recipe/precision.h"

typedef enum { FP8_FN, FP8_FNUZ } Fp8Flavour;
typedef enum { OUTPUT_NEAREST, OUTPUT_TRUNCATE } OutputRounding;
typedef enum { BIAS_EARLY, BIAS_LATE } BiasPlace;
typedef enum { TERMS_PLAIN, TERMS_FP8 } TermStorage;

typedef struct {
    Precision gemm1, gate, glu;         /* before GEMM 2: `any` is resolved by search */
    Precision gemm2, weighted, combine; /* after it: `any` is a hull */
    ScaleRule x_rule, mid_rule;
    Ties ties;
    Fp8Flavour fp8;
    double fp8_max;         /* 0: the format's */
    double mid_max;         /* 0: the same for Q(m) */
    double scale_floor;     /* least block maximum that a dynamic or MX scale is made from; 0: none */
    int x_block, mid_block; /* the columns that share a dynamic scale; 0: as the format says */
    OutputRounding int8;    /* how activations become integers */
    Precision dequant;
    Precision route; /* the routing weights */
    OutputRounding output;
    BiasPlace bias;
    TermStorage terms;
    int tile;    /* channels of GEMM 2 that make one term of the sum; 0: all */
    int split_k; /* GEMM 1's partial sums in 16 bits; 0 or 1: none */
    int sigmoid_bits;
    int bits, promote;
    bool class; /* any step may be rounded to the layer's type, or not */
    bool repeatable;
    bool exact;   /* nothing is rounded or quantised */
    bool settled; /* no key: Q(m) is taken to be its nominal value, which leaves the errors that come after it */
} Recipe;

/* The empty recipe: every key is `any` or has its default. */
Recipe recipe_unknown(void);
Recipe recipe_exact(void);
bool recipe_parse(Recipe *recipe, const char *text, Error *error);
/* `any` where the two differ and the key allows it; otherwise the one with fewer bits. */
Recipe recipe_covering(const Recipe *a, const Recipe *b);
/* Canonical. Leaves out keys that are `any` or have their default; "any" if nothing is left. */
void recipe_format(const Recipe *recipe, Text *text);
bool recipe_equal(const Recipe *a, const Recipe *b);
/* A sum that is kept in 16 bits has no fp32 result to truncate. */
bool recipe_truncates(const Recipe *recipe);
/* Whether it says anything of the kernel's arithmetic. */
bool recipe_is_declared(const Recipe *recipe);
/* Whether it leaves Q(m) so uncertain that the envelope alone is too wide to tell. */
bool recipe_is_coarse(const Recipe *recipe);
bool recipe_has_fp16_stage(const Recipe *recipe);
/* The class of kernels that quantise as this one does. */
Recipe recipe_class(const Recipe *recipe);
/* Whether the reference can take both through one pass. */
bool recipes_share_pass(const Recipe *a, const Recipe *b);
/* With each `any` replaced by f32 or rceil. */
Recipe recipe_plain(Recipe recipe);
