/* The sort of routes into blocks of one expert. Blocks, and the entries in them, may come in any order. */
#include "cases/checkpoint/tensor_values.h"
#include "harness/ops/layer.h"
#include "kernels/layouts/sorting.h"

#include <math.h>

static bool is_asked_by(const Spec *spec) {
    return spec->operation == OPERATION_SORT;
}

static bool read_output(Answer *answer, Error *why) {
    static const char *const lists[] = {"sorted_ids", "sorted_expert_ids", "num_valid_ids", NULL};
    for (const char *const *name = lists; *name; name++) {
        const Tensor *tensor = message_tensor(answer->result, *name);
        if (!tensor)
            return FAIL(why, "tensor '%s' is missing", *name);
        if (!tensor_is_whole(tensor))
            return tensor_mismatch(tensor, why, "integers");
    }
    const Tensor *weights = message_tensor(answer->result, "sorted_weights");
    return !weights || tensor_is_real(weights) || tensor_mismatch(weights, why, "floats");
}

typedef struct {
    const Layer *layer;
    const Batch *batch;
    const Tensor *entries, *experts, *counts, *weights;
    size_t block, routes, used;
    bool *placed;
} Sorted;

/* aiter's entries are slot << 24 | token, and vLLM's are token × top_k + slot. Filling gives `routes`, and what is
 * neither more than that. */
static size_t route_of(const Sorted *sorted, double entry, bool is_packed) {
    size_t top_k = (size_t)sorted->layer->top_k, tokens = (size_t)sorted->batch->tokens;
    size_t number = entry < 0 ? SIZE_MAX : (size_t)entry, slot = number >> SORTING_SLOT_SHIFT;
    size_t token = number % (1U << SORTING_SLOT_SHIFT);
    return !is_packed                       ? number
           : slot > top_k || token > tokens ? SIZE_MAX
           : token == tokens                ? sorted->routes
           : slot == top_k                  ? SIZE_MAX
                                            : token * top_k + slot;
}

static bool check_counts(Sorted *sorted, Error *why) {
    double used = tensor_elements(sorted->counts) ? tensor_value(sorted->counts, 0) : -1;
    if (used < 0 || fmod(used, (double)sorted->block) != 0)
        return FAIL(why, "num_valid_ids is %.0f, which is not whole blocks of %zu", used, sorted->block);
    sorted->used = (size_t)used;
    if (sorted->used > tensor_elements(sorted->entries) ||
        sorted->used / sorted->block > tensor_elements(sorted->experts) ||
        (sorted->weights && sorted->used > tensor_elements(sorted->weights)))
        return FAIL(why, "num_valid_ids is %zu, which is more than the lists hold", sorted->used);
    double tokens = tensor_elements(sorted->counts) > 1 ? tensor_value(sorted->counts, 1) : sorted->batch->tokens;
    return tokens == sorted->batch->tokens || FAIL(why, "num_valid_ids[1] is %.0f, not the number of tokens", tokens);
}

static bool check_entry(const Sorted *sorted, size_t place, bool is_packed, Error *why) {
    const Layer *layer = sorted->layer;
    double entry = tensor_value(sorted->entries, place), expert = tensor_value(sorted->experts, place / sorted->block);
    size_t route = route_of(sorted, entry, is_packed), token = route / layer->top_k, slot = route % layer->top_k;
    if (expert < -1 || expert >= layer->experts)
        return FAIL(why, "block %zu is for expert %.0f, but there are only %d", place / sorted->block, expert,
                    layer->experts);
    if (route >= sorted->routes)
        return route == sorted->routes ||
               FAIL(why, "entry %zu is %.0f, which is neither a route nor filling", place, entry);
    if (layer_local_expert(layer, sorted->batch->ids[route]) != expert)
        return FAIL(why, "slot %zu of token %zu has the id %d, but lies in a block of this rank's expert %.0f", slot,
                    token, sorted->batch->ids[route], expert);
    if (sorted->placed[route])
        return FAIL(why, "slot %zu of token %zu is listed twice", slot, token);
    sorted->placed[route] = true;
    double weight =
        sorted->weights && expert >= 0 ? tensor_value(sorted->weights, place) : sorted->batch->weights[route];
    return weight == sorted->batch->weights[route] || FAIL(why, "slot %zu of token %zu has the weight %.7g, not %.7g",
                                                           slot, token, weight, sorted->batch->weights[route]);
}

static bool check_entries(const Sorted *sorted, bool is_packed, Error *why) {
    memset(sorted->placed, 0, sorted->routes * sizeof *sorted->placed);
    for (size_t place = 0; place < sorted->used; place++)
        if (!check_entry(sorted, place, is_packed, why))
            return false;
    for (size_t route = 0; route < sorted->routes; route++)
        if (!sorted->placed[route] && layer_local_expert(sorted->layer, sorted->batch->ids[route]) >= 0)
            return FAIL(why, "slot %zu of token %zu, for expert %d, is in no block", route % sorted->layer->top_k,
                        route / sorted->layer->top_k, sorted->batch->ids[route]);
    return true;
}

static bool looks_packed(const Sorted *sorted) {
    size_t high = 0;
    for (size_t place = 0; place < sorted->used; place++)
        high += tensor_value(sorted->entries, place) >= 1 << SORTING_SLOT_SHIFT;
    return 4 * high > sorted->used;
}

static bool check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error) {
    const Message *result = answer->result;
    const Batch *batch = &inputs->batch;
    Sorted sorted = {inputs->call.layer,
                     batch,
                     message_tensor(result, "sorted_ids"),
                     message_tensor(result, "sorted_expert_ids"),
                     message_tensor(result, "num_valid_ids"),
                     message_tensor(result, "sorted_weights"),
                     (size_t)run->spec->sort_block,
                     .routes = (size_t)batch->tokens * run->spec->top_k};
    sorted.placed = ARENA_NEW(&answer->arena, bool, sorted.routes);
    Judgement *judgement = &answer->judgement;
    *judgement = (Judgement){recipe_unknown(), .elements = (int64_t)sorted.routes, .tokens = batch->tokens,
                             .conclusive_tokens = batch->tokens,
                             .outside_by_token = ARENA_NEW(&answer->arena, int, batch->tokens)};
    if (answer->arena.failed)
        return FAIL_NO_MEMORY(error);
    for (int token = 0; token < batch->tokens; token++)
        judgement->could_have_failed |= batch_reaches_an_expert(batch, sorted.layer, token);
    Error why, other;
    if (check_counts(&sorted, &why) &&
        (check_entries(&sorted, looks_packed(&sorted), &why) || check_entries(&sorted, !looks_packed(&sorted), &other)))
        return true;
    judgement->cause = CAUSE_MISMATCH;
    judgement->outside = 1;
    tally_failure(&run->tally, CAUSE_MISMATCH, "In call %d (%d tokens), %s.", answer->record.number, batch->tokens,
                  why.message);
    return true;
}

const Op OP_SORT = {.is_asked_by = is_asked_by,
                    .open = layer_op_open,
                    .request = layer_op_request,
                    .read = read_output,
                    .check = check,
                    .explain = layer_op_distrust};
