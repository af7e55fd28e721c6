#include "tests/support/simulated_kernel.h"

#include "base/numeric.h"
#include "ref/format/quantize.h"
#include "tests/support/generated_case.h"

#include <math.h>

typedef struct {
    const Layer *layer;
    const Batch *batch;
    const Recipe *recipe;
    SummationOrder order;
    bool variant; /* multiplies by reciprocals, and distributes the gate over up + beta */
    unsigned places;
    size_t routes;
    Arena *arena;
} Kernel;

static float rounded(Precision precision, float value) {
    if (!precision_rounds(precision))
        return value;
    Element half = precision_type(precision, ELEMENT_BF16);
    uint16_t code = half_from_double(half, value);
    float nearest = half_to_float(half, code), further = half_to_float(half, code + 1);
    if (precision_truncates(precision))
        return half_to_float(half, code - (fabsf(nearest) > fabsf(value)));
    bool is_away = precision == PRECISION_BF16_AWAY || precision == PRECISION_FP16_AWAY;
    return is_away && further - value == value - nearest ? further : nearest;
}

static float rounded_at(const Kernel *kernel, Place place, float value) {
    return kernel->places >> place & 1 ? rounded(precision_of(kernel->layer->dtype), value) : value;
}

/* What differs between Q(x) and Q(m). */
typedef struct {
    ScaleRule rule;
    float static_scale;
    int block;
    double fp8_max;
} Stage;

static void quantize_mx(const Kernel *kernel, float *values, size_t count, Element element, ScaleRule rule) {
    uint8_t *codes = ARENA_NEW(kernel->arena, uint8_t, count),
            *scales = ARENA_NEW(kernel->arena, uint8_t, count / MX_BLOCK);
    mx_quantize(values, count, element, rule, kernel->recipe->ties, codes, scales);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)element_decode(element, packed_code(element, codes, i)) * e8m0_decode(scales[i / MX_BLOCK]);
}

static void quantize_blocks(const Kernel *kernel, float *values, size_t length, Element element, Stage stage) {
    float static_scale = stage.static_scale;
    const Format *format = kernel->layer->activations;
    const Recipe *recipe = kernel->recipe;
    BlockScheme scheme = {.element = element,
                          .ties = recipe->ties,
                          .block_rows = format_ties_tokens(format) ? kernel->routes : 1,
                          .block_columns = format->block                                 ? (size_t)format->block
                                           : stage.block && format_scales_tokens(format) ? (size_t)stage.block
                                                                                         : length,
                          .max = (float)(stage.fp8_max > 0 && format->code == ELEMENT_E4M3FN
                                             ? fmin(stage.fp8_max, ELEMENTS[element].max)
                                             : ELEMENTS[element].max),
                          .static_scale = format == ACTIVATIONS_FP8_STATIC ? static_scale : 0,
                          .tensor_scale = format->has_tensor_scale ? static_scale : 0,
                          .least_scale = format->has_tensor_scale && kernel->variant ? 0x1p-6F : 0,
                          .truncates = recipe->int8 == OUTPUT_TRUNCATE,
                          .by_reciprocal = kernel->variant};
    size_t count = kernel->routes * length, per_row = CEIL_DIV(length, scheme.block_columns);
    uint8_t *codes = ARENA_NEW(kernel->arena, uint8_t, count);
    float *scales = ARENA_NEW(kernel->arena, float, kernel->routes *per_row);
    block_quantize(values, kernel->routes, length, &scheme, codes, scales, NULL);
    for (size_t i = 0; i < count; i++) {
        float scale = scales[i / length / scheme.block_rows * per_row + i % length / scheme.block_columns];
        scale *= format->has_tensor_scale ? static_scale : 1;
        values[i] = rounded(recipe->dequant, (float)element_decode(element, packed_code(element, codes, i)) * scale);
    }
}

static void quantize(const Kernel *kernel, float *values, int length, Stage stage) {
    const Format *format = kernel->layer->activations;
    Element code = kernel->recipe->fp8 == FP8_FNUZ && format->code == ELEMENT_E4M3FN ? ELEMENT_E4M3FNUZ : format->code;
    if (format_is_mx(format))
        quantize_mx(kernel, values, kernel->routes * length, code, stage.rule);
    else if (format_is_scaled(format))
        quantize_blocks(kernel, values, (size_t)length, code, stage);
}

static void store_as_activations(const Kernel *kernel, float *values, int length) {
    const Format *format = kernel->layer->activations;
    for (size_t i = 0; !format_is_scaled(format) && i < kernel->routes * length; i++)
        values[i] = rounded(precision_of(format->code), values[i]);
}

