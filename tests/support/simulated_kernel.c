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
    size_t routes;
    Arena *arena;
} Kernel;

static float rounded(Precision precision, float value) {
    Element half = precision == PRECISION_FP16 ? ELEMENT_FP16 : ELEMENT_BF16;
    return precision == PRECISION_F32 ? value : half_to_float(half, half_from_double(half, value));
}

static void quantize_mx(const Kernel *kernel, float *values, size_t count, Element element, ScaleRule rule) {
    uint8_t *codes = ARENA_NEW(kernel->arena, uint8_t, count),
            *scales = ARENA_NEW(kernel->arena, uint8_t, count / MX_BLOCK);
    mx_quantize(values, count, element, rule, kernel->recipe->ties, codes, scales);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)element_decode(element, packed_code(element, codes, i)) * e8m0_decode(scales[i / MX_BLOCK]);
}

static void quantize_blocks(const Kernel *kernel, float *values, size_t length, Element element, float static_scale) {
    const Format *format = kernel->layer->activations;
    const Recipe *recipe = kernel->recipe;
    BlockScheme scheme = {
        .element = element,
        .ties = recipe->ties,
        .block_rows = format_ties_tokens(format) ? kernel->routes : 1,
        .block_columns = format->block ? (size_t)format->block : length,
        .max = (float)(recipe->fp8_max > 0 && format->code == ELEMENT_E4M3FN ? recipe->fp8_max : ELEMENTS[element].max),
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

static void quantize(const Kernel *kernel, float *values, int length, ScaleRule rule, float static_scale) {
    const Format *format = kernel->layer->activations;
    Element code = kernel->recipe->fp8 == FP8_FNUZ && format->code == ELEMENT_E4M3FN ? ELEMENT_E4M3FNUZ : format->code;
    if (format_is_mx(format))
        quantize_mx(kernel, values, kernel->routes * length, code, rule);
    else if (format_is_scaled(format))
        quantize_blocks(kernel, values, (size_t)length, code, static_scale);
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

static int expert_of(const Kernel *kernel, size_t route) {
    bool padding = batch_is_padding(kernel->batch, kernel->layer, (int)(route / kernel->layer->top_k));
    return padding ? -1 : layer_local_expert(kernel->layer, kernel->batch->ids[route]);
}

static float weight_if(const Kernel *kernel, WeightAt place, size_t route) {
    return kernel->layer->weight_at == place ? rounded(kernel->recipe->route, (float)kernel->batch->weights[route]) : 1;
}

static float *gemm(const Kernel *kernel, Matrix matrix, const float *in) {
    const Layer *layer = kernel->layer;
    int rows = layer_matrix_rows(layer, matrix), length = layer_matrix_columns(layer, matrix);
    float *out = ARENA_NEW(kernel->arena, float, kernel->routes *rows);
    for (int expert = 0; expert < layer->experts; expert++) {
        Arena arena = {0};
        const double *exact = plain_matrix(layer, expert, matrix, &arena);
        float *weights = ARENA_NEW(&arena, float, (size_t)rows *length), *bias = ARENA_NEW(&arena, float, rows);
        for (size_t i = 0; i < (size_t)rows * length; i++)
            weights[i] = rounded(kernel->recipe->dequant, (float)exact[i]);
        layer_read_bias(layer, expert, matrix, 0, rows, bias);
        for (size_t route = 0; route < kernel->routes; route++) {
            float bias_factor = matrix == MATRIX_DOWN ? weight_if(kernel, WEIGHT_AT_GLU, route) : 1;
            float factor = matrix == MATRIX_DOWN ? 1 : weight_if(kernel, WEIGHT_AT_GEMM1, route);
            for (int row = 0, count = expert_of(kernel, route) == expert ? rows : 0; row < count; row++)
                out[route * rows + row] =
                    factor * dot(kernel, in + route * length, weights + (size_t)row * length, length) +
                    bias_factor * bias[row];
        }
        arena_free(&arena);
    }
    return out;
}

static float sigmoid(const Kernel *kernel, float x) {
    return kernel->variant ? 1 / (1 + exp2f(-1.44269504F * x)) : 1 / (1 + expf(-x));
}

static float capped(const Kernel *kernel, double cap, float x) {
    float z = x / (float)cap;
    return (float)cap * (kernel->variant ? 2 * sigmoid(kernel, 2 * z) - 1 : tanhf(z));
}

static float curve(const Kernel *kernel, float g) {
    const Layer *layer = kernel->layer;
    switch (layer->glu->curve) {
    case CURVE_SILU: return g * sigmoid(kernel, (float)layer->alpha * g);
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
    return rounded(kernel->recipe->glu, weight * (kernel->variant ? gate * up + gate * beta : gate * (up + beta)));
}

static void smooth(const Kernel *kernel, Matrix matrix, float *values) {
    const Layer *layer = kernel->layer;
    int length = layer_matrix_columns(layer, matrix);
    float *factors = ARENA_NEW(kernel->arena, float, length);
    for (size_t route = 0; layer->smooth && route < kernel->routes; route++) {
        layer_read_part(layer, PART_SMOOTHING, layer_rows(layer, MAX(0, expert_of(kernel, route)), matrix, 0, 1),
                        factors);
        for (int k = 0; k < length; k++)
            values[route * length + k] *= factors[k];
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
    quantize(kernel, x, layer->hidden, kernel->recipe->x_rule, layer->x_scale);
    return x;
}

static uint16_t *combine(const Kernel *kernel, const float *z, uint64_t seed) {
    const Recipe *recipe = kernel->recipe;
    size_t hidden = (size_t)kernel->layer->hidden, top_k = (size_t)kernel->layer->top_k;
    uint16_t *y = ARENA_NEW(kernel->arena, uint16_t, kernel->batch->tokens * hidden);
    for (size_t token = 0; token < (size_t)kernel->batch->tokens; token++) {
        size_t first = (size_t)random_below(&seed, (int)top_k);
        for (size_t column = 0; column < hidden; column++) {
            float sum = 0;
            for (size_t turn = 0; turn < top_k; turn++) {
                size_t route = token * top_k + (first + turn) % top_k;
                float term =
                    weight_if(kernel, WEIGHT_AT_OUTPUT, route) * rounded(recipe->gemm2, z[route * hidden + column]);
                sum = rounded(recipe->combine, sum + rounded(recipe->weighted, term));
            }
            uint16_t code = half_from_double(kernel->layer->dtype, sum);
            bool rounded_up = fabsf(half_to_float(kernel->layer->dtype, code)) > fabsf(sum);
            y[token * hidden + column] = code - (recipe_truncates(recipe) && rounded_up);
        }
    }
    return y;
}

uint16_t *simulate_kernel(const Layer *layer, const Batch *batch, const Recipe *recipe, SummationOrder order,
                          uint64_t seed, Arena *arena) {
    Kernel kernel = {layer, batch, recipe, order, seed % 2, (size_t)batch->tokens * layer->top_k, arena};
    float *x = expert_inputs(&kernel), *mid = gemm(&kernel, MATRIX_GATE, x), *up = gemm(&kernel, MATRIX_UP, x);
    for (size_t i = 0; i < kernel.routes * layer->intermediate; i++)
        mid[i] = glu(&kernel, mid[i], up[i], weight_if(&kernel, WEIGHT_AT_GLU, i / layer->intermediate));
    smooth(&kernel, MATRIX_DOWN, mid);
    quantize(&kernel, mid, layer->intermediate, recipe->mid_rule, layer->mid_scale);
    return combine(&kernel, gemm(&kernel, MATRIX_DOWN, mid), seed);
}
