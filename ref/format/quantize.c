#include "ref/format/quantize.h"

#include "base/numeric.h"
#include "ref/format/rounding.h"

const char *const SCALE_RULE_NAMES[] = {"floor",  "rceil",  "even",   "ceil", "even175",
                                        "near15", "noemax", "rfloor", "any",  NULL};

/* With amax = fraction·2^p, every rule's scale is 2^(p − emax) times this. */
static double rule_factor(const ElementInfo *info, ScaleRule rule, double fraction) {
    double top = binade(info->max), max_fraction = info->max / top;
    switch (rule) {
    case RULE_FLOOR: return 1;
    case RULE_CEIL: return fraction > 1 ? 2 : 1;
    case RULE_EVEN: return fraction >= 2 - 0.5 / (1 << info->mantissa_bits) ? 2 : 1;
    case RULE_EVEN175: return fraction >= 1.75 ? 2 : 1;
    case RULE_NEAR15: return fraction >= 1.5 ? 2 : 1;
    case RULE_NOEMAX: return top;
    case RULE_RFLOOR: return fraction < max_fraction ? 0.5 : 1;
    default: return fraction > max_fraction ? 2 : 1;
    }
}

double mx_scale(Element element, ScaleRule rule, double amax) {
    if (rule == RULE_NOEMAX) /* its one implementation keeps amax off zero */
        amax = greater(amax, 1e-30);
    if (amax < 0x1p-200)
        return 0x1p-127;
    const ElementInfo *info = &ELEMENTS[element];
    double power = binade(amax), scale = power / binade(info->max) * rule_factor(info, rule, amax / power);
    return lesser(0x1p127, greater(0x1p-127, scale));
}

/* It always holds 0. */
typedef struct {
    float least, most;
} Range;

static Range block_range(const float *values, size_t rows, size_t columns, size_t stride) {
    Range range = {0, 0};
    for (size_t row = 0; row < rows; row++)
        for (const float *value = values + row * stride; value < values + row * stride + columns; value++)
            range = (Range){fminf(range.least, *value), fmaxf(range.most, *value)};
    return range;
}

static float amax_in(Range range) {
    return fmaxf(range.most, -range.least);
}

void mx_quantize(const float *values, size_t count, Element element, ScaleRule rule, Ties ties, uint8_t *codes,
                 uint8_t *scales) {
    for (size_t start = 0; start < count; start += MX_BLOCK) {
        double scale = mx_scale(element, rule, amax_in(block_range(values + start, 1, MX_BLOCK, 0)));
        scales[start / MX_BLOCK] = e8m0_encode((float)scale);
        for (size_t i = start; i < start + MX_BLOCK; i++)
            pack_code(element, codes, i, element_encode(element, values[i] / scale, ties, true));
    }
}

static float block_scale(const BlockScheme *scheme, float span) {
    if (scheme->static_scale > 0)
        return scheme->static_scale;
    float scale = fmaxf(span, scheme->least_amax) / scheme->max;
    scale = fmaxf(scheme->tensor_scale > 0 ? scale / scheme->tensor_scale : scale, scheme->least_scale);
    if (scheme->tensor_scale > 0)
        return (float)round_to_grid(grid_of(ELEMENT_E4M3FN, TIES_EVEN), scale);
    if (scheme->power_of_two && scale != binade(scale))
        scale = (float)(2 * binade(scale));
    return scale > 0 ? scale : 1;
}

static unsigned code_for(const BlockScheme *scheme, float value, float scale, float zero) {
    float outer = scheme->tensor_scale > 0 ? scheme->tensor_scale : 1;
    float scaled = !scale ? 0 : scheme->by_reciprocal ? value * (1 / outer / scale) : value / (scale * outer);
    scaled = copysignf(fminf(fabsf(scaled), scheme->max), scaled);
    if (element_is_integer(scheme->element))
        scaled = zero + (scheme->truncates ? truncf : scheme->ties == TIES_AWAY ? roundf : nearbyintf)(scaled);
    return element_encode(scheme->element, scaled, scheme->ties, true);
}

void block_quantize(const float *values, size_t rows, size_t columns, const BlockScheme *scheme, uint8_t *codes,
                    float *scales, uint8_t *zeros) {
    for (size_t top = 0; top < rows; top += scheme->block_rows)
        for (size_t left = 0; left < columns; left += scheme->block_columns) {
            size_t height = MIN(scheme->block_rows, rows - top), width = MIN(scheme->block_columns, columns - left);
            Range range = block_range(values + top * columns + left, height, width, columns);
            float scale = *scales++ = block_scale(scheme, zeros ? range.most - range.least : amax_in(range)), zero = 0;
            if (zeros)
                zero = *zeros++ = (uint8_t)element_encode(scheme->element, -range.least / scale, TIES_EVEN, true);
            for (size_t row = top; row < top + height; row++)
                for (size_t i = row * columns + left; i < row * columns + left + width; i++)
                    pack_code(scheme->element, codes, i, code_for(scheme, values[i], scale, zero));
        }
}
