/* The router: from logits to each token's experts and their weights, held to ref/stage/router_bounds.h. */
#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/generate/routing.h"
#include "harness/ops/layer.h"
#include "ref/moe/workspace.h"
#include "ref/stage/router_bounds.h"

static bool is_asked_by(const Spec *spec) {
    return spec->operation == OPERATION_ROUTE;
}

static bool request(OpRun *run, CallChoice choice, Inputs *inputs, Error *error) {
    if (!layer_op_request(run, choice, inputs, error))
        return false;
    Message *message = &inputs->request;
    size_t tokens = (size_t)inputs->batch.tokens, experts = (size_t)run->spec->experts;
    float *logits = ARENA_NEW(&message->arena, float, tokens *experts),
          *bias = ARENA_NEW(&message->arena, float, experts);
    if (!logits || !bias)
        return FAIL_NO_MEMORY(error);
    generate_logits(run->cache->workload.generator, &inputs->batch, choice.call, logits, bias);
    message_add(message, (Tensor){"logits", DTYPE_F32, 2, {tokens, experts}, logits, NULL});
    if (run->spec->bias)
        message_add(message, (Tensor){"selection_bias", DTYPE_F32, 1, {experts}, bias, NULL});
    return true;
}

static bool read_output(Answer *answer, Error *why) {
    const Tensor *ids = message_tensor(answer->result, "ids"), *weights = message_tensor(answer->result, "weights");
    size_t tokens = (size_t)answer->record.batch.tokens, top_k = (size_t)answer->record.layer.top_k;
    if (!ids || !weights)
        return FAIL(why, "the result needs the tensors 'ids' and 'weights'");
    if (!tensor_is_whole(ids) || !tensor_has_rows(ids, tokens, top_k))
        return tensor_mismatch(ids, why, "integers [%zu,%zu]", tokens, top_k);
    return (tensor_is_real(weights) && tensor_has_rows(weights, tokens, top_k)) ||
           tensor_mismatch(weights, why, "floats [%zu,%zu]", tokens, top_k);
}

typedef struct {
    OpRun *run;
    Answer *answer;
    const Tensor *logits, *ids, *weights;
    RouterAnswer token;
    Envelope envelope;
    double signal, error, along, scatter, half_widths, largest;
} Examination;

/* Weights that are all exact in a 16-bit type were computed in it. */
static Precision precision_of_weights(const Tensor *weights, const Recipe *declared) {
    if (recipe_is_declared(declared))
        return declared->route;
    for (Element half = ELEMENT_BF16; half <= ELEMENT_FP16; half++) {
        size_t i = 0, count = tensor_elements(weights);
        while (i < count && !(fabs(round_half(half_of(half), tensor_value(weights, i)) - tensor_value(weights, i)) > 0))
            i++;
        if (i == count)
            return precision_of(half);
    }
    return PRECISION_F32;
}

#define FAIL_TOKEN(self, token, failure, format, ...)                                                                  \
    ((self)->answer->judgement.cause = (failure), (self)->answer->judgement.outside++,                                 \
     tally_failure(&(self)->run->tally, failure, "In call %d (%d tokens), token %d " format ".",                       \
                   (self)->answer->record.number, (self)->answer->record.batch.tokens, token, __VA_ARGS__),            \
     false)

/* A padding row may name any experts, or none. But the next stage reads at its ids, so they must exist. */
static bool read_ids(Examination *self, int token, bool is_padding, int32_t *ids) {
    const Router *router = self->token.router;
    for (int slot = 0; slot < router->top_k; slot++) {
        double id = tensor_value(self->ids, (size_t)token * router->top_k + slot);
        if (id >= router->experts || id < -is_padding)
            return FAIL_TOKEN(self, token, CAUSE_MISMATCH, "%sgets expert %.0f, but there are only %d",
                              is_padding ? "is padding, with logits that are not finite. It " : "", id,
                              router->experts);
        ids[slot] = (int32_t)id;
        for (int earlier = 0; !is_padding && earlier < slot; earlier++)
            if (ids[earlier] == ids[slot])
                return FAIL_TOKEN(self, token, CAUSE_MISMATCH, "gets expert %d twice", ids[slot]);
    }
    return true;
}

static bool check_choice(Examination *self, int token) {
    int overlooked = router_overlooked_expert(&self->token);
    if (overlooked == self->token.router->experts)
        return FAIL_TOKEN(self, token, CAUSE_MISMATCH, "gets experts of more than %d groups",
                          self->token.router->kept_groups);
    return overlooked < 0 || FAIL_TOKEN(self, token, CAUSE_MISMATCH,
                                        "does not get expert %d, which ranks above one that it gets", overlooked);
}

