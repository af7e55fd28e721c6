#include "ref/stage/combine.h"

#include "base/numeric.h"
#include "ref/stage/chain.h"

enum { STRIP = 256 };

/* Running totals for a strip of columns. */
typedef struct {
    double nominal[STRIP], lo[STRIP], hi[STRIP];
    double positive[STRIP], negative[STRIP]; /* the furthest that a partial sum can go each way */
    double grain[STRIP];                     /* divides every value that a term can take */
    double zeros[STRIP];                     /* tiles that add exactly nothing, and so cause no rounding */
    double term_ulps[STRIP], ulp_squares[STRIP], squares[STRIP];
} Totals;

/* An interval that may or may not have been rounded. A settled one stands for values close by, which round anywhere. */
ALWAYS_INLINE void round_strip(double *restrict nominal, double *restrict lo, double *restrict hi, int count,
                               Precision precision, Rounding way, bool settled) {
    if (settled && (precision_rounds(precision) || precision == PRECISION_ANY)) {
        for (int i = 0; i < count; i++) {
            double error = (0.5 + way.shortfall) * way.half.relative_step * far_end(lo[i], hi[i]) + way.half.least_step;
            nominal[i] = precision_rounds(precision) ? round_as(way, nominal[i]) : nominal[i];
            lo[i] -= error;
            hi[i] += error;
        }
    } else if (precision_rounds(precision)) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            nominal[i] = round_as(way, nominal[i]);
            lo[i] = round_as(way, lo[i]);
            hi[i] = round_as(way, hi[i]);
        }
    } else if (precision == PRECISION_ANY) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            lo[i] = lesser(lo[i], round_half(way.half, lo[i]));
            hi[i] = greater(hi[i], round_half(way.half, hi[i]));
        }
    }
}

/* E4M3 under a power of two for each block of up to 32, which does not saturate. The scale changes only which values
 * are subnormal, and their steps are at most 2^-16 of the block's largest. */
static void store_as_fp8(double *nominal, double *lo, double *hi, double *ulp_squares, int count, bool settled) {
    Rounding way = {{0x1p-3, 0, INFINITY}, 1, 0};
    for (int start = 0; start < count; start += MX_BLOCK) {
        int end = MIN(count, start + MX_BLOCK);
        double largest = 0;
        for (int i = start; i < end; i++)
            largest = greater(largest, far_end(lo[i], hi[i]));
        round_strip(nominal + start, lo + start, hi + start, end - start, PRECISION_BF16, way, settled);
        for (int i = start; i < end; i++) {
            double slack = near_end(lo[i], hi[i]) < 0x1p-12 * largest ? 0x1p-16 * largest : 0;
            ulp_squares[i] += 3 * (hi[i] - lo[i]) * (hi[i] - lo[i]) + 12 * slack * slack;
            lo[i] -= slack;
            hi[i] += slack;
        }
    }
}

/* fp32 slack, unless the product is exact. */
ALWAYS_INLINE double product_slack(double product, double weight_error) {
    return fabs(product) * (weight_error + ((float)product == product ? 0 : 2 * EPSILON));
}