static float matrix_unit_dot(const Recipe *recipe, const float *x, const float *w, int length) {
    float total = 0;
    double sum = 0;
    for (int start = 0; start < length; start += 16) {
        int end = MIN(length, start + 16);
        double largest = fabs(sum);
        for (int k = start; k < end; k++)
            largest = fmax(largest, fabs((double)x[k] * w[k]));
        /* Units that return fp32 keep two more bits inside. */
        double step = largest > 0 ? ldexp(1, ilogb(largest) - (recipe->bits == 24 ? 25 : recipe->bits - 1)) : 1;
        sum = trunc(sum / step);
        for (int k = start; k < end; k++)
            sum += trunc((double)x[k] * w[k] / step);
        sum = (float)(sum * step);
        if (end == length || (recipe->promote && end % recipe->promote == 0)) {
            total += (float)sum;
            sum = 0;
        }
    }
    return total;
}

static float dot(const Kernel *kernel, const float *x, const float *w, int length) {
    if (kernel->order == ORDER_MATRIX_UNIT)
        return matrix_unit_dot(kernel->recipe, x, w, length);
    float sums[8] = {0}, total = 0;
    for (int i = 0; i < length; i++) {
        int k = kernel->order == ORDER_BACKWARD ? length - 1 - i : i;
        sums[kernel->order == ORDER_STRIDED ? k % 8 : kernel->order == ORDER_SPLIT ? 3 * k / length : 0] += x[k] * w[k];
    }
    for (int i = 0; i < 8; i++)
        total += sums[i];
    return total;
}

/* Split-K adds its parts in the layer's type. */
static float dot_in_parts(const Kernel *kernel, Matrix matrix, const float *x, const float *w, int length) {
    Place place = matrix == MATRIX_DOWN ? PLACE_PARTIALS_2 : PLACE_PARTIALS_1;
    bool splits = matrix != MATRIX_DOWN && kernel->recipe->split_k > 1;
    Precision sums = splits ? precision_of(kernel->layer->dtype) : PRECISION_F32;
    int parts = splits ? kernel->recipe->split_k : kernel->places >> place & 1 ? 2 + kernel->variant : 1;
    int size = ROUND_UP(CEIL_DIV(length, parts), 16);
    float total = 0;
    for (int first = 0; first < length; first += size) {
        float part = dot(kernel, x + first, w + first, MIN(size, length - first));
        total = rounded(sums, total + rounded(sums, rounded_at(kernel, place, part)));
    }
    return total;
}

static int expert_of(const Kernel *kernel, size_t route) {
    bool padding = batch_is_padding(kernel->batch, kernel->layer, (int)(route / kernel->layer->top_k));
    return padding ? -1 : layer_local_expert(kernel->layer, kernel->batch->ids[route]);
}

static float weight_if(const Kernel *kernel, WeightAt place, size_t route) {
    return kernel->layer->weight_at == place ? rounded(kernel->recipe->route, (float)kernel->batch->weights[route]) : 1;
}

/* Over `count` columns from `first`. The first of them have the bias. */
static float *gemm(const Kernel *kernel, Matrix matrix, const float *in, int first, int count) {
    const Recipe *recipe = kernel->recipe;
    Precision stored = recipe->bias == BIAS_EARLY || !kernel->layer->bias ? PRECISION_F32
                       : matrix == MATRIX_DOWN                            ? recipe->gemm2
                                                                          : recipe->gemm1;
    const Layer *layer = kernel->layer;
    int rows = layer_matrix_rows(layer, matrix), length = layer_matrix_columns(layer, matrix);
    float *out = ARENA_NEW(kernel->arena, float, kernel->routes *rows);
    for (int expert = 0; expert < layer->experts; expert++) {
        Arena arena = {0};
        const double *exact = plain_matrix(layer, expert, matrix, &arena);
        float *weights = ARENA_NEW(&arena, float, (size_t)rows *length), *bias = ARENA_NEW(&arena, float, rows);
        for (size_t i = 0; i < (size_t)rows * length; i++)
            weights[i] = rounded_at(kernel, PLACE_WEIGHTS, rounded(recipe->dequant, (float)exact[i]));
        layer_read_bias(layer, expert, matrix, 0, rows, bias);
        for (size_t route = 0; route < kernel->routes; route++) {
            float bias_factor = matrix == MATRIX_DOWN ? weight_if(kernel, WEIGHT_AT_GLU, route) : 1;
            float factor = matrix == MATRIX_DOWN ? 1 : weight_if(kernel, WEIGHT_AT_GEMM1, route);
            for (int row = 0, end = expert_of(kernel, route) == expert ? rows : 0; row < end; row++) {
                float sum = dot_in_parts(kernel, matrix, in + route * length + first,
                                         weights + (size_t)row * length + first, count);
                out[route * rows + row] = factor * rounded(stored, sum) + (first ? 0 : bias_factor * bias[row]);
            }
        }
        arena_free(&arena);
    }
    return out;
}

