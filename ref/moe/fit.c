#include "ref/moe/fit.h"

#include "base/numeric.h"
#include "ref/moe/flips.h"

#include <cblas.h>
#include <omp.h>

/* LAPACK's Cholesky factorisation, which OpenBLAS has but declares in no header of its own. */
void dpotrf_(const char *triangle, const blasint *size, double *matrix, const blasint *stride, blasint *info);

/* Each thread holds a token's directions, which can be 60 MB. */
enum { MOST_THREADS = 6 };
static const double ELEMENT_DEVIATIONS = 7.5, GAIN_DEVIATIONS = 6, LEAST_NOISE_SHARE = 1.0 / 16;

/* One token, with every vector divided by √D, so that C⁻¹ is I − BᵀB. */
typedef struct {
    int hidden, rows;
    double *basis;              /* B: [rows][hidden] */
    double *per_unit;           /* 1/√D */
    double *own, *own_variance; /* the most that an element's own roundings can add, and their part of D */
    double *projections;        /* [rows] */
} Whitened;

/* An element's own error is bounded by the settled envelope, and by its last rounding. Flips move every term a little,
 * so one that is nominally near zero is rounded as a larger one. */
static void set_variances(const Whitened *token, const Flips *flips, Envelope settled, const Recipe *recipe) {
    Half half = half_of(settled.dtype);
    double rms = cblas_dnrm2(token->hidden, settled.y, 1) / sqrt(token->hidden);
    double floor = half.relative_step * rms * (recipe->bias == BIAS_LATE ? 2 : recipe->terms == TERMS_FP8 ? 1 : 0.25);
    for (int j = 0; j < token->hidden; j++) {
        double reach = greater(settled.hi[j] - settled.y[j], settled.y[j] - settled.lo[j]);
        token->own[j] = reach + half_ulp(half, settled.y[j]) + floor + half.least_step;
        double deviation = token->own[j] / (recipe->class ? 6 : recipe->tile ? 4 : 2.5);
        token->own_variance[j] = deviation * deviation;
        token->per_unit[j] = 1 / sqrt(token->own_variance[j] + flips->rest[j]);
    }
}

/* With A = M/√D and LLᵀ = I + AAᵀ, B = L⁻¹A. Returns the trace of C. */
static double factorise(const Whitened *token, double *gram) {
    blasint rows = token->rows, info = 0;
    double trace = 0;
    for (int j = 0; j < token->hidden; j++)
        trace += 1 / (token->per_unit[j] * token->per_unit[j]);
    for (size_t i = 0; i < (size_t)rows; i++) {
        double *direction = token->basis + i * token->hidden;
        trace += cblas_ddot(token->hidden, direction, 1, direction, 1);
        for (int j = 0; j < token->hidden; j++)
            direction[j] *= token->per_unit[j];
        gram[i * rows + i] = 1;
    }
    if (!rows)
        return trace;
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, rows, token->hidden, 1, token->basis, token->hidden, 1, gram,
                rows);
    dpotrf_("U", &rows, gram, &rows, &info);
    cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, rows, token->hidden, 1, gram, rows,
                token->basis, token->hidden);
    return info ? NAN : trace;
}

/* Divides `vector` by √D, and sets `solved` to that times I − BᵀB. Returns their dot product. */
static double solve(const Whitened *token, double *vector, double *solved) {
    for (int j = 0; j < token->hidden; j++)
        solved[j] = vector[j] *= token->per_unit[j];
    if (token->rows) {
        cblas_dgemv(CblasRowMajor, CblasNoTrans, token->rows, token->hidden, 1, token->basis, token->hidden, vector, 1,
                    0, token->projections, 1);
        cblas_dgemv(CblasRowMajor, CblasTrans, token->rows, token->hidden, -1, token->basis, token->hidden,
                    token->projections, 1, 1, solved, 1);
    }
    return cblas_ddot(token->hidden, vector, 1, solved, 1);
}

/* Each element against what the others predict of it. Returns the mean of their limits. */
static double test_elements(const Whitened *token, const double *residual, double *leverage, TokenFit *fit) {
    memset(leverage, 0, token->hidden * sizeof *leverage);
    for (const double *row = token->basis; row < token->basis + (size_t)token->rows * token->hidden;
         row += token->hidden)
        for (int j = 0; j < token->hidden; j++)
            leverage[j] += row[j] * row[j];
    double limits = 0, worst = 1;
    for (int j = 0; j < token->hidden; j++) {
        double kept = greater(1 - leverage[j], 0x1p-40), unit = 1 / token->per_unit[j];
        double limit =
            token->own[j] + ELEMENT_DEVIATIONS * sqrt(greater(0, unit * unit / kept - token->own_variance[j]));
        double share = fabs(residual[j]) * unit / kept / limit;
        fit->stray_column = share > worst ? j : fit->stray_column;
        worst = greater(worst, share);
        limits += limit;
    }
    return limits / token->hidden;
}

typedef struct {
    const Layer *layer;
    const Recipe *recipe;
    int most_directions;
} Fitting;

/* Most kernels make few of the roundings that the class allows. What is left of dᵀC⁻¹d beside the gain shows how few.
 */
static void heed_own_noise(double distance, int hidden, TokenFit *fit) {
    double left = distance - fit->gain.along * fit->gain.along / fit->gain.precision;
    double share = fmin(1, fmax(LEAST_NOISE_SHARE, 4 * left / hidden));
    fit->gain = (Gain){fit->gain.along / share, fit->gain.precision / share, 0};
}

