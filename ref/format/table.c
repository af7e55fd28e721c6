#include "ref/format/table.h"

#include "base/names.h"
#include "base/numeric.h"

#define UNSCALED(element) .code = (element), .scale = ELEMENT_F32, .block_rows = 1, .multiple = 1
#define SCALED(element, how, rows, columns)                                                                            \
    .code = (element), .scaling = (how), .scale = ELEMENT_F32, .block_rows = (rows), .block = (columns), .multiple = 1
#define DYNAMIC(element, rows, columns) SCALED(element, SCALING_DYNAMIC, rows, columns)
#define BLOCKS(element, how, scale_element, columns)                                                                   \
    .code = (element), .scaling = (how), .scale = (scale_element), .block_rows = 1, .block = (columns),                \
    .multiple = (columns)
#define MX(element) BLOCKS(element, SCALING_MX, ELEMENT_E8M0, MX_BLOCK)
#define GROUPS(element, columns) BLOCKS(element, SCALING_DYNAMIC, ELEMENT_BF16, columns)
#define NVFP4 BLOCKS(ELEMENT_E2M1, SCALING_TWO_LEVEL, ELEMENT_E4M3FN, LEAST_BLOCK), .has_tensor_scale = true

const Format WEIGHT_FORMATS[] = {
    {"mxfp4", MX(ELEMENT_E2M1), .fast = FAST_MXFP4, .is_basic = true},
    {"mxfp8", MX(ELEMENT_E4M3FN), .fast = FAST_E4M3, .is_basic = true},
    {"fp8_tensor", DYNAMIC(ELEMENT_E4M3FN, ALL_ROWS, 0), .fast = FAST_E4M3, .is_basic = true},
    {"fp8_channel", DYNAMIC(ELEMENT_E4M3FN, 1, 0), .fast = FAST_E4M3, .is_basic = true},
    {"fp8_block", DYNAMIC(ELEMENT_E4M3FN, FP8_BLOCK, FP8_BLOCK), .fast = FAST_E4M3, .is_basic = true},
    {"bf16", UNSCALED(ELEMENT_BF16), .fast = FAST_BF16, .is_basic = true},
    {"fp16", UNSCALED(ELEMENT_FP16)},
    {"mxfp6_e2m3", MX(ELEMENT_E2M3)},
    {"mxfp6_e3m2", MX(ELEMENT_E3M2)},
    {"nvfp4", NVFP4},
    {"int4_channel", ELEMENT_INT4, SCALING_DYNAMIC, ELEMENT_F32, .block_rows = 1, .multiple = 2},
    {"int4_g32", GROUPS(ELEMENT_INT4, 32)},
    {"int4_g64", GROUPS(ELEMENT_INT4, 64)},
    {"int4_g128", GROUPS(ELEMENT_INT4, 128)},
    {"uint4_g32", GROUPS(ELEMENT_UINT4, 32), .has_zeros = true},
    {"uint4_g64", GROUPS(ELEMENT_UINT4, 64), .has_zeros = true},
    {"uint4_g128", GROUPS(ELEMENT_UINT4, 128), .has_zeros = true},
    {"int8_tensor", DYNAMIC(ELEMENT_INT8, ALL_ROWS, 0)},
    {"int8_channel", DYNAMIC(ELEMENT_INT8, 1, 0)},
    {"int8_block", DYNAMIC(ELEMENT_INT8, 128, 128)},
    {0},
};

const Format ACTIVATION_FORMATS[] = {
    {"bf16", UNSCALED(ELEMENT_BF16), .is_basic = true},
    {"fp8_static", SCALED(ELEMENT_E4M3FN, SCALING_STATIC, ALL_ROWS, 0), .is_basic = true},
    {"fp8_tensor", DYNAMIC(ELEMENT_E4M3FN, ALL_ROWS, 0), .is_basic = true},
    {"fp8_token", DYNAMIC(ELEMENT_E4M3FN, 1, 0), .is_basic = true},
    {"fp8_block", DYNAMIC(ELEMENT_E4M3FN, 1, FP8_BLOCK), .is_basic = true},
    {"mxfp8", MX(ELEMENT_E4M3FN), .is_basic = true},
    {"mxfp4", MX(ELEMENT_E2M1), .is_basic = true},
    {"auto", DYNAMIC(ELEMENT_E4M3FN, 1, 0), .is_basic = true}, /* tokens for it are generated as for fp8_token */
    {"fp16", UNSCALED(ELEMENT_FP16)},
    {"mxfp6_e2m3", MX(ELEMENT_E2M3)},
    {"mxfp6_e3m2", MX(ELEMENT_E3M2)},
    {"nvfp4", NVFP4},
    {"int8_tensor", DYNAMIC(ELEMENT_INT8, ALL_ROWS, 0)},
    {"int8_token", DYNAMIC(ELEMENT_INT8, 1, 0)},
    {"int8_block", DYNAMIC(ELEMENT_INT8, 1, 128)},
    {"int8_g32", DYNAMIC(ELEMENT_INT8, 1, 32)},
    {0},
};
_Static_assert(MAX(COUNT_OF(WEIGHT_FORMATS), COUNT_OF(ACTIVATION_FORMATS)) <= MOST_NAMED_ROWS,
               "a set of formats is one bit for each row");

const Format *format_find(const Format *table, const char *name) {
    int index = names_find(NAMES_OF(table), name);
    return index < 0 ? NULL : &table[index];
}

bool format_choose(const Format *table, const char *what, const char *name, const Format **format, Error *error) {
    int index = 0;
    if (!names_choose(NAMES_OF(table), what, name, &index, error))
        return false;
    *format = &table[index];
    return true;
}

size_t weight_row_bytes(const Format *format, int columns) {
    return (size_t)columns * ELEMENTS[format->code].bits / 8;
}

int weight_row_scales(const Format *format, int columns) {
    return format->block ? CEIL_DIV(columns, format->block) : 1;
}
