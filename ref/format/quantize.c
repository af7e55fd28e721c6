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

static float block_amax(const float *values, size_t rows, size_t columns, size_t stride) {
    float amax = 0;
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            amax = fmaxf(amax, fabsf(values[row * stride + column]));
    return amax;
}

void mx_quantize(const float *values, size_t count, Element element, ScaleRule rule, Ties ties, uint8_t *codes,
                 uint8_t *scales) {
    for (size_t start = 0; start < count; start += MX_BLOCK) {
        double scale = mx_scale(element, rule, block_amax(values + start, 1, MX_BLOCK, 0));
        scales[start / MX_BLOCK] = e8m0_encode((float)scale);
        for (size_t i = start; i < start + MX_BLOCK; i++) {
            unsigned code = element_encode(element, values[i] / scale, ties, true);
            if (element == ELEMENT_E2M1)
                codes[i / 2] = (uint8_t)(i % 2 ? codes[i / 2] | code << 4 : code);
            else
                codes[i] = (uint8_t)code;
        }
    }
}

static float fp8_scale(const Fp8Scheme *scheme, float amax) {
    if (scheme->static_scale > 0)
        return scheme->static_scale;
    float scale = fmaxf(fmaxf(amax, scheme->least_amax) / scheme->max, scheme->least_scale);
    if (scheme->power_of_two && scale != binade(scale))
        scale = (float)(2 * binade(scale));
    return scale > 0 ? scale : 1;
}

void fp8_quantize(const float *values, size_t rows, size_t columns, const Fp8Scheme *scheme, uint8_t *codes,
                  float *scales) {
    for (size_t top = 0; top < rows; top += scheme->block_rows)
        for (size_t left = 0; left < columns; left += scheme->block_columns) {
            size_t height = MIN(scheme->block_rows, rows - top), width = MIN(scheme->block_columns, columns - left);
            float scale = fp8_scale(scheme, block_amax(values + top * columns + left, height, width, columns));
            *scales++ = scale;
            for (size_t row = top; row < top + height; row++)
                for (size_t i = row * columns + left; i < row * columns + left + width; i++) {
                    float scaled = scheme->by_reciprocal ? values[i] * (1 / scale) : values[i] / scale;
                    scaled = copysignf(fminf(fabsf(scaled), scheme->max), scaled);
                    codes[i] = (uint8_t)element_encode(scheme->element, scaled, scheme->ties, true);
                }
        }
}