static bool check_weights(Examination *self, int token) {
    Envelope row = envelope_rows(&self->envelope, token, 1);
    double leeway = router_bound_weights(&self->token, (Intervals){row.y, row.lo, row.hi}), sum = 0, expected = 0;
    bool inside = true;
    for (int slot = 0; slot < row.hidden; slot++) {
        double got = tensor_value(self->weights, (size_t)token * row.hidden + slot), off = got - row.y[slot];
        if (!(got >= row.lo[slot] && got <= row.hi[slot]))
            inside = FAIL_TOKEN(self, token, isfinite(got) ? CAUSE_MISMATCH : CAUSE_NAN,
                                "gets the weight %.7g for expert %d, which should be %.7g", got, self->token.ids[slot],
                                row.y[slot]);
        sum += got;
        expected += row.y[slot];
        self->signal += row.y[slot] * row.y[slot];
        self->error += off * off;
        self->along += off * row.y[slot];
        self->scatter += off * row.y[slot] * off * row.y[slot];
        self->half_widths += (row.hi[slot] - row.lo[slot]) / 2;
        self->largest = fmax(self->largest, fabs(off));
    }
    return inside &&
           (!(fabs(sum - expected) > leeway * fabs(expected)) ||
            FAIL_TOKEN(self, token, CAUSE_MISMATCH, "has weights that add up to %.7g, not %.7g", sum, expected));
}

static void examine_token(Examination *self, int token, double *logits) {
    Judgement *judgement = &self->answer->judgement;
    int experts = self->token.router->experts;
    int32_t ids[SPEC_MAX_TOP_K];
    bool has_nan = false;
    double largest = -INFINITY;
    for (int e = 0; e < experts; e++) {
        has_nan |= isnan(logits[e] = tensor_value(self->logits, (size_t)token * experts + e));
        largest = fmax(largest, logits[e]);
    }
    bool is_padding = has_nan || isinf(largest);
    self->token.ids = ids;
    if (read_ids(self, token, is_padding, ids) && !is_padding) {
        router_bound_scores(&self->token);
        check_choice(self, token);
        check_weights(self, token);
    }
    self->token.ids = NULL;
    judgement->tokens += !is_padding;
}

static void add_up(const Examination *self, Judgement *judgement) {
    judgement->conclusive_tokens = judgement->tokens;
    judgement->could_have_failed = judgement->tokens > 0;
    judgement->elements = (int64_t)judgement->tokens * self->envelope.hidden;
    double rms = sqrt(self->signal / (double)judgement->elements);
    judgement->rms_error = sqrt(self->error / self->signal);
    judgement->max_error = self->largest / rms;
    judgement->envelope = self->half_widths / (double)judgement->elements / rms;
    judgement->gain = self->along / self->signal;
    /* Roundings to the nearest add up to no gain, unless every weight has the same one. */
    double most = precision_error(self->token.precision, ELEMENT_BF16);
    if (judgement->cause == CAUSE_NONE && most && fabs(self->along) > most * self->signal + 6 * sqrt(self->scatter)) {
        judgement->cause = CAUSE_DRIFT;
        judgement->drift = (Drift){DRIFT_CALL_GAIN, .size = judgement->gain};
    }
}

static bool check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error) {
    const Tensor *given_bias = message_tensor(&inputs->request, "selection_bias");
    Router router = spec_router(run->spec);
    int tokens = inputs->batch.tokens;
    Arena *arena = &answer->arena, *kept = run->envelope ? &run->trial->arena : arena;
    double *logits = ARENA_NEW(arena, double, router.experts), *bias = ARENA_NEW(arena, double, router.experts);
    Examination self = {run,
                        answer,
                        message_tensor(&inputs->request, "logits"),
                        message_tensor(answer->result, "ids"),
                        message_tensor(answer->result, "weights"),
                        .token = {&router, .logits = logits, .selection_bias = given_bias ? bias : NULL,
                                  .scores = intervals_allocate(router.experts, arena)}};
    answer->judgement = (Judgement){.recipe = recipe_unknown(), .outside_by_token = ARENA_NEW(arena, int, tokens)};
    if (arena->failed || !envelope_allocate(&self.envelope, tokens, &(Layer){.hidden = router.top_k}, kept, error))
        return FAIL_NO_MEMORY(error);
    for (int e = 0; given_bias && e < router.experts; e++)
        bias[e] = tensor_value(given_bias, e);
    for (size_t i = 0; i < (size_t)tokens * router.top_k; i++)
        self.envelope.y[i] = self.envelope.lo[i] = self.envelope.hi[i] = NAN;
    answer->judgement.recipe.route = self.token.precision =
        precision_of_weights(self.weights, &answer->record.declared);
    for (int token = 0; token < tokens; token++)
        examine_token(&self, token, logits);
    add_up(&self, &answer->judgement);
    if (run->envelope)
        *run->envelope = self.envelope;
    return true;
}

const Op OP_ROUTE = {.is_asked_by = is_asked_by,
                     .open = layer_op_open,
                     .request = request,
                     .read = read_output,
                     .check = check,
                     .explain = layer_op_distrust};
