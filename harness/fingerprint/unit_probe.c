#include "harness/fingerprint/unit_probe.h"

#include "base/numeric.h"

#include "ref/format/element.h"

#include <math.h>

/* Token t makes big 2^(LEAST_RATIO + t mod steps) times small. */
enum { LEAST_RATIO = 10, MOST_STEPS = 11 };
typedef struct {
    int weight_ratio; /* the power of two that the weights supply; the inputs supply the rest */
    int steps;
} Scheme;
/* Past 2^20, fp32's own rounding would blur the answer. */
static const Scheme BY_WEIGHTS = {LEAST_RATIO, MOST_STEPS};
/* One block of FP4 weights spans 2^3, and FP8's normal numbers 2^14. */
static const Scheme BY_INPUTS = {3, 8};

typedef struct {
    Layer layer;
    const Scheme *scheme;
} Probe;

/* Channels take these roles in turn: two controls, then the small term at each distance from the first big one. */
enum { ROLE_KEPT, ROLE_LOST, ROLE_NEAREST, ROLES = 8 };
static const int DISTANCES[ROLES] = {MX_BLOCK, 0, 1, 32, 64, 128, 256, 512};

/* Small is 2^-6 × 2^8 = 4, which is clear of 0 and under the usual clamps. All these are exact in every format. */
#define SMALL_INPUT 0x1p-6
#define SMALL_WEIGHT 0x1p8
#define NARROW_WEIGHT_SCALE 0x1p9
#define FP8_WEIGHT_SCALE 0x1p10

/* Whether a row in the format can hold big and small: by the range of its codes, or else of its scales. */
static bool has_range(const Format *format, double largest) {
    const ElementInfo *info = &ELEMENTS[format->code];
    return format_is_mx(format) || format->code == ELEMENT_E4M3FN ||
           (!format_is_scaled(format) && info->max >= largest);
}

/* Codes of under 8 bits have too little range to hold big and small in one block. */
static bool is_narrow(const Format *format) {
    return ELEMENTS[format->code].bits < 8;
}

static bool role_is_usable(const Probe *probe, int role) {
    const Layer *layer = &probe->layer;
    if (DISTANCES[role] != 1)
        return DISTANCES[role] < layer->hidden / 2;
    return !is_narrow(layer->activations) && (probe->scheme == &BY_INPUTS || !is_narrow(layer->weights));
}

static void put_weight(const Probe *probe, int column, double value, uint8_t *codes, float *scales) {
    const Format *format = probe->layer.weights;
    float *scale = scales + (format->block ? column / format->block : 0);
    if (is_narrow(format) && probe->scheme == &BY_WEIGHTS)
        *scale = (float)fabs(value);
    pack_code(format->code, codes, (size_t)column, element_encode(format->code, value / *scale, TIES_EVEN, true));
}

static void read_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    const Probe *probe = context;
    const Layer *layer = &probe->layer;
    const Format *format = layer->weights;
    size_t row_bytes = weight_row_bytes(format, window.columns);
    int row_scales = weight_row_scales(format, window.columns);
    bool down = window.matrix == MATRIX_DOWN;
    double big = ldexp(SMALL_WEIGHT, probe->scheme->weight_ratio);
    memset(codes, 0, window.rows * row_bytes);
    for (int i = 0; i < window.rows * row_scales; i++)
        scales[i] = down || !format_is_scaled(format) ? 1 : is_narrow(format) ? NARROW_WEIGHT_SCALE : FP8_WEIGHT_SCALE;
    for (int row = window.row; row < window.row + window.rows; row++, codes += row_bytes, scales += row_scales) {
        int role = window.matrix == MATRIX_GATE && layer->glu->gated
                       ? ROLE_KEPT
                       : (row - (down ? 0 : layer->channel_offset)) % ROLES;
        if (down) {
            put_weight(probe, role, 1, codes, scales);
        } else if (role != ROLE_LOST && role_is_usable(probe, role)) {
            put_weight(probe, DISTANCES[role], SMALL_WEIGHT, codes, scales);
            if (role != ROLE_KEPT) {
                put_weight(probe, 0, big, codes, scales);
                put_weight(probe, layer->hidden - 1, -big, codes, scales);
            }
        }
    }
}

static void read_neutral_values(const void *context, WeightPart part, WeightWindow window, float *values) {
    (void)context;
    for (int i = 0; i < (part == PART_BIAS ? window.rows : window.columns); i++)
        values[i] = part == PART_SMOOTHING;
}

