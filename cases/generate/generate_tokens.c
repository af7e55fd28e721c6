#include "base/numeric.h"
#include "cases/generate/generate.h"
#include "cases/generate/generate_random.h"
#include "ref/format/rounding.h"

enum { LATTICE_STRIDE = 8, MASSIVE_CHANNELS = 4 };

static Draw block_draw(const Generator *generator, int index, int block) {
    return draw(generator->seed, STREAM_TOKEN_BLOCK, (uint32_t)index, (uint32_t)block, 0);
}

ALWAYS_INLINE void fill_normal_body(const Generator *generator, int index, double *restrict values) {
    enum { RUN = 128 };
    for (int first = 0; first < generator->columns; first += RUN) {
        int count = MIN(RUN, generator->columns - first);
        uint32_t words[RUN];
        for (int i = 0; i < count; i += 4)
            memcpy(words + i, draw(generator->seed, STREAM_TOKEN, (uint32_t)index, (uint32_t)(first + i), 0).word,
                   sizeof(Draw));
#pragma omp simd
        for (int i = 0; i < count; i++)
            values[first + i] = generator->x_rms * gaussian(words[i]);
    }
}
VECTORISED(static, fill_normal, (const Generator *generator, int index, double *values), (generator, index, values))

/* One ±1 in each group of 8, at a place that moves with the index: any 8 consecutive tokens touch every k. */
static void make_lattice(const Generator *generator, int index, double *values) {
    uint32_t place = 0;
    for (int i = 0; i < generator->columns; i++) {
        if (i % LATTICE_STRIDE == 0)
            place = (draw(generator->seed, STREAM_LAYER, 1, (uint32_t)i, 0).word[0] + (uint32_t)index) % LATTICE_STRIDE;
        values[i] = (uint32_t)i % LATTICE_STRIDE == place ? copysign(1, values[i]) : 0;
    }
}

static void make_outliers(const Generator *generator, double *values) {
    int columns = generator->columns;
    double rms = generator->x_rms, square_sum = 0;
    for (int i = 0; i < columns; i++)
        values[i] *= 0.4 + 0.25 * (values[i] / rms) * (values[i] / rms);
    Draw channels = draw(generator->seed, STREAM_LAYER, 2, 0, 0);
    for (int i = 0; i < MIN(MASSIVE_CHANNELS, 1 + columns / 512); i++) {
        double *value = &values[pick(channels.word[i], columns)];
        *value = (i % 2 ? rms : -rms) * MASSIVE_FACTOR + *value;
    }
    for (int i = 0; i < columns; i++)
        square_sum += values[i] * values[i];
    for (int i = 0; i < columns; i++)
        values[i] *= rms * sqrt(columns / square_sum);
}

/* Midpoints of the activation format's grid, in blocks whose maximum gives every usual rule the same scale. */
static void make_ties(const Generator *generator, int index, double *values) {
    static const double e2m1_ties[] = {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 0.25};
    const Format *format = generator->layer.activations;
    bool for_fp4 = format == ACTIVATIONS_MXFP4 || (format == ACTIVATIONS_AUTO && index % 16 < 8);
    double unit = binade(generator->x_rms) / 2;
    for (int i = 0; i < generator->columns; i++) {
        uint32_t word = draw(generator->seed, STREAM_TOKEN, (uint32_t)index, (uint32_t)i, 1).word[0];
        double tie = for_fp4 ? e2m1_ties[word % 8] : (17 + 2 * (word % 8)) / 16.0 * (word & 8 ? 2 : 1);
        if (ELEMENTS[format->code].mantissa_bits == 2)
            tie = (9 + 2 * (word % 4)) / 8.0 * (word & 8 ? 2 : 1);
        values[i] = copysign(unit * (i % MX_BLOCK == index % MX_BLOCK ? 6 : tie), values[i]);
    }
}

/* Each block's maximum is on a scale rule's threshold, or one bf16 step to either side. */
static void make_boundaries(const Generator *generator, int index, double *values) {
    static const double thresholds[] = {1, 1.375, 1.5, 1.75, 1.875, 1.9375};
    int columns = generator->columns;
    for (int start = 0; start < columns; start += MX_BLOCK) {
        Draw random = block_draw(generator, index, start);
        int length = MIN(MX_BLOCK, columns - start);
        double fraction =
            thresholds[pick(random.word[0], COUNT_OF(thresholds))] + (pick(random.word[1], 3) - 1) / 128.0;
        double amax = fraction * binade(2 * generator->x_rms);
        for (int i = start; i < start + length; i++)
            values[i] = copysign(lesser(fabs(values[i]), 0.9 * amax), values[i]);
        double *largest = &values[start + pick(random.word[2], length)];
        *largest = copysign(amax, *largest);
    }
}

