#include "ref/stage/operand.h"

#include "base/numeric.h"
#include "ref/format/quantize.h"

ALWAYS_INLINE Amax measure(Intervals row, int count) {
    double nominal = 0;
    float lo = 0, hi = 0;
#pragma omp simd reduction(max : lo, nominal, hi)
    for (int i = 0; i < count; i++) {
        float near = MAX(row.lo[i], -row.hi[i]), far = MAX(-row.lo[i], row.hi[i]);
        lo = MAX(lo, near);
        hi = MAX(hi, far);
        nominal = greater(nominal, fabs(row.nominal[i]));
    }
    return (Amax){lo, nominal, hi};
}

Amax amax_of(Intervals row, int count) {
    return measure(row, count);
}

Amax amax_merge(Amax a, Amax b) {
    return (Amax){greater(a.lo, b.lo), greater(a.nominal, b.nominal), greater(a.hi, b.hi)};
}

ALWAYS_INLINE Amax with_floor(Amax amax, const Recipe *recipe) {
    return amax_merge(amax, (Amax){recipe->scale_floor, recipe->scale_floor, recipe->scale_floor});
}

/* Where the block's maximum straddles a boundary, the result is the hull over every scale in reach. */
ALWAYS_INLINE void quantize_mx_block(Intervals block, Element element, Grid grid, ScaleRule rule,
                                     const Recipe *recipe) {
    Amax amax = with_floor(measure(block, MX_BLOCK), recipe);
    double least = mx_scale(element, rule, amax.lo),
           most = amax.hi == amax.lo ? least : mx_scale(element, rule, amax.hi);
    double nominal = least == most ? least : mx_scale(element, rule, amax.nominal), reciprocal = 1 / nominal;
    double lo[MX_BLOCK], hi[MX_BLOCK];
#pragma omp simd
    for (int i = 0; i < MX_BLOCK; i++)
        lo[i] = hi[i] = block.nominal[i] = round_to_grid(grid, block.nominal[i] * reciprocal) * nominal;
    double scale = least;
    while (scale <= most) {
        reciprocal = 1 / scale;
#pragma omp simd
        for (int i = 0; i < MX_BLOCK; i++) {
            lo[i] = lesser(lo[i], round_to_grid(grid, block.lo[i] * reciprocal) * scale);
            hi[i] = greater(hi[i], round_to_grid(grid, block.hi[i] * reciprocal) * scale);
        }
        scale *= 2;
    }
#pragma omp simd
    for (int i = 0; i < MX_BLOCK; i++) {
        block.lo[i] = (float)lo[i];
        block.hi[i] = (float)hi[i];
    }
}

/* Codes are the rounded ends of [lo, hi] / divisor, and values are codes × scale. With `apart`, the intervals hold only
 * what other codes would change, and leave the scale's own error to the product. */
ALWAYS_INLINE void quantize_scaled(Intervals row, int count, Grid grid, Amax divisor, Amax scale, bool apart) {
    double least_factor = 1 / divisor.hi, most_factor = 1 / divisor.lo;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double code = round_to_grid(grid, row.nominal[i] / divisor.nominal), nominal = code * scale.nominal;
        double lo = lesser(code, round_to_grid(grid, row.lo[i] * (row.lo[i] < 0 ? most_factor : least_factor)));
        double hi = greater(code, round_to_grid(grid, row.hi[i] * (row.hi[i] < 0 ? least_factor : most_factor)));
        row.nominal[i] = nominal;
        row.lo[i] = (float)(apart ? nominal + (lo - code) * scale.hi : lo * (lo < 0 ? scale.hi : scale.lo));
        row.hi[i] = (float)(apart ? nominal + (hi - code) * scale.hi : hi * (hi < 0 ? scale.lo : scale.hi));
    }
}

ALWAYS_INLINE void quantize_static(Intervals row, int count, Grid grid, double scale) {
    double slack = scale == binade(scale) ? 0 : 4 * EPSILON; /* dividing by a power of two is exact */
    quantize_scaled(row, count, grid, (Amax){scale * (1 - slack), scale, scale * (1 + slack)},
                    (Amax){scale, scale, scale}, false);
}