/* `gains` has one for each slot. False if memory ran out. */
static bool fit_token(Fitting fitting, const KeptRoute *routes, Envelope settled, const uint16_t *y, TokenFit *fit,
                      Gain *gains) {
    Arena arena = {0};
    int hidden = settled.hidden;
    Flips flips = flips_list(fitting.layer, routes, fitting.most_directions, &arena);
    Whitened token = {hidden,
                      flips.count,
                      flips.directions,
                      ARENA_NEW(&arena, double, hidden),
                      ARENA_NEW(&arena, double, hidden),
                      ARENA_NEW(&arena, double, hidden),
                      ARENA_NEW(&arena, double, flips.count)};
    double *gram = ARENA_NEW(&arena, double, (size_t)flips.count *flips.count);
    double *vector = ARENA_NEW(&arena, double, hidden), *residual = ARENA_NEW(&arena, double, hidden);
    double *spare = ARENA_NEW(&arena, double, hidden);
    bool ok = !arena.failed;
    if (ok) {
        set_variances(&token, &flips, settled, fitting.recipe);
        double trace = factorise(&token, gram), signal = cblas_ddot(hidden, settled.y, 1, settled.y, 1);
        for (int j = 0; j < hidden; j++)
            vector[j] = half_to_float(settled.dtype, y[j]) - settled.y[j];
        /* The second term is for the few flips of a short row. */
        double limit = 2.25 * hidden + 150;
        double distance = solve(&token, vector, residual);
        *fit = (TokenFit){.stray_column = -1, .noisy = distance > limit};
        double width = test_elements(&token, residual, spare, fit);
        fit->width = lesser(width * sqrt(hidden), sqrt(2.25 * trace)) / sqrt(signal);
        for (int slot = 0; slot <= fitting.layer->top_k; slot++) {
            bool whole = slot == fitting.layer->top_k;
            memcpy(vector, whole ? settled.y : flips.contributions + (size_t)slot * hidden, hidden * sizeof *vector);
            double precision = solve(&token, vector, spare);
            *(whole ? &fit->gain : &gains[slot]) = (Gain){cblas_ddot(hidden, vector, 1, residual, 1), precision, 0};
        }
        fit->sharp = fit->gain.precision / 16 > 2 * limit;
        if (fitting.recipe->class && !format_is_scaled(fitting.layer->activations))
            heed_own_noise(distance, hidden, fit);
        if (!isfinite(trace + signal)) /* the reference itself overflows */
            *fit = (TokenFit){.stray_column = -1, .width = INFINITY};
    }
    arena_free(&arena);
    return ok;
}

bool fit_tokens(const Layer *layer, Selection selection, const Recipe *recipe, const uint16_t *y, int most_directions,
                TokenFit *fits, Gain *gains, Error *error) {
    Arena arena = {0};
    Recipe without_flips = *recipe;
    without_flips.settled = true;
    Envelope settled;
    KeptRoute *routes = NULL;
    size_t top_k = (size_t)layer->top_k, slots = selection.count * top_k;
    Gain *slot_gains = ARENA_NEW(&arena, Gain, slots);
    bool ok = routes_keep(layer, selection, recipe, &routes, &arena, error) &&
              envelope_allocate(&settled, selection.count, layer, &arena, error) &&
              reference_evaluate_many(layer, selection, &without_flips, 1, &settled, error);
    int unfitted = 0, count = ok ? selection.count : 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : unfitted) num_threads(MIN(MOST_THREADS, omp_get_max_threads()))
    for (int i = 0; i < count; i++)
        unfitted +=
            !fit_token((Fitting){layer, recipe, most_directions}, routes + i * top_k, envelope_rows(&settled, i, 1),
                       y + (size_t)selection_token(selection, i) * layer->hidden, &fits[i], slot_gains + i * top_k);
    for (size_t i = 0; ok && i < slots; i++)
        if (routes[i].values && isfinite(fits[i / top_k].width)) {
            Gain *gain = &gains[routes[i].route.expert];
            gain->along += slot_gains[i].along;
            gain->precision += slot_gains[i].precision;
            gain->shared = format_ties_tokens(layer->activations) ? routes[i].operand.largest_scale_error : 0;
        }
    arena_free(&arena);
    return ok && (!unfitted || FAIL_NO_MEMORY(error));
}

/* What truncation loses in GEMM 1 counts for the up value, and a little over once more for the gate. In the class,
 * rounding the few values that a small format has can add up to a gain, and two steps may be truncated. */
bool gain_exceeds_roundings(double gain, double doubt, const Layer *layer, const Recipe *recipe) {
    double step = half_of(layer->dtype).relative_step;
    double most = 0x1p-11 + (recipe->class ? 0.55 * step : 0), least = 0x1p-11 + (recipe->class ? 0.8 * step : 0);
    if (recipe->bits < 24)
        least +=
            3 * product_relative_error(recipe, layer->hidden) + product_relative_error(recipe, layer->intermediate);
    least += (recipe_truncates(recipe) + precision_truncates(recipe->combine) * layer->top_k) * step / 2;
    /* The reference truncates its sums too, and another order may lose less. */
    most += precision_truncates(recipe->combine) * layer->top_k * step / 4;
    double unsure = recipe->sigmoid_bits < 24 ? ldexp(2, -recipe->sigmoid_bits) : 0;
    /* A truncating quantiser may give a block's largest value either of the last two codes: in x, twice over, and in m.
     */
    if (recipe->int8 == OUTPUT_TRUNCATE && element_is_integer(layer->activations->code))
        unsure += 3 / ELEMENTS[layer->activations->code].max;
    return gain > most + unsure + doubt || -gain > least + unsure + doubt;
}

bool gain_is_drift(Gain gain, const Layer *layer, const Recipe *recipe) {
    double doubt = hypot(GAIN_DEVIATIONS / sqrt(gain.precision), gain.shared);
    return gain.precision > 0 && gain_exceeds_roundings(gain.along / gain.precision, doubt, layer, recipe);
}