static float sigmoid(const Kernel *kernel, float x) {
    x = rounded_at(kernel, PLACE_ARGUMENT, x);
    float exponential = rounded_at(kernel, PLACE_EXPONENTIAL, kernel->variant ? exp2f(-1.44269504F * x) : expf(-x));
    return rounded_at(kernel, PLACE_SIGMOID, 1 / rounded_at(kernel, PLACE_DENOMINATOR, 1 + exponential));
}

/* As from a table, or from a tanh that the hardware approximates. */
static float gate_sigmoid(const Kernel *kernel, float x) {
    float steps = ldexpf(1, kernel->recipe->sigmoid_bits - 1), value = sigmoid(kernel, x);
    return kernel->recipe->sigmoid_bits < 24 ? rintf(value * steps) / steps : value;
}

static float capped(const Kernel *kernel, double cap, float x) {
    float z = x / (float)cap;
    return (float)cap * (kernel->variant ? 2 / (1 + exp2f(-2.88539008F * z)) - 1 : tanhf(z));
}

static float curve(const Kernel *kernel, float g) {
    const Layer *layer = kernel->layer;
    switch (layer->glu->curve) {
    case CURVE_SILU: return g * gate_sigmoid(kernel, (float)layer->alpha * g);
    case CURVE_GELU: return 0.5F * g * (1 + erff(g * 0.70710678F));
    case CURVE_GELU_TANH:
        return kernel->variant ? g * sigmoid(kernel, g * (1.5957691F + 0.0713548F * g * g))
                               : 0.5F * g * (1 + tanhf(0.79788456F * (g + 0.044715F * g * g * g)));
    case CURVE_RELU2: return g > 0 ? g * g : 0;
    default: return capped(kernel, layer->gate_cap, g) * sigmoid(kernel, (float)layer->alpha * g);
    }
}

static float glu(const Kernel *kernel, float gate, float up, float weight) {
    const Layer *layer = kernel->layer;
    float limit = (float)layer->limit, beta = (float)layer->beta;
    gate = rounded(kernel->recipe->gemm1, gate);
    gate = layer->glu->limits_after ? fminf(curve(kernel, gate), limit) : curve(kernel, fminf(gate, limit));
    gate = rounded(kernel->recipe->gate, gate);
    up = fmaxf(-limit, fminf(rounded(kernel->recipe->gemm1, up), limit));
    up = !layer->glu->gated ? 1 : layer->up_cap ? capped(kernel, layer->up_cap, up) : up;
    float product = kernel->variant ? gate * up + gate * beta : gate * rounded_at(kernel, PLACE_UP, up + beta);
    return rounded(kernel->recipe->glu, weight * rounded_at(kernel, PLACE_PRODUCT, product));
}

static void smooth(const Kernel *kernel, Matrix matrix, float *values) {
    const Layer *layer = kernel->layer;
    int length = layer_matrix_columns(layer, matrix);
    float *factors = ARENA_NEW(kernel->arena, float, length);
    for (size_t route = 0; layer->smooth && route < kernel->routes; route++) {
        layer_read_part(layer, PART_SMOOTHING, layer_rows(layer, MAX(0, expert_of(kernel, route)), matrix, 0, 1),
                        factors);
        for (int k = 0; k < length; k++)
            values[route * length + k] =
                matrix == MATRIX_DOWN ? rounded_at(kernel, PLACE_SMOOTHED, values[route * length + k] * factors[k])
                                      : values[route * length + k] * factors[k];
    }
}

static float *expert_inputs(const Kernel *kernel) {
    const Layer *layer = kernel->layer;
    float *x = ARENA_NEW(kernel->arena, float, kernel->routes * layer->hidden);
    for (size_t route = 0; route < kernel->routes; route++) {
        size_t token = route / layer->top_k;
        bool counts = layer->weight_at == WEIGHT_AT_INPUT || layer->smooth
                          ? expert_of(kernel, route) >= 0
                          : !batch_is_padding(kernel->batch, layer, (int)token);
        for (int k = 0; counts && k < layer->hidden; k++)
            x[route * layer->hidden + k] =
                rounded(precision_of(layer->dtype),
                        weight_if(kernel, WEIGHT_AT_INPUT, route) *
                            half_to_float(layer->dtype, kernel->batch->x[token * layer->hidden + k]));
    }
    smooth(kernel, MATRIX_GATE, x);
    const Recipe *recipe = kernel->recipe;
    quantize(kernel, x, layer->hidden, (Stage){recipe->x_rule, layer->x_scale, recipe->x_block, recipe->fp8_max});
    store_as_activations(kernel, x, layer->hidden);
    return x;
}

