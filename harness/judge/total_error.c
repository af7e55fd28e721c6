#include "harness/judge/total_error.h"

#include "base/numeric.h"
#include "harness/judge/judge.h"

/* Small layers need more tokens for a steady figure, and can afford them. */
enum { FEWEST_TOKENS = 2, MOST_TOKENS = 32, WORK = 1 << 27 };

bool total_error(const Call *call, const uint16_t *y, double *total, Error *error) {
    const Layer *layer = call->layer;
    int64_t affordable = WORK / ((int64_t)layer->hidden * layer->intermediate * layer->top_k);
    int tokens[MOST_TOKENS], count = 0, wanted = (int)MAX(FEWEST_TOKENS, MIN(MOST_TOKENS, affordable));
    for (int token = 0; token < call->batch->tokens && count < wanted; token++)
        if (batch_reaches_an_expert(call->batch, layer, token))
            tokens[count++] = token;
    Recipe exact = recipe_exact();
    Arena arena = {0};
    EnvelopeView view;
    bool ok = reference_for_tokens(call, &exact, tokens, count, &view, &arena, error);
    double squares = 0, signal = 0;
    for (int i = 0; ok && i < count; i++) {
        TokenScore score = score_token(envelope_rows(&view.envelope, view.rows[i], 1), &exact,
                                       y + (size_t)tokens[i] * view.envelope.hidden);
        squares += score.non_finite ? NAN : score.error;
        signal += score.signal;
    }
    *total = signal > 0 ? sqrt(squares / signal) : NAN;
    arena_free(&arena);
    return ok;
}