static void make_overflows(const Generator *generator, int index, double *values) {
    int columns = generator->columns;
    for (int start = 0; start < columns; start += 256) {
        Draw random = block_draw(generator, index, start);
        double *value = &values[start + pick(random.word[0], MIN(256, columns - start))];
        *value = copysign(generator->layer.x_scale * (static_range(generator->layer.activations) / 448) *
                              (500 + pick(random.word[1], 400)),
                          *value);
    }
}

static void make_zero_blocks(const Generator *generator, int index, double *values) {
    int columns = generator->columns, block = columns > FP8_BLOCK ? FP8_BLOCK : MX_BLOCK;
    int emptied = pick(block_draw(generator, index, 0).word[1], CEIL_DIV(columns, block));
    for (int start = 0; start < columns; start += MX_BLOCK)
        if (start / block == emptied || pick(block_draw(generator, index, start).word[0], 4) == 0)
            memset(values + start, 0, (size_t)MIN(MX_BLOCK, columns - start) * sizeof *values);
}

/* As quiet as the format allows: right kernels floor the maxima of dynamic FP8 scales at up to 2^-9, and a static scale
 * would leave only zeros, as would fp16. A fast tanh errs by a share of its cap. Without beta, m goes with x². */
static double quiet_factor(const Layer *layer) {
    bool has_range = layer->activations == ACTIVATIONS_BF16 || format_is_mx(layer->activations);
    has_range = has_range && layer->dtype == ELEMENT_BF16 && !layer->gate_cap;
    double factor = has_range ? 0x1p-18 : 0x1p-2;
    return layer->beta == 0 ? factor : factor * factor;
}

static bool has_dynamic_scales(const Format *format) {
    return format->scaling == SCALING_DYNAMIC;
}

static void make_edge(const Generator *generator, int index, double *values) {
    double factor = 1;
    switch (index % 8) {
    case 0: make_ties(generator, index / 8 * 9, values); break;
    case 1: make_boundaries(generator, index, values); break;
    case 2: make_overflows(generator, index, values); break;
    case 3: make_zero_blocks(generator, index, values); break;
    case 4: factor = 0; break;
    case 5: factor = quiet_factor(&generator->layer); break;
    /* Far past the clamp. Clamped values are in simple ratios, which a dynamic scale turns into ties. */
    case 6: factor = has_dynamic_scales(generator->layer.activations) ? 1 : 3; break;
    default: break;
    }
    for (int i = 0; i < generator->columns; i++)
        values[i] *= factor;
}

void generate_token(const Generator *generator, int index, double *values, uint16_t *x) {
    fill_normal(generator, index, values);
    if (generator->family == DATA_LATTICE)
        make_lattice(generator, index, values);
    else if (generator->family == DATA_OUTLIERS)
        make_outliers(generator, values);
    else if (generator->family == DATA_EDGES)
        make_edge(generator, index, values);
    /* Tokens that do not overflow show why the others fail. */
    double factor = generator->family == DATA_LOUD && index % 3 == 2 ? 0x1p-3 : 1;
    for (int i = 0; i < generator->columns; i++)
        x[i] = half_from_double(generator->layer.dtype, factor * values[i]);
}

static bool lands_on_tie(Grid grid, double fraction_of_amax) {
    double code = fraction_of_amax * grid.max;
    return round_to_grid(grid, code * (1 - 0x1p-19)) != round_to_grid(grid, code * (1 + 0x1p-19));
}

static void avoid_ties_in_block(const Layer *layer, uint16_t *x, size_t count) {
    uint16_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, (uint16_t)(x[i] & 0x7FFF));
    Element code = layer->activations->code;
    Grid usual = grid_of(code, TIES_EVEN), other = grid_of(code == ELEMENT_E4M3FN ? ELEMENT_E4M3FNUZ : code, TIES_EVEN);
    for (size_t i = 0; largest && i < count; i++) {
        double fraction = (double)half_to_float(layer->dtype, x[i]) / half_to_float(layer->dtype, largest);
        if (lands_on_tie(usual, fraction) || lands_on_tie(other, fraction))
            x[i]--;
    }
}

void avoid_scaled_ties(const Layer *layer, uint16_t *x, int tokens) {
    const Format *format = layer->activations;
    int columns = layer_input_columns(layer), block = format == ACTIVATIONS_AUTO ? FP8_BLOCK : format->block;
    if (format_ties_tokens(format)) {
        avoid_ties_in_block(layer, x, (size_t)tokens * columns);
    } else if (has_dynamic_scales(format)) {
#pragma omp parallel for
        for (int token = 0; token < tokens; token++) {
            uint16_t *row = x + (size_t)token * columns;
            if (!format->block)
                avoid_ties_in_block(layer, row, (size_t)columns);
            for (int start = 0; block && start < columns; start += block)
                avoid_ties_in_block(layer, row + start, (size_t)MIN(block, columns - start));
        }
    }
}
