/* Faults that drop, repeat or rescale a term of the layer's formula. */
#include "kernels/faults/classes.h"
#include "kernels/faults/scene.h"

#include <math.h>

static bool scale_applies(const Fault *fault, const FaultCall *call) {
    return fault_knob(fault, KNOB_SCALED) != SCALED_SHARED || call->layer->shared;
}

/* Where the weight goes into an expert's input, a factor on the weight is not a factor on the result. */
static bool scales_output(const Scene *scene) {
    Scaled scaled = fault_knob(&scene->fault, KNOB_SCALED);
    return scaled == SCALED_OUTPUT || (scaled == SCALED_ALL && scene->layer.weight_at != WEIGHT_AT_OUTPUT);
}

static bool scale_weights(Scene *scene) {
    if (scales_output(scene))
        return true;
    const Layer *layer = scene->call->layer;
    Scaled scaled = fault_knob(&scene->fault, KNOB_SCALED);
    double *weights = scene_edit_weights(scene);
    for (size_t route = 0; weights && route < (size_t)scene->batch.tokens * layer->top_k; route++) {
        bool shared = scene->call->batch->ids[route] >= layer->global_experts - layer->shared;
        if (scaled != (shared ? SCALED_ROUTED : SCALED_SHARED))
            weights[route] = (float)(weights[route] * scene->fault.knobs[KNOB_FACTOR]);
    }
    return weights;
}

static void scale_output(const Scene *scene, int token, OutputRow row) {
    (void)token;
    if (scales_output(scene))
        output_transform(scene, row, scene->fault.knobs[KNOB_FACTOR], NULL);
}

const FaultClass ROUTED_SCALE_WRONG = {
    .name = "routed-scale-wrong",
    .description = "the combine omits or repeats the routed scaling factor",
    .explanation = "{scaled} is multiplied by {factor}",
    .settings = {{KNOB_SCALED, TRY(SCALED_ALL, SCALED_OUTPUT, SCALED_ROUTED, SCALED_SHARED)},
                 {KNOB_FACTOR, TRY(2.5), .fitted = true}},
    .applies = scale_applies,
    .prepare = scale_weights,
    .finish = scale_output,
};

/* A batch has one input for all of a token's experts, so it can be weighted only where there is one expert. */
static bool weights_input(const Fault *fault, const Layer *layer) {
    return layer->top_k == 1 && (fault_knob(fault, KNOB_INPUT) || layer->weight_at == WEIGHT_AT_INPUT);
}

static bool weight_twice(Scene *scene) {
    size_t routes = (size_t)scene->batch.tokens * scene->layer.top_k, hidden = (size_t)scene->layer.hidden;
    if (!weights_input(&scene->fault, &scene->layer)) {
        double *weights = scene_edit_weights(scene);
        for (size_t route = 0; weights && route < routes; route++)
            weights[route] = (float)(weights[route] * weights[route]);
        return weights;
    }
    scene->layer.weight_at = WEIGHT_AT_OUTPUT;
    uint16_t *x = scene_edit_x(scene);
    for (size_t i = 0; x && i < routes * hidden; i++)
        x[i] = half_from_double(scene->layer.dtype,
                                half_to_float(scene->layer.dtype, x[i]) * scene->batch.weights[i / hidden]);
    return x;
}

static bool twice_applies(const Fault *fault, const FaultCall *call) {
    return !fault_knob(fault, KNOB_INPUT) || call->layer->top_k == 1;
}

const FaultClass ROUTER_WEIGHT_TWICE = {
    .name = "router-weight-twice",
    .description = "the routing weight is applied twice",
    .settings = {{KNOB_INPUT, TRY(0, 1)}},
    .applies = twice_applies,
    .prepare = weight_twice,
};

static bool place_differs(const Fault *fault, const FaultCall *call) {
    return fault_knob(fault, KNOB_AT) != (int)call->layer->weight_at;
}

static bool move_weight(Scene *scene) {
    scene->layer.weight_at = fault_knob(&scene->fault, KNOB_AT);
    return true;
}

const FaultClass ROUTER_WEIGHT_MISPLACED = {
    .name = "router-weight-misplaced",
    .description = "the routing weight multiplies GEMM 1's sums, wherever the layer has it",
    .explanation = "the routing weight multiplies {at}, which is not where the layer has it",
    .settings = {{KNOB_AT, TRY(WEIGHT_AT_GEMM1, WEIGHT_AT_INPUT, WEIGHT_AT_OUTPUT, WEIGHT_AT_GLU)}},
    .applies = place_differs,
    .prepare = move_weight,
};

static bool replicated_applies(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->layer->bias && call->layer->tp > 1 && call->layer->rank % call->layer->tp == 0;
}

/* Only the first rank is sent that bias, so it adds the other ranks' copies too. */
static float replicated_bias(const Scene *scene, WeightRow at) {
    return right_bias(scene, at) * (float)(at.matrix == MATRIX_DOWN ? scene->layer.tp : 1);
}

const FaultClass REPLICATED_PER_RANK = {
    .name = "replicated-per-rank",
    .description = "GEMM 2's bias is added once for each tensor-parallel rank",
    .example = "bias=1,tp=2,rank=0",
    .applies = replicated_applies,
    .bias = replicated_bias,
};

static bool has_clamp(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return isfinite(call->layer->limit);
}

static bool drop_clamp(Scene *scene) {
    scene->layer.limit = INFINITY;
    return true;
}

const FaultClass CLAMP_DROPPED = {
    .name = "clamp-dropped",
    .description = "the GLU ignores its limit",
    .example = "limit=7",
    .applies = has_clamp,
    .prepare = drop_clamp,
};
