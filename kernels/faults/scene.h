/* One call as a kernel with a fault computes it. A Scene starts as the right layer, batch and recipe; the fault's
 * class edits them, answers the reference's reads of weights, and edits the output. The reference itself knows nothing
 * of faults. Experts, rows and ids are counted within the rank throughout. */
#pragma once

#include "kernels/faults/fault.h"
#include "kernels/faults/weight_store.h"
#include "ref/moe/reference.h"

/* What a kernel is given, and what it may remember. It borrows everything. */
struct FaultCall {
    const Layer *layer;
    const Batch *batch; /* with global ids */
    WeightStore *store;
    int32_t *local_ids; /* [tokens][top_k], -1 where the id adds nothing */
    int *expert_tokens; /* [experts] */
    uint64_t serial;    /* how many calls the process served before */
    const uint16_t *previous_y;
    int previous_tokens; /* 0 if there was no call before, or its output is not known */
};

bool fault_call_init(FaultCall *call, const Layer *layer, const Batch *batch, WeightStore *store, Arena *arena,
                     Error *error);
/* Whether the fault is switched on for this call and can change it. */
bool fault_is_active(const Fault *fault, const FaultCall *call);

/* An expert that does not exist, made of one expert's GEMM 1 and another's GEMM 2. */
typedef struct {
    int first, second;
} ExpertPair;

struct Scene {
    Fault fault; /* without a class for a right kernel */
    const FaultCall *call;
    Layer layer;
    Batch batch;
    Recipe *recipes;
    int recipe_count;
    ExpertPair *pairs; /* the experts numbered from call->layer->experts */
    int first_channel;
    const void *notes; /* whatever `prepare` leaves for the class's other functions */
    Arena arena;
};

/* `fault` is NULL for a right kernel. The scene may not be moved, and must be closed even after a failure. */
bool scene_open(Scene *scene, const Fault *fault, const FaultCall *call, const Recipe *recipes, int recipe_count,
                Error *error);
/* Leaves out all but one expert's channels from `first_channel`, a multiple of 128, which makes a replay cheap. */
bool scene_narrow(Scene *scene, int expert, int first_channel, Error *error);
/* Allocates and fills the envelope: count × recipe_count rows, recipe by recipe. */
bool scene_evaluate(Scene *scene, const int *tokens, int count, Envelope *envelope, Arena *arena, Error *error);
void scene_close(Scene *scene);

/* For classes. The first three give the scene its own copy to edit, or NULL if memory ran out. */
int32_t *scene_edit_ids(Scene *scene);
double *scene_edit_weights(Scene *scene);
uint16_t *scene_edit_x(Scene *scene);
/* The id of a new expert, or -1 if memory ran out. */
int scene_add_expert(Scene *scene, ExpertPair pair);
/* Whether the fault's `gemm` covers the matrix. */
bool fault_touches(const Fault *fault, Matrix matrix);
/* For `applies`, where a fault mixes experts or takes their rows to have one length. */
bool has_one_weight_format(const Fault *fault, const FaultCall *call);
bool fault_call_has_routes(const FaultCall *call, int token);

/* The right values; zeros once memory has run out, which scene_evaluate then reports. */
void right_codes(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes);
void right_scales(const Scene *scene, WeightRow at, int first, int count, float *scales);
float right_bias(const Scene *scene, WeightRow at);

/* Sets the row to NaN, unless the token has no expert on this rank. */
void output_poison(const Scene *scene, int token, OutputRow row);
/* y = factor·y + addend, from an unrounded or a rounded y, so the bounds widen by the rounding. `addend` is bf16 and
 * may be NULL. */
void output_transform(const Scene *scene, OutputRow row, double factor, const uint16_t *addend);
