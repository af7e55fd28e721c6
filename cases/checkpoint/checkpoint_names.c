#include "cases/checkpoint/checkpoint_names.h"

#include "base/numeric.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const char *names[3]; /* indexed by Matrix. Gate and up have the same if they are fused; no up, if there is none */
    bool interleaved, down_transposed;
} Projections;

static const Projections PROJECTIONS[] = {
    {.names = {"gate_proj", "up_proj", "down_proj"}},
    {.names = {"w1", "w3", "w2"}},
    {.names = {"gate_up_proj", "gate_up_proj", "down_proj"}},
    {.names = {"input_linear", "input_linear", "output_linear"}},
    {.names = {"fc1", "fc1", "fc2"}},
    {{"w13_weight", "w13_weight", "w2_weight"}, .interleaved = true},
    {{"mlp.w1", "mlp.v1", "mlp.w2"}, .down_transposed = true},
    {.names = {"up_proj", NULL, "down_proj"}},
};

#define ENDINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const Tensor *find_ending(const Shards *shards, const char *stem, const char *const *endings) {
    const Tensor *found = NULL;
    for (; *endings && !found; endings++)
        found = shards_find(shards, "%s%s", stem, *endings);
    return found;
}

static bool find_tensors(NamedMatrix *named, const Shards *shards, const char *owner, const char *projection) {
    char stem[64];
    snprintf(stem, sizeof stem, "%s%s", owner, projection);
    if (!(named->codes = find_ending(shards, stem, ENDINGS(".weight", ".weight_packed", ".qweight", "_blocks", ""))))
        return false;
    named->is_qweight = named->codes == find_ending(shards, stem, ENDINGS(".qweight"));
    named->scales = find_ending(shards, stem,
                                ENDINGS(".weight_scale", ".weight_scale_inv", ".scale", ".weight_quantizer.scale",
                                        ".scales", "_scales", "_scale_inv", "_scale"));
    named->zeros = find_ending(shards, stem, ENDINGS(".weight_zero_point", ".qzeros"));
    named->bias = find_ending(shards, stem, ENDINGS(".bias", "_bias"));
    named->column_groups = find_ending(shards, stem, ENDINGS(".g_idx", ".weight_g_idx"));
    named->scales_divide = find_ending(shards, stem, ENDINGS(".weight_global_scale"));
    named->tensor_scale = find_ending(shards, stem, ENDINGS(".weight_global_scale", ".weight_scale_2"));
    named->input_scale =
        find_ending(shards, stem, ENDINGS(named->scales_divide ? ".input_global_scale" : ".input_scale"));
    return true;
}

/* The scheme is the first whose gate is there. */
static const Projections *find_scheme(const Shards *shards, const Model *model, const char *owner) {
    NamedMatrix gate;
    for (const Projections *scheme = PROJECTIONS; scheme < PROJECTIONS + COUNT_OF(PROJECTIONS); scheme++)
        if (!scheme->names[MATRIX_UP] != model->gating.glu->gated &&
            find_tensors(&gate, shards, owner, scheme->names[MATRIX_GATE]))
            return scheme;
    return NULL;
}

static void select_half(NamedMatrix *named, bool interleaved, Matrix matrix) {
    bool is_up = matrix == MATRIX_UP;
    named->first_row = interleaved ? 2 * named->first_row + is_up : named->first_row + is_up * named->rows;
    named->row_step = interleaved ? 2 : 1;
    named->rows *= 2;
}

bool named_matrix_find(NamedMatrix *named, const Shards *shards, const Model *model, int expert, Matrix matrix,
                       Error *error) {
    bool down = matrix == MATRIX_DOWN, is_shared = expert >= model->router.experts;
    *named = (NamedMatrix){.count = 1,
                           .rows = down ? model->hidden : model->intermediate,
                           .columns = down ? model->intermediate : model->hidden,
                           .row_step = 1};
    char own[32];
    snprintf(own, sizeof own, "experts.%d.", expert);
    const char *const *owners =
        is_shared ? ENDINGS("shared_experts.", "shared_expert.", "shared_mlp.", "share_expert.", "shared_")
                  : ENDINGS(own, "experts.", "");
    const char *const *owner = owners;
    const Projections *scheme = NULL;
    while (*owner && !(scheme = find_scheme(shards, model, *owner)))
        owner++;
    if (!scheme)
        return FAIL(error, "no tensor '%s%s%s.weight', under this or any other name that moecheck knows%s",
                    shards->prefix, *owners, model->gating.glu->gated ? "gate_proj" : "up_proj",
                    is_shared ? ", although config.json has a shared expert" : "");
    if (!find_tensors(named, shards, *owner, scheme->names[matrix]))
        return FAIL(error, "tensor '%s%s%s' is missing", shards->prefix, *owner, scheme->names[matrix]);
    if (is_shared) { /* several are stored as one wide one */
        *(down ? &named->columns : &named->rows) *= model->shared;
        *(down ? &named->first_column : &named->first_row) = (expert - model->router.experts) * model->intermediate;
    } else if (owner > owners) {
        named->count = model->router.experts, named->index = expert;
    }
    named->transposed = down && scheme->down_transposed;
    if (!down && scheme->names[MATRIX_UP] && !strcmp(scheme->names[MATRIX_GATE], scheme->names[MATRIX_UP]))
        select_half(named, scheme->interleaved || model->interleaved, matrix);
    return true;
}
