#include "kernels/faults/scene.h"

#include <math.h>

bool fault_call_init(FaultCall *call, const Layer *layer, const Batch *batch, WeightStore *store, Arena *arena,
                     Error *error) {
    size_t routes = (size_t)batch->tokens * layer->top_k;
    *call = (FaultCall){.layer = layer,
                        .batch = batch,
                        .store = store,
                        .local_ids = ARENA_NEW(arena, int32_t, routes),
                        .expert_tokens = ARENA_NEW(arena, int, layer->experts)};
    if (!call->local_ids || !call->expert_tokens)
        return FAIL_NO_MEMORY(error);
    for (size_t route = 0; route < routes; route++) {
        call->local_ids[route] = layer_local_expert(layer, batch->ids[route]);
        if (call->local_ids[route] >= 0)
            call->expert_tokens[call->local_ids[route]]++;
    }
    return true;
}

bool fault_call_has_routes(const FaultCall *call, int token) {
    for (int slot = 0; slot < call->layer->top_k; slot++)
        if (call->local_ids[(size_t)token * call->layer->top_k + slot] >= 0)
            return true;
    return false;
}

bool fault_is_active(const Fault *fault, const FaultCall *call) {
    bool triggered = !fault->expert_tokens;
    for (int expert = 0; expert < call->layer->experts && !triggered; expert++)
        triggered = call->expert_tokens[expert] == fault->expert_tokens;
    return triggered && call->batch->tokens >= fault->min_tokens && call->batch->tokens <= fault->max_tokens &&
           (!fault->kind->applies || fault->kind->applies(fault, call));
}

bool has_one_weight_format(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return !call->layer->shared || call->layer->shared_weights == call->layer->weights;
}

bool fault_touches(const Fault *fault, Matrix matrix) {
    return fault_knob(fault, KNOB_GEMM) != (matrix == MATRIX_DOWN ? GEMM_FIRST : GEMM_SECOND);
}

void right_codes(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes) {
    const StoredMatrix *stored = weight_store_get(scene->call->store, at.expert, at.matrix);
    if (stored)
        memcpy(codes, stored->codes + (size_t)at.row * stored->row_bytes + first_byte, (size_t)count);
    else
        memset(codes, 0, (size_t)count);
}

void right_scales(const Scene *scene, WeightRow at, int first, int count, float *scales) {
    const StoredMatrix *stored = weight_store_get(scene->call->store, at.expert, at.matrix);
    for (int i = 0; i < count; i++)
        scales[i] = stored ? stored->scales[(size_t)at.row * stored->row_scales + first + i] : 0;
}

float right_bias(const Scene *scene, WeightRow at) {
    const StoredMatrix *stored = weight_store_get(scene->call->store, at.expert, at.matrix);
    return stored ? stored->bias[at.row] : 0;
}

static WeightRow first_row(const Scene *scene, WeightWindow window) {
    bool down = window.matrix == MATRIX_DOWN;
    int added = window.expert - scene->call->layer->experts, expert = window.expert;
    if (added >= 0)
        expert = down ? scene->pairs[added].second : scene->pairs[added].first;
    WeightRow at = {expert, window.matrix, window.row + (down ? 0 : scene->first_channel)};
    return scene->fault.kind && scene->fault.kind->row ? scene->fault.kind->row(at) : at;
}

static void read_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    const Scene *scene = context;
    const FaultClass *kind = scene->fault.kind;
    WeightRow at = first_row(scene, window);
    const Format *format = layer_expert_format(scene->call->layer, at.expert);
    int column = window.column + (window.matrix == MATRIX_DOWN ? scene->first_channel : 0);
    int first_byte = (int)weight_row_bytes(format, column), bytes = (int)weight_row_bytes(format, window.columns);
    int first_scale = format->block ? column / format->block : 0;
    int scale_count = weight_row_scales(format, window.columns);
    for (size_t row = 0; row < (size_t)window.rows; row++, at.row++) {
        (kind && kind->codes ? kind->codes : right_codes)(scene, at, first_byte, bytes, codes + row * bytes);
        (kind && kind->scales ? kind->scales : right_scales)(scene, at, first_scale, scale_count,
                                                             scales + row * scale_count);
    }
}

static void read_values(const void *context, WeightPart part, WeightWindow window, float *values) {
    const Scene *scene = context;
    const FaultClass *kind = scene->fault.kind;
    WeightRow at = first_row(scene, window);
    if (part != PART_BIAS) {
        int column = window.column + (window.matrix == MATRIX_DOWN ? scene->first_channel : 0);
        layer_read_part(scene->call->layer, part,
                        (WeightWindow){at.expert, part == PART_SMOOTHING ? window.matrix : (Matrix)at.matrix, at.row,
                                       window.rows, column, window.columns},
                        values);
        return;
    }
    for (int row = 0; row < window.rows; row++, at.row++)
        values[row] = (kind && kind->bias ? kind->bias : right_bias)(scene, at);
}

