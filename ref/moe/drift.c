#include "ref/moe/drift.h"

#include "base/numeric.h"
#include "ref/moe/pass.h"

#include <omp.h>

bool drift_in_rms(Deviation deviation, TokenNoise noise) {
    return deviation.error > 4 * (noise.rounding_variance + noise.straddle_variance);
}

double drift_gain_excess(Deviation deviation, TokenNoise noise, const Layer *layer, const Recipe *recipe) {
    /* A matrix unit that keeps few bits loses a share of every sum; GEMM 1's loss is in r already. */
    double truncation = recipe->bits < 24 ? product_relative_error(recipe, layer->intermediate) : 0;
    /* Truncating the output loses half a step on average, or nothing if an undeclared key has rounded it already. */
    bool may_be_rounded =
        recipe->gemm2 == PRECISION_ANY || recipe->weighted == PRECISION_ANY || recipe->combine == PRECISION_ANY;
    truncation += recipe_truncates(recipe) && may_be_rounded ? half_of(layer->dtype).relative_step / 2 : 0;
    /* Partial sums that are truncated lose more or less in another order. */
    truncation +=
        precision_truncates(recipe->combine) * precision_error(recipe->combine, layer->dtype) * layer->top_k / 4;
    truncation += recipe->class ? 3 * half_of(layer->dtype).relative_step : 0; /* the fit holds it to less */
    return fabs(deviation.along) - (0x1p-11 + truncation) * deviation.signal - 6 * sqrt(deviation.scatter) -
           noise.rescaling * sqrt(deviation.signal);
}

typedef struct {
    const uint16_t *expected;
    double *allowances;
    double *projections; /* [thread][intermediate] */
} Allowances;

static void add_allowances(const Pass *pass, Group group, const Workspace *space, void *context) {
    const Allowances *out = context;
    const Layer *layer = pass->layer;
#pragma omp taskloop grainsize(1)
    for (int place = 0; place < group.count; place++) {
        const Route *route = &pass->routes[group.first + place];
        const Operand *mid = &space->operands[place];
        ProductScratch *scratch = &pass_scratch(pass)->product;
        double *projections = out->projections + (size_t)omp_get_thread_num() * layer->intermediate, sum = 0;
        memset(projections, 0, (size_t)mid->straddle_count * sizeof *projections);
        for (int row = 0; mid->straddle_count && row < layer->hidden; row += TILE_ROWS) {
            product_load_tile(scratch, layer, layer_rows(layer, route->expert, MATRIX_DOWN, row, TILE_ROWS));
            spread_project(&scratch->spread_scratch, &scratch->tile, mid, layer->dtype,
                           out->expected + (size_t)route->row * layer->hidden + row, projections);
        }
        for (int i = 0; i < mid->straddle_count; i++)
            sum += (fabsf(mid->straddles[i].shift) + mid->straddles[i].radius) * fabs(projections[i]);
#pragma omp atomic
        out->allowances[route->row] += fabs(route_output_weight(layer, route)) * mid->unit * sum;
    }
}

bool drift_gain_allowances(const Layer *layer, Selection selection, const Recipe *recipe, const uint16_t *expected,
                           double *allowances, Error *error) {
    Pass pass;
    memset(allowances, 0, (size_t)selection.count * sizeof *allowances);
    if (!layer_has(layer, STEP_SECOND_GEMM))
        return true;
    if (!pass_open(&pass, layer, selection, recipe, 1, error))
        return false;
    Allowances out = {expected, allowances,
                      ARENA_NEW(&pass.arena, double, (size_t)omp_get_max_threads() * layer->intermediate)};
    for (int first = 0; out.projections && first < selection.count; first += pass.chunk_rows)
        pass_run(&pass, first, MIN(pass.chunk_rows, selection.count - first), add_allowances, &out);
    pass_close(&pass);
    return out.projections || FAIL_NO_MEMORY(error);
}
