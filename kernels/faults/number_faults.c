/* Faults in rounding, scales and number formats. */
#include "kernels/faults/classes.h"
#include "kernels/faults/scene.h"

#include <math.h>

static bool quantises(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return format_is_scaled(call->layer->activations);
}

static bool computes_scales(const Fault *fault, const FaultCall *call) {
    return quantises(fault, call) && call->layer->activations->scaling != SCALING_STATIC;
}

static bool computes_mx_scales(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return format_is_mx(call->layer->activations);
}

static bool change_rule(Scene *scene) {
    for (int i = 0; i < scene->recipe_count; i++) {
        if (fault_touches(&scene->fault, MATRIX_GATE))
            scene->recipes[i].x_rule = fault_knob(&scene->fault, KNOB_RULE);
        if (fault_touches(&scene->fault, MATRIX_DOWN))
            scene->recipes[i].mid_rule = fault_knob(&scene->fault, KNOB_RULE);
    }
    return true;
}

const FaultClass SCALE_RULE = {
    .name = "scale-rule",
    .description = "an MX scale is floor(log2(maximum / largest code)), which clips the block's largest values",
    .explanation = "the MX scales of the input to {gemm} follow the rule {rule}",
    .activations = ACTIVATIONS_MXFP4,
    .settings = {{KNOB_RULE, TRY(RULE_RFLOOR, RULE_FLOOR, RULE_RCEIL, RULE_EVEN, RULE_CEIL, RULE_NOEMAX)},
                 {KNOB_GEMM, TRY(GEMM_BOTH, GEMM_FIRST, GEMM_SECOND)}},
    .applies = computes_mx_scales,
    .prepare = change_rule,
};

static bool round_ties_away(Scene *scene) {
    for (int i = 0; i < scene->recipe_count; i++)
        scene->recipes[i].ties = TIES_AWAY;
    return true;
}

const FaultClass TIES_AWAY_FROM_ZERO = {
    .name = "ties-away",
    .description = "the quantiser rounds ties away from zero",
    .activations = ACTIVATIONS_MXFP4,
    .example = "data=edges",
    .applies = quantises,
    .prepare = round_ties_away,
};

static bool truncate_output(Scene *scene) {
    for (int i = 0; i < scene->recipe_count; i++)
        scene->recipes[i].output = OUTPUT_TRUNCATE;
    return true;
}

const FaultClass BF16_TRUNCATE = {
    .name = "bf16-truncate",
    .description = "the output is cast to bf16 by dropping the low 16 bits",
    .prepare = truncate_output,
};

static bool combine_in_bf16(Scene *scene) {
    for (int i = 0; i < scene->recipe_count; i++)
        scene->recipes[i].combine = PRECISION_BF16;
    return true;
}

static bool has_several_terms(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->layer->top_k > 1;
}

const FaultClass BF16_ACCUMULATE = {
    .name = "bf16-accumulate",
    .description = "the combine rounds its running sum to bf16",
    .example = "top_k=4",
    .applies = has_several_terms,
    .prepare = combine_in_bf16,
};

static bool has_fp8_weights(const Layer *layer) {
    return layer->weights->code == ELEMENT_E4M3FN;
}

static bool has_fp8_operand(const Fault *fault, const FaultCall *call) {
    return has_fp8_weights(call->layer) || (quantises(fault, call) && call->layer->activations->code == ELEMENT_E4M3FN);
}

/* Whichever operand is misread, the product changes as if the weight's scale had. */
static void fnuz_scales(const Scene *scene, WeightRow at, int first, int count, float *scales) {
    right_scales(scene, at, first, count, scales);
    for (int i = 0; fault_touches(&scene->fault, at.matrix) && i < count; i++)
        scales[i] *= (float)scene->fault.knobs[KNOB_FACTOR];
}

static bool has_negative_zero(const Scene *scene, int expert, Matrix matrix, int row, int rows) {
    const StoredMatrix *stored = weight_store_get(scene->call->store, expert, matrix);
    return stored && fault_touches(&scene->fault, matrix) &&
           memchr(stored->codes + (size_t)row * stored->row_bytes, 0x80, (size_t)rows * stored->row_bytes);
}

static void negative_zeros_to_nan(const Scene *scene, int token, OutputRow row) {
    const Layer *layer = scene->call->layer;
    for (int slot = 0; fault_knob(&scene->fault, KNOB_NAN) && has_fp8_weights(layer) && slot < layer->top_k; slot++) {
        int expert = scene->batch.ids[(size_t)token * layer->top_k + slot];
        if (expert < 0)
            continue;
        bool in_first = has_negative_zero(scene, expert, MATRIX_GATE, 0, layer->intermediate) ||
                        has_negative_zero(scene, expert, MATRIX_UP, 0, layer->intermediate);
        for (int i = 0; i < layer->hidden; i++)
            if (in_first || has_negative_zero(scene, expert, MATRIX_DOWN, i, 1))
                row.y[i] = row.lo[i] = row.hi[i] = NAN;
    }
}

const FaultClass FN_FNUZ = {
    .name = "fn-fnuz",
    .description = "E4M3FN bytes are decoded as FNUZ without doubling their scales",
    .explanation = "the products of {gemm} are {factor} times their value, as when E4M3FN and FNUZ bytes are confused",
    .weights = WEIGHTS_FP8_BLOCK,
    .activations = ACTIVATIONS_FP8_BLOCK,
    .settings = {{KNOB_FACTOR, TRY(0.5, 2, 0.25, 4)},
                 {KNOB_GEMM, TRY(GEMM_BOTH, GEMM_FIRST, GEMM_SECOND)},
                 {KNOB_NAN, TRY(0)}},
    .applies = has_fp8_operand,
    .scales = fnuz_scales,
    .finish = negative_zeros_to_nan,
};