/* Every token goes to the same experts, beginning with this rank's, so that they fill the kernel's largest tiles. */
static void fill_batch(const Probe *probe, Batch *batch, float *logits) {
    const Layer *layer = &probe->layer;
    for (size_t token = 0; token < (size_t)batch->tokens; token++) {
        uint16_t *x = batch->x + token * layer->hidden;
        for (int role = ROLE_NEAREST; role < ROLES; role++)
            if (role_is_usable(probe, role))
                x[DISTANCES[role]] = half_from_double(layer->dtype, SMALL_INPUT);
        int ratio = LEAST_RATIO - probe->scheme->weight_ratio + (int)token % probe->scheme->steps;
        x[0] = x[layer->hidden - 1] = half_from_double(layer->dtype, ldexp(SMALL_INPUT, ratio));
        for (int slot = 0; slot < layer->top_k; slot++) {
            int expert = (layer->expert_offset + slot) % layer->global_experts;
            batch->ids[token * layer->top_k + slot] = expert;
            batch->weights[token * layer->top_k + slot] = 1;
            logits[token * layer->global_experts + expert] = 1 + (float)slot / 64;
        }
    }
}

/* How many steps in a row the small term survives in a role, or -1 if the controls do not differ. */
static int steps_survived(const Probe *probe, const uint16_t *y, int role) {
    const Layer *layer = &probe->layer;
    for (int step = 0; step < probe->scheme->steps; step++, y += layer->hidden) {
        double kept = half_to_float(layer->dtype, y[ROLE_KEPT]), lost = half_to_float(layer->dtype, y[ROLE_LOST]),
               got = half_to_float(layer->dtype, y[role]);
        if (!(kept > lost))
            return -1;
        if (!(fabs(got - kept) < (kept - lost) / 2))
            return step;
    }
    return probe->scheme->steps;
}

static MatrixUnit read_answer(const Probe *probe, const uint16_t *y) {
    int role = role_is_usable(probe, ROLE_NEAREST) ? ROLE_NEAREST : ROLE_NEAREST + 1;
    int steps = steps_survived(probe, y, role), all = probe->scheme->steps;
    if (steps <= 0 || steps == all)
        return (MatrixUnit){.measured = steps == all, .bits = 24};
    MatrixUnit unit = {.measured = true, .bits = LEAST_RATIO + steps};
    while (++role < ROLES && !unit.promote)
        if (role_is_usable(probe, role) && steps_survived(probe, y, role) == all)
            unit.promote = DISTANCES[role];
    return unit;
}

static bool measure(const Probe *probe, int tokens, KernelCall *call, void *context, MatrixUnit *unit, Error *error) {
    const Layer *layer = &probe->layer;
    Arena arena = {0};
    Batch batch;
    float *logits = ARENA_NEW(&arena, float, (size_t)tokens * layer->global_experts);
    uint16_t *y = ARENA_NEW(&arena, uint16_t, (size_t)tokens * layer->hidden);
    bool ok = ((logits && y) || FAIL_NO_MEMORY(error)) && batch_allocate(&batch, layer, tokens, &arena, error);
    if (ok) {
        fill_batch(probe, &batch, logits);
        if (call(context, layer, &batch, logits, y))
            *unit = read_answer(probe, y);
    }
    arena_free(&arena);
    return ok;
}

bool unit_probe(const Layer *shape, int tokens, KernelCall *call, void *context, MatrixUnit *unit, Error *error) {
    Probe probe = {*shape, &BY_WEIGHTS};
    Layer *layer = &probe.layer;
    layer->source = (WeightSource){read_weights, read_neutral_values, &probe};
    layer->x_scale = 1;
    layer->mid_scale = 0x1p-3F;
    *unit = (MatrixUnit){.bits = 24};
    if (!role_is_usable(&probe, ROLE_KEPT) || layer->intermediate < ROLES ||
        !has_range(layer->weights, ldexp(SMALL_WEIGHT, LEAST_RATIO)) || !has_range(layer->activations, 0))
        return true;
    tokens = MAX(MOST_STEPS, tokens);
    if (!measure(&probe, tokens, call, context, unit, error))
        return false;
    /* A unit may be coarse only within a block. */
    probe.scheme = &BY_INPUTS;
    return unit->bits < 24 || !is_narrow(layer->weights) || is_narrow(layer->activations) ||
           measure(&probe, tokens, call, context, unit, error);
}