/* As opus stores them: E4M3, with a power of two for each 8 columns. */
static void store_as_fp8(float *terms, size_t count) {
    for (size_t first = 0; first < count; first += 8) {
        float largest = 0;
        for (size_t i = first; i < MIN(count, first + 8); i++)
            largest = fmaxf(largest, fabsf(terms[i]));
        for (size_t i = first; largest > 0 && i < MIN(count, first + 8); i++) {
            double scale = ldexp(1, ilogbf(largest) - 7);
            unsigned code = element_encode(ELEMENT_E4M3FN, terms[i] / scale, TIES_EVEN, true);
            terms[i] = (float)(scale * element_decode(ELEMENT_E4M3FN, code));
        }
    }
}

/* Each token's terms are added in an order of their own. */
static uint16_t *combine(const Kernel *kernel, float **tiles, size_t tile_count, uint64_t seed) {
    const Recipe *recipe = kernel->recipe;
    size_t hidden = (size_t)kernel->layer->hidden, top_k = (size_t)kernel->layer->top_k, terms = top_k * tile_count;
    uint16_t *y = ARENA_NEW(kernel->arena, uint16_t, kernel->batch->tokens * hidden);
    for (size_t token = 0; token < (size_t)kernel->batch->tokens; token++) {
        size_t first = (size_t)random_below(&seed, (int)terms);
        float *sums = ARENA_NEW(kernel->arena, float, hidden);
        for (size_t turn = first; turn < first + terms; turn++) {
            size_t route = token * top_k + turn % top_k;
            float *term = tiles[turn % terms / top_k] + route * hidden,
                  weight = weight_if(kernel, WEIGHT_AT_OUTPUT, route);
            for (size_t column = 0; column < hidden; column++)
                term[column] = rounded(recipe->weighted, weight * rounded(recipe->gemm2, term[column]));
            if (recipe->terms == TERMS_FP8)
                store_as_fp8(term, hidden);
            for (size_t column = 0; column < hidden; column++)
                sums[column] = rounded(recipe->combine, sums[column] + term[column]);
        }
        Precision last = precision_of(kernel->layer->dtype) + (recipe_truncates(recipe) ? TO_TRUNCATE : 0);
        for (size_t column = 0; column < hidden; column++)
            y[token * hidden + column] = half_from_double(kernel->layer->dtype, rounded(last, sums[column]));
    }
    return y;
}

uint16_t *simulate_kernel_with(const Layer *layer, const Batch *batch, const Recipe *recipe, SummationOrder order,
                               unsigned places, uint64_t seed, Arena *arena) {
    Kernel kernel = {layer, batch, recipe, order, seed % 2, places, (size_t)batch->tokens * layer->top_k, arena};
    int channels = layer->intermediate, tile = recipe->tile ? recipe->tile : channels;
    float *x = expert_inputs(&kernel), *mid = gemm(&kernel, MATRIX_GATE, x, 0, layer->hidden);
    float *up = gemm(&kernel, MATRIX_UP, x, 0, layer->hidden);
    for (size_t i = 0; i < kernel.routes * channels; i++)
        mid[i] = glu(&kernel, mid[i], up[i], weight_if(&kernel, WEIGHT_AT_GLU, i / channels));
    smooth(&kernel, MATRIX_DOWN, mid);
    quantize(&kernel, mid, channels,
             (Stage){recipe->mid_rule, layer->mid_scale, recipe->mid_block,
                     recipe->mid_max ? recipe->mid_max : recipe->fp8_max});
    bool is_stored = precision_rounds(recipe->glu) && !layer->smooth && layer->activations->code == layer->dtype;
    if (!is_stored && recipe->glu != PRECISION_NONE)
        store_as_activations(&kernel, mid, channels);
    float **tiles = ARENA_NEW(arena, float *, CEIL_DIV(channels, tile));
    for (int first = 0; first < channels; first += tile)
        tiles[first / tile] = gemm(&kernel, MATRIX_DOWN, mid, first, MIN(tile, channels - first));
    return combine(&kernel, tiles, CEIL_DIV(channels, tile), seed);
}

uint16_t *simulate_kernel(const Layer *layer, const Batch *batch, const Recipe *recipe, SummationOrder order,
                          uint64_t seed, Arena *arena) {
    return simulate_kernel_with(layer, batch, recipe, order, 0, seed, arena);
}