ALWAYS_INLINE void add_term(Totals *restrict totals, const Term *term, int start, const Recipe *recipe, Element dtype,
                            int count) {
    Rounding z_way = precision_rounding(recipe->gemm2, dtype), term_way = precision_rounding(recipe->weighted, dtype);
    Half of_z = z_way.half, of_term = term_way.half, of_sum = precision_rounding(recipe->combine, dtype).half;
    Intervals z = intervals_at(term->z, start);
    double weight = term->weight, weight_error = term->weight_error;
    double nominal[STRIP], lo[STRIP], hi[STRIP];
#pragma omp simd
    for (int i = 0; i < count; i++) {
        nominal[i] = z.nominal[i];
        lo[i] = z.lo[i];
        hi[i] = z.hi[i];
    }
    round_strip(nominal, lo, hi, count, recipe->gemm2, z_way, recipe->settled);
    double z_noise = precision_error(recipe->gemm2, dtype) > 0 ? weight : 0;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double a = weight * lo[i], b = weight * hi[i];
        double z_ulp = z_noise * half_ulp(of_z, nominal[i]), term_ulp = half_ulp(of_term, weight * nominal[i]);
        totals->ulp_squares[i] += z_ulp * z_ulp + term_ulp * term_ulp;
        nominal[i] *= weight;
        lo[i] = lesser(a, b) - product_slack(lesser(a, b), weight_error);
        hi[i] = greater(a, b) + product_slack(greater(a, b), weight_error);
    }
    round_strip(nominal, lo, hi, count, recipe->weighted, term_way, recipe->settled);
    if (recipe->terms == TERMS_FP8)
        store_as_fp8(nominal, lo, hi, totals->ulp_squares, count, recipe->settled);
    for (int i = 0; (recipe->class || recipe->tile) && i < count; i++) {
        double size = greater(far_end(lo[i], hi[i]), recipe->class ? fabs(weight) * term->norms[start + i] : 0);
        totals->squares[i] += size * size;
        totals->zeros[i] += size == 0;
    }
    double least_step = precision_rounds(recipe->weighted) && recipe->terms == TERMS_PLAIN;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double grain = lo[i] == hi[i] ? grain_of(lo[i]) : least_step * half_ulp(of_term, near_end(lo[i], hi[i]));
        totals->nominal[i] += nominal[i];
        totals->lo[i] += lo[i];
        totals->hi[i] += hi[i];
        totals->positive[i] += greater(0, hi[i]);
        totals->negative[i] += greater(0, -lo[i]);
        totals->grain[i] = lesser(totals->grain[i], grain);
        totals->term_ulps[i] += half_ulp(of_sum, far_end(lo[i], hi[i]));
    }
}

/* In the class each expert may add two partial sums to the chain, or one for each tile. Before that, the two factors of
 * each product, the partial sum, the routing weight and their product may be rounded, and two of those truncated. */
static double finish_class(Totals *restrict totals, int terms, const Recipe *recipe, Half half, int count,
                           Intervals out) {
    double variance = 0;
    for (int i = 0; i < count; i++) {
        Chain chain = {recipe->tile ? terms + 1 : 2 * terms, 5, far_end(totals->lo[i], totals->hi[i]),
                       totals->squares[i]};
        double lost = half.relative_step * chain.total, slack = chain_error(half, chain) + lost;
        variance += chain_variance(half, chain) + lost * lost / 2;
        out.nominal[i] = totals->nominal[i];
        out.lo[i] = (float)half_below(half, totals->lo[i] - slack);
        out.hi[i] = (float)half_above(half, totals->hi[i] + slack);
    }
    return variance;
}

/* Adding k terms in fp32, in any order, errs by (k − 1)·ε·M, where M bounds every partial sum; or not at all, if they
 * all fit above the grain. Adding them in 16 bits errs by (k − 2)·ulp(M)/2 more, or by the error of a chain if that is
 * less, and by Σ ulp(term)/2 unless they are of that type already. Returns the variance of the roundings to 16 bits. */
