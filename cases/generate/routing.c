#include "cases/generate/routing.h"

#include "base/numeric.h"
#include "cases/generate/generate_random.h"
#include "ref/format/rounding.h"

static Draw slot_draw(const Generator *generator, int index, int slot) {
    return draw(generator->seed, STREAM_ROUTE, (uint32_t)index, (uint32_t)slot, 0);
}

static int next_unused(int expert, int experts, const int32_t *ids, int used) {
    for (int slot = 0; slot < used; slot++)
        if (ids[slot] == expert) {
            expert = (expert + 1) % experts;
            slot = -1;
        }
    return expert;
}

static int choose_expert(const Generator *generator, Routing routing, int index, int slot, int experts) {
    if (routing == ROUTING_SINGLE) /* the last expert is where caps and offsets go wrong */
        return slot == 0 ? experts - 1 : pick(slot_draw(generator, 0, slot).word[0], experts);
    uint32_t word = slot_draw(generator, index, slot).word[0];
    if (routing != ROUTING_SKEWED)
        return pick(word, experts);
    double place = uniform(word);
    int hottest = pick(draw(generator->seed, STREAM_LAYER, 3, 0, 0).word[0], experts);
    return (hottest + (int)(experts * place * place * place * place)) % experts;
}

/* Powers of two keep `lattice` exact, and keep an input that they multiply off the ties of dynamic scales. */
static double choose_weight(const Generator *generator, uint32_t word) {
    if (generator->family == DATA_LATTICE || generator->layer.weight_at == WEIGHT_AT_INPUT)
        return ldexp(1, -pick(word, generator->family == DATA_LATTICE ? 4 : 3));
    return round_bf16(0.125 + 0.75 * uniform(word));
}

/* A third of the routes, and all those of one token in seven. */
static bool is_left_out(int index, int slot) {
    return index % 7 == 6 || (index + slot) % 3 == 1;
}

void route_token(const Generator *generator, Routing routing, int index, int32_t *ids, double *weights) {
    const Layer *layer = &generator->layer;
    int slots = layer->top_k - layer->shared, experts = layer->global_experts - layer->shared;
    for (int slot = 0; slot < slots; slot++) {
        ids[slot] = next_unused(choose_expert(generator, routing, index, slot, experts), experts, ids, slot);
        weights[slot] = choose_weight(generator, slot_draw(generator, index, slot).word[1]);
    }
    for (int slot = 0; routing == ROUTING_MASKED && slot < slots; slot++)
        if (is_left_out(index, slot))
            ids[slot] = -1;
    for (int slot = 0; routing == ROUTING_ZEROED && slot < slots; slot++)
        if (is_left_out(index, slot))
            weights[slot] = 0;
    if (routing == ROUTING_REPEATED && slots > 1 && index % 3 != 2)
        ids[1 + index % (slots - 1)] = ids[0];
    for (int slot = slots; slot < layer->top_k; slot++) {
        ids[slot] = experts + slot - slots;
        weights[slot] = 1;
    }
}

/* Routes are dealt slot by slot across the tokens, so an expert with no more than `tokens` of them meets none twice. */
void route_to_tile_edges(const Generator *generator, int call, Batch *batch) {
    static const int wanted[] = {17, 0, 1, 65, 33, 129, 16, 64, 32, 128, 15, 63, 31, 127, 257, 256, 255};
    const Layer *layer = &generator->layer;
    int slots = layer->top_k - layer->shared, experts = layer->global_experts - layer->shared;
    int64_t tokens = batch->tokens, routes = tokens * slots, dealt = 0;
    size_t next = (size_t)call * 6;
    for (int expert = 0; dealt < routes; expert++, next++) {
        while (wanted[next % COUNT_OF(wanted)] > tokens)
            next++;
        int64_t unavoidable = routes - dealt - (experts - expert - 1) * tokens;
        int64_t end = MIN(routes, dealt + MAX(wanted[next % COUNT_OF(wanted)], unavoidable));
        for (; dealt < end; dealt++)
            batch->ids[dealt % tokens * layer->top_k + (dealt / tokens + dealt % tokens) % slots] = expert;
    }
}

const char *logits_obstacle(const Spec *spec) {
    if (spec->routing == ROUTING_MASKED || spec->routing == ROUTING_REPEATED)
        return "the kernel routes from logits, which cannot give masked or repeated ids";
    if (spec->routing == ROUTING_ZEROED || (spec->nan_rows && spec->nan_rows_zeroed))
        return "the kernel routes from logits, which cannot give weights of 0";
    if (spec->shared || spec->weight_at != WEIGHT_AT_OUTPUT)
        return "the kernel routes from logits, which can give neither shared experts nor weights before the output";
    return NULL;
}

/* The weights are distinct and exact in bf16, so a router that rounds them to bf16 changes nothing. */
void route_by_logits(const Generator *generator, int index, const int32_t *ids, double *weights, float *logits) {
    int top_k = generator->layer.top_k, experts = generator->layer.global_experts, total = top_k <= 16 ? 256 : 4096;
    int spare = total - top_k * (top_k + 1) / 2;
    for (int slot = 0; slot < top_k; slot++)
        weights[slot] = top_k - slot;
    for (int round = 0; spare > 0; round++) {
        Draw random = slot_draw(generator, index, round);
        int leaders = 1 + pick(random.word[2], MIN(top_k, spare));
        int gift = 1 + pick(random.word[3], MIN(spare / leaders, top_k <= 16 ? 24 : 1));
        for (int slot = 0; slot < leaders; slot++)
            weights[slot] += gift;
        spare -= leaders * gift;
    }
    for (int expert = 0; expert < experts; expert++)
        logits[expert] = (float)(-1 - (expert + index) % experts / 64.0);
    for (int slot = 0; slot < top_k; slot++) {
        logits[ids[slot]] = (float)log(weights[slot]);
        weights[slot] /= total;
    }
}

float padding_logit(int number) {
    return number % 3 == 0 ? NAN : number % 3 == 1 ? -INFINITY : -NAN;
}

/* In `loud` the exponential of a logit overflows fp32. */
void generate_logits(const Generator *generator, const Batch *batch, int call, float *logits, float *bias) {
    size_t experts = (size_t)generator->layer.experts;
    for (int token = 0; token < batch->tokens; token++) {
        bool is_padding = batch_is_padding(batch, &generator->layer, token);
        for (size_t i = token * experts; i < (token + 1) * experts; i++)
            logits[i] = is_padding ? padding_logit(batch->tokens - token + call)
                                   : bf16_to_float(batch->x[i]) * (generator->family == DATA_LOUD ? 64.0F : 2.0F);
    }
    for (uint32_t expert = 0; expert < experts; expert++)
        bias[expert] =
            (float)round_bf16((uniform(draw(generator->seed, STREAM_LAYER, 4, expert, 0).word[0]) - 0.5) / 2);
}
