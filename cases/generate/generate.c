#include "cases/generate/generate.h"

#include "cases/generate/generate_random.h"
#include "ref/format/rounding.h"

/* Pre-activations are sized against the clamp, so that a few percent reach it: about 1% in `outliers`. */
static double clamp_reach(const Layer *layer) {
    return layer->limit >= 0.25 && layer->limit <= 16 ? layer->limit : 6;
}

/* In `loud`, a few percent of the GLU's results pass 65,504, unless a clamp or the layer's own type rules that out. */
static double choose_gate_rms(const Layer *layer, DataFamily family) {
    if (family == DATA_LOUD && isinf(layer->limit) && !layer->gate_cap)
        return layer->dtype == ELEMENT_BF16 ? 256 : 16;
    return clamp_reach(layer) / (family == DATA_OUTLIERS ? 2.2 : 1.65);
}

static int nearest_exponent(double value) {
    return ilogb(value * M_SQRT2);
}

double static_range(const Format *format) {
    return format->has_tensor_scale ? ELEMENTS[format->code].max * ELEMENTS[format->scale].max : 448;
}

/* In `lattice` and `edges` a power of two, under which ties are exact. Elsewhere a scale with no ties at all; and so
 * too where block scales come on top, since no tie under those can be judged. */
static float static_scale(const Generator *generator, double amax, uint32_t word) {
    const Format *format = generator->layer.activations;
    if ((generator->family == DATA_LATTICE || generator->family == DATA_EDGES) && !format->has_tensor_scale)
        return (float)(2 * binade(amax / static_range(format)));
    return (float)(amax / static_range(format) * (1 + uniform(word) / 8));
}

/* About how large the GLU's result is for a gate and an up value of these sizes. */
static double glu_size(const Layer *layer, double gate, double up) {
    return (layer->glu->curve == CURVE_RELU2 ? gate * gate : gate) * (layer->glu->gated ? up : 1);
}

static void set_static_scales(const Generator *generator, Layer *layer) {
    Draw random = draw(generator->seed, STREAM_LAYER, 0, 0, 0);
    double x_amax = generator->x_rms * (generator->family == DATA_OUTLIERS ? MASSIVE_FACTOR : GAUSSIAN_REACH);
    double reach = lesser(layer->limit, 2.5 * generator->gate_rms);
    if (layer->x_scale == 0)
        layer->x_scale = static_scale(generator, x_amax, random.word[0]);
    if (!layer_has(layer, STEP_FIRST_GEMM))
        layer->mid_scale = layer->x_scale;
    if (layer->mid_scale == 0)
        layer->mid_scale = static_scale(generator, glu_size(layer, reach, reach + fabs(layer->beta)), random.word[1]);
}

void generator_init(Generator *generator, Layer *layer, DataFamily family, uint64_t seed) {
    generator->seed = seed;
    generator->family = family;
    generator->layer = *layer;
    generator->columns = layer_input_columns(layer);
    generator->gate_rms = choose_gate_rms(layer, family);
    generator->x_rms = family == DATA_LATTICE ? sqrt(1.0 / 8) : 1;
    if (!layer->source.read_weights) {
        double weight_rms = generate_tables(generator), row_gain = weight_rms * sqrt(layer->hidden);
        generator->first_exponent = nearest_exponent(generator->gate_rms / (row_gain * generator->x_rms));
        if (family != DATA_LATTICE)
            generator->x_rms = ldexp(generator->gate_rms / row_gain, -generator->first_exponent);
        double mid_rms = glu_size(layer, generator->gate_rms, generator->gate_rms) / 4;
        double terms = family == DATA_PROBE ? 1 : layer->global_intermediate;
        generator->second_exponent = nearest_exponent(2 / (mid_rms * weight_rms * sqrt(terms)));
        layer->source = (WeightSource){generate_weights, generate_values, generator};
    }
    set_static_scales(generator, layer);
    generator->layer = *layer;
}
