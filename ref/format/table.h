/* The formats of weights and activations, as rows. Code asks a row what it is, and does not test its name.
 *
 *     value = (decode(code) − the block's zero) × the block's scale × the tensor's scale
 */
#pragma once

#include "base/error.h"
#include "ref/format/element.h"

enum { LEAST_BLOCK = 16, MX_BLOCK = 32, FP8_BLOCK = 128, ALL_ROWS = 1 << 30 };

/* How a quantiser comes by its scales. */
typedef enum {
    SCALING_NONE,
    SCALING_STATIC,   /* the layer's */
    SCALING_DYNAMIC,  /* the block's largest magnitude over the largest code */
    SCALING_MX,       /* a power of two, by a ScaleRule */
    SCALING_TWO_LEVEL /* as dynamic, but over a static scale of the tensor, and rounded to `scale` */
} Scaling;

/* Tuned loops that give the same values as the plain decoder. */
typedef enum { FAST_NONE, FAST_MXFP4, FAST_E4M3, FAST_BF16 } FastPath;

typedef struct {
    const char *name;
    Element code;
    Scaling scaling;
    Element scale;         /* in which kernels hold scales, so that generated ones are exact in it */
    int block_rows, block; /* what shares a scale; a `block` is a multiple of LEAST_BLOCK, or 0 for the whole row */
    int multiple;          /* of which a row's length must be one; a power of two */
    FastPath fast;
    bool has_zeros, has_tensor_scale;
    bool is_basic; /* every subject knows its name; any other is sent only to those that list it as a feature */
} Format;

/* Each ends with a row that has no name. */
extern const Format WEIGHT_FORMATS[], ACTIVATION_FORMATS[];

/* The rows that defaults, models and faults name. A new row needs no such name. */
#define WEIGHTS_MXFP4 (&WEIGHT_FORMATS[0])
#define WEIGHTS_MXFP8 (&WEIGHT_FORMATS[1])
#define WEIGHTS_FP8_TENSOR (&WEIGHT_FORMATS[2])
#define WEIGHTS_FP8_CHANNEL (&WEIGHT_FORMATS[3])
#define WEIGHTS_FP8_BLOCK (&WEIGHT_FORMATS[4])
#define WEIGHTS_BF16 (&WEIGHT_FORMATS[5])
#define ACTIVATIONS_BF16 (&ACTIVATION_FORMATS[0])
#define ACTIVATIONS_FP8_STATIC (&ACTIVATION_FORMATS[1])
#define ACTIVATIONS_FP8_TENSOR (&ACTIVATION_FORMATS[2])
#define ACTIVATIONS_FP8_TOKEN (&ACTIVATION_FORMATS[3])
#define ACTIVATIONS_FP8_BLOCK (&ACTIVATION_FORMATS[4])
#define ACTIVATIONS_MXFP8 (&ACTIVATION_FORMATS[5])
#define ACTIVATIONS_MXFP4 (&ACTIVATION_FORMATS[6])
/* The kernel says for each call; the reference needs one of the others. */
#define ACTIVATIONS_AUTO (&ACTIVATION_FORMATS[7])
#define ACTIVATIONS_FP16 (&ACTIVATION_FORMATS[8])

/* NULL if the table has no such row. */
const Format *format_find(const Format *table, const char *name);
bool format_choose(const Format *table, const char *what, const char *name, const Format **format, Error *error);

static inline bool format_is_scaled(const Format *format) {
    return format->scaling != SCALING_NONE;
}
static inline bool format_is_mx(const Format *format) {
    return format->scaling == SCALING_MX;
}
static inline bool format_has_ordinary_scales(const Format *format) {
    return format_is_scaled(format) && !format_is_mx(format);
}
/* Whether activations in it have one dynamic scale for each token. */
static inline bool format_scales_tokens(const Format *format) {
    return format->scaling == SCALING_DYNAMIC && format->block_rows == 1 && !format->block;
}
/* Whether activations in it need scales that come with the layer. */
static inline bool format_has_static_scale(const Format *format) {
    return format->scaling == SCALING_STATIC || format->has_tensor_scale;
}
/* Whether activations in it make one token's result depend on the others. */
static inline bool format_ties_tokens(const Format *format) {
    return format->scaling == SCALING_DYNAMIC && format->block_rows == ALL_ROWS;
}

/* A row of `columns` weights is its packed codes, and one scale for each block: 1 if the format has none. */
size_t weight_row_bytes(const Format *format, int columns);
int weight_row_scales(const Format *format, int columns);