bool scene_open(Scene *scene, const Fault *fault, const FaultCall *call, const Recipe *recipes, int recipe_count,
                Error *error) {
    *scene = (Scene){.call = call, .layer = *call->layer, .batch = *call->batch, .recipe_count = recipe_count};
    scene->layer.global_experts -= scene->layer.expert_offset;
    scene->layer.expert_offset = scene->layer.channel_offset = 0;
    scene->layer.source = (WeightSource){.read_weights = read_weights, .read_values = read_values, .context = scene};
    scene->batch.ids = call->local_ids;
    scene->recipes = arena_copy(&scene->arena, recipes, (size_t)recipe_count * sizeof *recipes);
    if (fault)
        scene->fault = *fault;
    if (!scene->recipes || (fault && fault->kind->prepare && !fault->kind->prepare(scene)))
        return FAIL_NO_MEMORY(error);
    return true;
}

bool scene_narrow(Scene *scene, int expert, int first_channel, Error *error) {
    int32_t *ids = scene_edit_ids(scene);
    if (!ids)
        return FAIL_NO_MEMORY(error);
    for (size_t route = 0; route < (size_t)scene->batch.tokens * scene->layer.top_k; route++)
        ids[route] = ids[route] == expert ? expert : -1;
    scene->first_channel = first_channel;
    scene->layer.intermediate -= first_channel;
    return true;
}

bool scene_evaluate(Scene *scene, const int *tokens, int count, Envelope *envelope, Arena *arena, Error *error) {
    Selection selection = {.batch = &scene->batch, .tokens = tokens, .count = count};
    if (!envelope_allocate(envelope, count * scene->recipe_count, &scene->layer, arena, error) ||
        !reference_evaluate_many(&scene->layer, selection, scene->recipes, scene->recipe_count, envelope, error))
        return false;
    if (scene->call->store->arena.failed)
        return FAIL(error, "out of memory for a copy of the weights");
    const FaultClass *kind = scene->fault.kind;
    for (int row = 0; kind && kind->finish && row < envelope->tokens; row++) {
        size_t start = (size_t)row * envelope->hidden;
        kind->finish(scene, tokens[row % count],
                     (OutputRow){envelope->y + start, envelope->lo + start, envelope->hi + start});
    }
    return true;
}

void scene_close(Scene *scene) {
    arena_free(&scene->arena);
}

static void *own_copy(Scene *scene, const void *rows, int columns, size_t size) {
    return arena_copy(&scene->arena, rows, (size_t)scene->batch.tokens * columns * size);
}

int32_t *scene_edit_ids(Scene *scene) {
    return scene->batch.ids = own_copy(scene, scene->batch.ids, scene->layer.top_k, sizeof(int32_t));
}

double *scene_edit_weights(Scene *scene) {
    return scene->batch.weights = own_copy(scene, scene->batch.weights, scene->layer.top_k, sizeof(double));
}

uint16_t *scene_edit_x(Scene *scene) {
    return scene->batch.x = own_copy(scene, scene->batch.x, scene->layer.hidden, sizeof(uint16_t));
}

int scene_add_expert(Scene *scene, ExpertPair pair) {
    int added = scene->layer.experts - scene->call->layer->experts;
    scene->pairs = arena_grow(&scene->arena, scene->pairs, (size_t)added, sizeof pair);
    if (!scene->pairs)
        return -1;
    scene->pairs[added] = pair;
    scene->layer.shared_weights = scene->layer.weights;
    scene->layer.global_experts++;
    return scene->layer.experts++;
}

void output_poison(const Scene *scene, int token, OutputRow row) {
    if (!fault_call_has_routes(scene->call, token))
        return;
    for (int i = 0; i < scene->layer.hidden; i++)
        row.y[i] = row.lo[i] = row.hi[i] = NAN;
}

void output_transform(const Scene *scene, OutputRow row, double factor, const uint16_t *addend) {
    const double rounding = half_of(scene->layer.dtype).relative_step / 2;
    for (int i = 0; i < scene->layer.hidden; i++) {
        double offset = addend ? half_to_float(scene->layer.dtype, addend[i]) : 0, a = factor * row.lo[i],
               b = factor * row.hi[i];
        double slack = rounding * (fmax(fabs(a), fabs(b)) + fmax(fabs(a + offset), fabs(b + offset)));
        row.y[i] = factor * row.y[i] + offset;
        row.lo[i] = (float)(fmin(a, b) + offset - slack);
        row.hi[i] = (float)(fmax(a, b) + offset + slack);
    }
}