/* As for MX, the hull over every scale in reach. Some quantisers raise a subnormal scale to the least normal one. */
ALWAYS_INLINE void quantize_two_level_block(Intervals block, Grid grid, const Quantizer *quantizer,
                                            const Recipe *recipe) {
    Grid scales = grid_of(quantizer->format->scale, TIES_EVEN);
    Amax amax = with_floor(measure(block, LEAST_BLOCK), recipe);
    double per_scale = 1 / (grid.max * quantizer->static_scale),
           usual = round_to_grid(scales, amax.nominal * per_scale);
    double scale = lesser(usual, round_to_grid(scales, amax.lo * per_scale * (1 - 4 * EPSILON)));
    double most = greater(scales.least_normal, round_to_grid(scales, amax.hi * per_scale * (1 + 4 * EPSILON)));
    struct {
        double nominal[LEAST_BLOCK];
        float lo[LEAST_BLOCK], hi[LEAST_BLOCK];
    } given, tried;
    for (int i = 0; i < LEAST_BLOCK; i++) {
        given.nominal[i] = block.nominal[i];
        given.lo[i] = block.lo[i];
        given.hi[i] = block.hi[i];
        block.lo[i] = scale > 0 ? INFINITY : 0;
        block.hi[i] = -block.lo[i];
        block.nominal[i] = 0;
    }
    scale = greater(scale, grid_step(scales, 0));
    while (scale <= most) {
        tried = given;
        double whole = (float)(scale * quantizer->static_scale);
        quantize_scaled((Intervals){tried.nominal, tried.lo, tried.hi}, LEAST_BLOCK, grid,
                        (Amax){whole * (1 - 4 * EPSILON), whole, whole * (1 + 4 * EPSILON)},
                        (Amax){whole, whole, whole}, false);
        for (int i = 0; i < LEAST_BLOCK; i++) {
            block.nominal[i] = scale == usual ? tried.nominal[i] : block.nominal[i];
            block.lo[i] = MIN(block.lo[i], tried.lo[i]);
            block.hi[i] = MAX(block.hi[i], tried.hi[i]);
        }
        scale += grid_step(scales, scale);
    }
}

ALWAYS_INLINE void quantize_dynamic(Operand *operand, Intervals row, int count, Grid grid, Amax amax) {
    amax = amax_merge(with_floor(amax, operand->recipe), (Amax){0x1p-117, 0x1p-117, 0x1p-117});
    Amax scale = {amax.lo * (1 - 4 * EPSILON) / grid.max, (float)(amax.nominal / grid.max),
                  amax.hi * (1 + 4 * EPSILON) / grid.max};
    if (precision_rounds(operand->recipe->dequant)) { /* each value is then rounded on its own */
        quantize_scaled(row, count, grid, scale, scale, false);
        return;
    }
    quantize_scaled(row, count, grid, scale, scale, true);
    operand->largest_code = operand->scale_count ? grid.max : 0;
    operand->scale = operand->scale_count ? 1 : (float)scale.nominal;
    double error = greater(scale.hi - scale.nominal, scale.nominal - scale.lo) / scale.nominal;
    operand->scale_errors[operand->scale_count++] = (float)error;
    operand->largest_scale_error = greater(operand->largest_scale_error, error);
}

ALWAYS_INLINE void quantize_row(Operand *operand, Intervals row, int count, const Quantizer *quantizer) {
    const Recipe *recipe = operand->recipe;
    const Format *format = quantizer->format;
    Element element = format->code == ELEMENT_E4M3FN && recipe->fp8 == FP8_FNUZ ? ELEMENT_E4M3FNUZ : format->code;
    Grid grid = grid_of(element, recipe->ties);
    if (format_is_mx(format)) {
        for (int start = 0; start < count; start += MX_BLOCK)
            quantize_mx_block(intervals_at(row, start), element, grid, quantizer->rule, recipe);
        return;
    }
    if (quantizer->fp8_max > 0 && format->code == ELEMENT_E4M3FN)
        grid.max = lesser(grid.max, quantizer->fp8_max);
    if (recipe->int8 == OUTPUT_TRUNCATE && element_is_integer(element))
        grid.shortfall = 0.5 - 0x1p-40;
    if (format->scaling == SCALING_STATIC) {
        quantize_static(row, count, grid, quantizer->static_scale);
        operand->scale = (float)quantizer->static_scale;
    } else if (format->scaling == SCALING_TWO_LEVEL) {
        for (int start = 0; start < count; start += LEAST_BLOCK)
            quantize_two_level_block(intervals_at(row, start), grid, quantizer, recipe);
    } else if (format->scaling == SCALING_DYNAMIC) {
        int own = format_scales_tokens(format) ? quantizer->block : format->block;
        int block = operand->scale_block = own ? own : count;
        for (int start = 0; start < count; start += block) {
            Intervals part = intervals_at(row, start);
            int length = MIN(block, count - start);
            Amax amax = format_ties_tokens(format) ? quantizer->tensor_amax : measure(part, length);
            quantize_dynamic(operand, part, length, grid, amax);
        }
    }
    Precision last = format_is_scaled(format) ? recipe->dequant
                     : quantizer->keeps_row   ? PRECISION_NONE
                                              : precision_of(format->code);
    if (precision_rounds(last)) {
        round_row_to(last, row, count);
        operand->scale = 1;
    }
}