static bool has_static_scale(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->layer->activations == ACTIVATIONS_FP8_STATIC;
}

static void poison_on_overflow(const Scene *scene, int token, OutputRow row) {
    const uint16_t *x = scene->batch.x + (size_t)token * scene->layer.hidden;
    for (int i = 0; i < scene->layer.hidden; i++) {
        unsigned code = element_encode(ELEMENT_E4M3FN, half_to_float(scene->layer.dtype, x[i]) / scene->layer.x_scale,
                                       TIES_EVEN, false);
        if (isnan(element_decode(ELEMENT_E4M3FN, code))) {
            output_poison(scene, token, row);
            return;
        }
    }
}

const FaultClass NO_SATURATION = {
    .name = "no-saturation",
    .description = "inputs are cast to FP8 without a clamp, so one past 448 times the static scale becomes NaN",
    .activations = ACTIVATIONS_FP8_STATIC,
    .example = "data=edges",
    .traits = TRAIT_NAN,
    .applies = has_static_scale,
    .finish = poison_on_overflow,
};

static void poison_on_zero_block(const Scene *scene, int token, OutputRow row) {
    int hidden = scene->layer.hidden, block = scene->layer.activations->block;
    const uint16_t *x = scene->batch.x + (size_t)token * hidden;
    bool all_zero = true;
    for (int i = 0; i < hidden; i++) {
        all_zero = all_zero && half_to_float(scene->layer.dtype, x[i]) == 0;
        if (i + 1 < hidden && (!block || (i + 1) % block))
            continue;
        if (all_zero)
            output_poison(scene, token, row);
        all_zero = true;
    }
}

const FaultClass ZERO_BLOCK_NAN = {
    .name = "zero-block-nan",
    .description = "an all-zero block of the input is divided by its zero scale",
    .weights = WEIGHTS_MXFP8,
    .activations = ACTIVATIONS_MXFP8,
    .example = "data=edges",
    .traits = TRAIT_NAN,
    .applies = computes_scales,
    .finish = poison_on_zero_block,
};

static bool floor_scales(Scene *scene) {
    for (int i = 0; i < scene->recipe_count; i++)
        scene->recipes[i].scale_floor = scene->fault.knobs[KNOB_FLOOR];
    return true;
}

const FaultClass TINY_SCALE_LOST = {
    .name = "tiny-scale-lost",
    .description = "a block's maximum is raised to 1e-4 before its scale is made, so quiet tokens lose their values",
    .explanation = "a block's maximum is raised to {floor} before its scale is made, so quiet tokens lose their values",
    .activations = ACTIVATIONS_MXFP4,
    .example = "data=edges",
    .settings = {{KNOB_FLOOR, TRY(1e-4, 1e-5, 1e-6, 1e-3, 1e-8, 1e-10, 1e-12)}},
    .applies = computes_scales,
    .prepare = floor_scales,
};

static bool has_more_range_than_fp16(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->layer->dtype == ELEMENT_BF16;
}

/* With no quantiser, which could hide an infinity. */
static bool overflows_fp16(const Fault *fault, const FaultCall *call, int token) {
    Layer layer = *call->layer;
    layer.activations = ACTIVATIONS_BF16;
    Recipe recipe = recipe_plain(recipe_unknown());
    recipe.glu = fault_touches(fault, MATRIX_GATE) ? PRECISION_FP16 : PRECISION_F32;
    recipe.gemm2 = fault_touches(fault, MATRIX_DOWN) ? PRECISION_FP16 : PRECISION_F32;
    Arena arena = {0};
    Envelope envelope;
    Error error;
    bool ok = envelope_allocate(&envelope, 1, &layer, &arena, &error) &&
              reference_evaluate_many(&layer, (Selection){call->batch, &token, 1}, &recipe, 1, &envelope, &error);
    double sum = 0;
    for (int i = 0; ok && i < layer.hidden; i++)
        sum += envelope.y[i];
    arena_free(&arena);
    call->store->arena.failed |= !ok;
    return !isfinite(sum);
}

static void poison_past_fp16(const Scene *scene, int token, OutputRow row) {
    if (overflows_fp16(&scene->fault, scene->call, token))
        output_poison(scene, token, row);
}

static void explain_overflow(const Fault *fault, const FaultCall *call, Text *text) {
    (void)call;
    static const char *const VALUES[] = {"GEMM 2's input or output", "GEMM 2's input", "GEMM 2's output"};
    text_printf(text, "%s is kept in fp16, and overflows past 65,504", VALUES[fault_knob(fault, KNOB_GEMM)]);
}

const FaultClass FP16_OVERFLOW = {
    .name = "fp16-overflow",
    .description = "the GLU's result is kept in fp16, and overflows past 65,504",
    .example = "data=loud",
    .traits = TRAIT_NAN,
    .settings = {{KNOB_GEMM, TRY(GEMM_FIRST, GEMM_SECOND, GEMM_BOTH)}},
    .applies = has_more_range_than_fp16,
    .strikes = overflows_fp16,
    .finish = poison_past_fp16,
    .explain = explain_overflow,
};

static bool never(const Fault *fault, const FaultCall *call) {
    (void)fault, (void)call;
    return false;
}

const FaultClass ALLREDUCE_RANGE = {
    .name = "allreduce-range",
    .description = "the all-reduce works in fp16, so large sums overflow and quiet blocks shrink",
    .example = "tp=2,reduce=int8,data=edges",
    .traits = TRAIT_NO_REPLAY,
    .applies = never,
};
