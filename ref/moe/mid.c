#include "ref/moe/mid.h"

#include "base/numeric.h"

static void keep_route(const Pass *pass, const Route *route, Workspace own, const Envelope *envelope) {
    const Layer *layer = pass->layer;
    const Recipe *recipe = &pass->recipes[route->recipe];
    bool quantizes = layer->operation == OPERATION_QUANTIZE || layer->returns_codes;
    if (quantizes)
        pass_quantize_mid(pass, route, own);
    /* A quantiser's output is read as code × scale in fp32. */
    double scale_error = quantizes && own.operands->scale_count ? own.operands->largest_scale_error + 2 * EPSILON : 0;
    double product_error = quantizes && format_has_ordinary_scales(layer->activations) ? 2 * EPSILON : 0;
    Half half = half_of(layer->dtype);
    Envelope row = envelope_rows(envelope, route->row, 1);
    double variance = 0, signal = 0;
    for (int i = 0, column = route->slot * layer->intermediate; i < layer->intermediate; i++, column++) {
        double slack = (scale_error + product_error) * far_end(own.mid.lo[i], own.mid.hi[i]);
        row.y[column] = own.mid.nominal[i];
        row.lo[column] = (float)round_half(half, own.mid.lo[i] - slack);
        row.hi[column] = (float)round_half(half, own.mid.hi[i] + slack);
        variance += ((double)row.hi[column] - row.lo[column]) * ((double)row.hi[column] - row.lo[column]);
        signal += row.y[column] * row.y[column];
    }
    /* A matrix unit with few bits loses a share of the gate's sum and of the up value's. */
    double shortfall = recipe->bits < 24 ? 3 * product_relative_error(recipe, layer->hidden) : 0;
#pragma omp atomic
    row.noise->rounding_variance += variance;
#pragma omp atomic
    row.noise->rescaling += (scale_error + shortfall) * sqrt(signal);
}

static void keep_group(const Pass *pass, Group group, const Workspace *space, void *envelope) {
#pragma omp taskloop grainsize(4)
    for (int i = 0; i < group.count; i++)
        keep_route(pass, &pass->routes[group.first + i], workspace_from(space, pass->layer, i), envelope);
}

void mid_evaluate(Pass *pass, int first, int rows, const Envelope *envelope) {
    Selection selection = pass->selection;
    for (int place = first; place < first + rows; place++) {
        Envelope row = envelope_rows(envelope, place, 1);
        bool is_padding =
            batch_is_padding(selection.batch, pass->layer, selection_token(selection, place % selection.count));
        *row.noise = (TokenNoise){0};
        for (int i = 0; i < row.hidden; i++)
            row.y[i] = row.lo[i] = row.hi[i] = is_padding ? NAN : 0;
    }
    pass_run_to_glu(pass, first, rows, keep_group, &(Envelope[]){*envelope});
}
