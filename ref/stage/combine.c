#include "ref/stage/combine.h"

#include "base/numeric.h"

enum { STRIP = 256 };

/* Running totals for a strip of columns. */
typedef struct {
    double nominal[STRIP], lo[STRIP], hi[STRIP];
    double positive[STRIP], negative[STRIP]; /* the furthest that a partial sum can go each way */
    double grain[STRIP];                     /* divides every value that a term can take */
    double term_ulps[STRIP], ulp_squares[STRIP];
} Totals;

/* An interval that may or may not have been rounded. */
ALWAYS_INLINE void round_strip(double *restrict nominal, double *restrict lo, double *restrict hi, int count,
                               Precision precision, Half half) {
    if (precision_rounds(precision)) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            nominal[i] = round_half(half, nominal[i]);
            lo[i] = round_half(half, lo[i]);
            hi[i] = round_half(half, hi[i]);
        }
    } else if (precision == PRECISION_ANY) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            lo[i] = lesser(lo[i], round_half(half, lo[i]));
            hi[i] = greater(hi[i], round_half(half, hi[i]));
        }
    }
}

/* fp32 slack, unless the product is exact. */
ALWAYS_INLINE double product_slack(double product, double weight_error) {
    return fabs(product) * (weight_error + ((float)product == product ? 0 : 2 * EPSILON));
}

ALWAYS_INLINE void add_term(Totals *restrict totals, const Term *term, int start, const Recipe *recipe, Element dtype,
                            int count) {
    Half of_z = precision_half(recipe->gemm2, dtype), of_term = precision_half(recipe->weighted, dtype);
    Half of_sum = precision_half(recipe->combine, dtype);
    Intervals z = intervals_at(term->z, start);
    double weight = term->weight, weight_error = term->weight_error;
    double nominal[STRIP], lo[STRIP], hi[STRIP];
#pragma omp simd
    for (int i = 0; i < count; i++) {
        nominal[i] = z.nominal[i];
        lo[i] = z.lo[i];
        hi[i] = z.hi[i];
    }
    round_strip(nominal, lo, hi, count, recipe->gemm2, of_z);
    double z_noise = recipe->gemm2 == PRECISION_F32 ? 0 : weight;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double a = weight * lo[i], b = weight * hi[i];
        double z_ulp = z_noise * half_ulp(of_z, nominal[i]), term_ulp = half_ulp(of_term, weight * nominal[i]);
        totals->ulp_squares[i] += z_ulp * z_ulp + term_ulp * term_ulp;
        nominal[i] *= weight;
        lo[i] = lesser(a, b) - product_slack(lesser(a, b), weight_error);
        hi[i] = greater(a, b) + product_slack(greater(a, b), weight_error);
    }
    round_strip(nominal, lo, hi, count, recipe->weighted, of_term);
    double least_step = precision_rounds(recipe->weighted);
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

/* Adding k terms in fp32, in any order, errs by (k − 1)·ε·M, where M bounds every partial sum; or not at all, if they
 * all fit above the grain. Adding them in 16 bits errs by (k − 2)·ulp(M)/2 more, and by Σ ulp(term)/2 unless they are
 * of that type already. Returns the variance of the roundings to 16 bits. */
ALWAYS_INLINE double finish_strip(Totals *restrict totals, int terms, const Recipe *recipe, Element dtype, int count,
                                  Intervals out) {
    Half of_sum = precision_half(recipe->combine, dtype), of_y = half_of(dtype);
    Precision sum_type = precision_rounds(recipe->combine) ? recipe->combine : precision_of(dtype);
    bool in_half = recipe->combine != PRECISION_F32 && terms > 1;
    double f32_additions = MAX(terms - 1, 0), inner_additions = MAX(terms - 2, 0);
    double sum_share = in_half ? inner_additions / 2 : 0;
    double term_share = in_half && recipe->weighted != sum_type ? 0.5 : 0;
    /* A nominal sum that is itself taken in 16 bits has as much noise as the kernel's. */
    double sum_noise = inner_additions * (precision_rounds(recipe->combine) ? 2 : 1), variance = 0;
#pragma omp simd reduction(+ : variance)
    for (int i = 0; i < count; i++) {
        double most = (1 + terms / 256.0) * greater(totals->positive[i], totals->negative[i]);
        double slack = EPSILON * most < totals->grain[i] ? 0 : f32_additions * EPSILON * most;
        double sum_ulp = half_ulp(of_sum, most);
        double y_ulp = greater(half_ulp(of_sum, totals->nominal[i]), half_ulp(of_y, totals->nominal[i]));
        slack += sum_share * sum_ulp + term_share * totals->term_ulps[i];
        totals->lo[i] -= slack;
        totals->hi[i] += slack;
        variance += 2 * y_ulp * y_ulp + totals->ulp_squares[i] + sum_noise * sum_ulp * sum_ulp;
    }
    bool truncates = recipe_truncates(recipe), may_round = recipe->combine == PRECISION_ANY;
    for (int i = 0; truncates && i < count; i++) {
        totals->lo[i] = lesser(truncate_half(of_y, totals->lo[i]), may_round ? totals->lo[i] : INFINITY);
        totals->hi[i] = greater(truncate_half(of_y, totals->hi[i]), may_round ? totals->hi[i] : -INFINITY);
    }
    if (sum_type != precision_of(dtype))
        round_strip(totals->nominal, totals->lo, totals->hi, count, sum_type, of_sum);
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
                totals.nominal[i] = round_half(precision_half(recipe->combine, layer->dtype), totals.nominal[i]);
            add_term(&totals, &terms[term], start, recipe, layer->dtype, columns);
        }
        noise->rounding_variance +=
            finish_strip(&totals, count, recipe, layer->dtype, columns, intervals_at(out, start));
    }
}
VECTORISED(extern, combine_terms,
           (const Term *terms, int count, const Recipe *recipe, const Layer *layer, Intervals out, TokenNoise *noise),
           (terms, count, recipe, layer, out, noise))