ALWAYS_INLINE double finish_strip(Totals *restrict totals, int terms, const Recipe *recipe, Element dtype, int count,
                                  Intervals out) {
    Element sum_type = precision_type(recipe->combine, dtype);
    Half of_sum = half_of(sum_type), of_y = half_of(dtype);
    bool in_half = precision_error(recipe->combine, dtype) > 0 && terms > 1;
    bool is_chain = recipe->tile && !precision_truncates(recipe->combine);
    double f32_additions = MAX(terms - 1, 0), inner_additions = MAX(terms - 2, 0);
    double share = !in_half ? 0 : precision_truncates(recipe->combine) ? 1 : 0.5;
    bool terms_fit = precision_rounds(recipe->weighted) && precision_type(recipe->weighted, dtype) == sum_type;
    double term_share = terms_fit ? 0 : share;
    /* A nominal sum that is itself taken in 16 bits has as much noise as the kernel's. */
    double sum_noise = is_chain ? 0 : inner_additions * (precision_rounds(recipe->combine) ? 2 : 1), variance = 0;
    double chain_errors[STRIP];
    for (int i = 0; i < count; i++)
        chain_errors[i] = INFINITY;
    for (int i = 0; is_chain && i < count; i++) { /* apart, so that the next loop vectorises */
        Chain chain = {greater(0, inner_additions - totals->zeros[i]), 0, far_end(totals->lo[i], totals->hi[i]),
                       totals->squares[i]};
        chain_errors[i] = chain_error(of_sum, chain);
        variance += 24 * chain_variance(of_sum, chain);
    }
#pragma omp simd reduction(+ : variance)
    for (int i = 0; i < count; i++) {
        double most = (1 + terms / 256.0) * greater(totals->positive[i], totals->negative[i]);
        double slack = EPSILON * most < totals->grain[i] ? 0 : f32_additions * EPSILON * most;
        double sum_ulp = half_ulp(of_sum, most);
        double y_ulp = greater(half_ulp(of_sum, totals->nominal[i]), half_ulp(of_y, totals->nominal[i]));
        double roundings = greater(0, inner_additions - totals->zeros[i]);
        slack += lesser(share * roundings * sum_ulp, chain_errors[i]) + term_share * totals->term_ulps[i];
        totals->lo[i] -= slack;
        totals->hi[i] += slack;
        variance += 2 * y_ulp * y_ulp + totals->ulp_squares[i] + sum_noise * sum_ulp * sum_ulp;
    }
    bool truncates = recipe_truncates(recipe), may_round = recipe->combine == PRECISION_ANY;
    for (int i = 0; truncates && i < count; i++) {
        totals->lo[i] = lesser(truncate_half(of_y, totals->lo[i]), may_round ? totals->lo[i] : INFINITY);
        totals->hi[i] = greater(truncate_half(of_y, totals->hi[i]), may_round ? totals->hi[i] : -INFINITY);
    }
    if (precision_rounds(recipe->combine) && recipe->combine != precision_of(dtype))
        round_strip(totals->nominal, totals->lo, totals->hi, count, recipe->combine,
                    precision_rounding(recipe->combine, dtype), recipe->settled);
#pragma omp simd
    for (int i = 0; i < count; i++) {
        out.nominal[i] = totals->nominal[i];
        out.lo[i] = (float)round_half(of_y, totals->lo[i]);
        out.hi[i] = (float)round_half(of_y, totals->hi[i]);
    }
    return variance / 12;
}

ALWAYS_INLINE void combine_terms_body(const Term *terms, int count, const Recipe *recipe, const Layer *layer,
                                      Intervals out, TokenNoise *noise) {
    Recipe unrounded = {.class = true, .tile = recipe->tile, .terms = recipe->terms, .settled = recipe->settled};
    recipe = recipe->class ? &unrounded : recipe;
    Rounding sum_way = precision_rounding(recipe->combine, layer->dtype);
    *noise = (TokenNoise){0};
    for (const Term *term = terms; term < terms + count; term++) {
        noise->rounding_variance += term->weight * term->weight * term->variance.accumulation;
        noise->straddle_variance += term->weight * term->weight * (term->variance.straddle + term->variance.rescaling);
        noise->rescaling += fabs(term->weight) * sqrt(term->variance.rescaling);
    }
    for (int start = 0; start < layer->hidden; start += STRIP) {
        int columns = MIN(STRIP, layer->hidden - start);
        Totals totals = {0};
        for (int i = 0; i < columns; i++)
            totals.grain[i] = INFINITY;
        for (int term = 0; term < count; term++) {
            for (int i = 0; precision_rounds(recipe->combine) && i < columns; i++)
                totals.nominal[i] = round_as(sum_way, totals.nominal[i]);
            add_term(&totals, &terms[term], start, recipe, layer->dtype, columns);
        }
        noise->rounding_variance +=
            recipe->class ? finish_class(&totals, count, recipe, half_of(layer->dtype), columns,
                                         intervals_at(out, start))
                          : finish_strip(&totals, count, recipe, layer->dtype, columns, intervals_at(out, start));
    }
}
VECTORISED(extern, combine_terms,
           (const Term *terms, int count, const Recipe *recipe, const Layer *layer, Intervals out, TokenNoise *noise),
           (terms, count, recipe, layer, out, noise))