ALWAYS_INLINE void list_straddles(Operand *operand, Intervals row, int count) {
    double per_unit = 1 / operand->unit, reach_squares = 0, radius_squares = 0;
    Straddle *straddles = operand->straddles;
    int listed = 0;
    for (int i = 0; i < count; i++) { /* without a branch, which the CPU could not foresee */
        straddles[listed].channel = i;
        listed += row.lo[i] != row.hi[i];
    }
    operand->straddle_count = listed;
    for (Straddle *straddle = straddles; straddle < straddles + listed; straddle++) {
        int i = straddle->channel;
        double radius = ((double)row.hi[i] - row.lo[i]) / 2, shift = row.lo[i] + radius - row.nominal[i];
        double reach = fabs(shift) + radius;
        radius = greater(radius * per_unit, 0x1p-40);
        *straddle = (Straddle){i, (float)(shift * per_unit), (float)radius};
        reach_squares += reach * per_unit * reach * per_unit;
        radius_squares += radius * radius;
    }
    operand->reach_factor = radius_squares > 0 ? reach_squares / radius_squares : 0;
}

/* Returns the width of the widest interval. */
ALWAYS_INLINE double describe_row(Operand *operand, Intervals row, int count) {
    double square_sum = 0, max = 0, grain = INFINITY, widest = 0;
#pragma omp simd reduction(+ : square_sum) reduction(max : max, widest) reduction(min : grain)
    for (int i = 0; i < count; i++) {
        double far = far_end(row.lo[i], row.hi[i]);
        square_sum += far * far;
        max = greater(max, far);
        widest = greater(widest, (double)row.hi[i] - row.lo[i]);
        grain = lesser(grain, grain_of(row.nominal[i]));
    }
    operand->norm = sqrt(square_sum);
    operand->max = max;
    operand->grain = widest > 0 || operand->scale_count ? 0 : grain;
    return widest;
}

ALWAYS_INLINE void operand_quantize_body(Operand *operand, Intervals row, int count, const Quantizer *quantizer) {
    operand->straddle_count = operand->scale_count = 0;
    operand->largest_scale_error = operand->reach_factor = operand->largest_code = 0;
    operand->scale = 1;
    if (!operand->recipe->exact)
        quantize_row(operand, row, count, quantizer);
    double widest = describe_row(operand, row, count);
    operand->unit = operand->max > 0 ? binade(operand->max) : 1;
    if (widest > 0 && !operand->recipe->exact)
        list_straddles(operand, row, count);
}
VECTORISED(extern, operand_quantize, (Operand * operand, Intervals row, int count, const Quantizer *quantizer),
           (operand, row, count, quantizer))

Operand operand_take_part(Operand *whole, Intervals row, int first, int count) {
    Operand part = *whole;
    part.bias_factor = first ? 0 : whole->bias_factor;
    part.split.holds = false;
    for (part.straddle_count = 0; whole->straddle_count && whole->straddles->channel < first + count;
         whole->straddle_count--, whole->straddles++, part.straddle_count++)
        whole->straddles->channel -= first;
    straddles_sort(&part.sorted, part.straddles, part.straddle_count);
    if (whole->scale_count > 1) {
        part.scale_errors += first / whole->scale_block;
        part.scale_count = CEIL_DIV(count, whole->scale_block);
    }
    describe_row(&part, intervals_at(row, first), count);
    return part;
}
