/* A coarse recipe allows more noise than most kernels have, and in a small layer that would hide a gain. So the noise
 * is measured. */
#include "harness/judge/scored.h"
#include "ref/moe/fit.h"

/* For what all tokens share, such as the rounding of weights. */
static const double LEAST_DOUBT = 0.0015;

typedef struct {
    double gain, doubt;
} Estimate;

static Estimate by_elements(const TokenScore *scores, int count) {
    Deviation all = {0};
    for (const TokenScore *score = scores; score < scores + count; score++) {
        all.along += score->deviation.along;
        all.signal += score->deviation.signal;
        all.scatter += score->deviation.scatter;
    }
    return (Estimate){all.along / all.signal, 6 * sqrt(all.scatter) / all.signal};
}

/* GEMM 2 spreads each error of m over a token, so only tokens are independent. A few tell little of their scatter. */
static Estimate by_tokens(const TokenScore *scores, int count) {
    double tokens = 0, sum = 0, squares = 0;
    for (const TokenScore *score = scores; score < scores + count; score++) {
        double gain = score->deviation.signal > 0 ? score->deviation.along / score->deviation.signal : 0;
        tokens += score->deviation.signal > 0;
        sum += gain;
        squares += gain * gain;
    }
    double scatter = sqrt(fmax(0, squares - sum * sum / tokens)) / tokens;
    return (Estimate){sum / tokens, tokens > 2 ? (4 + 30 / (tokens - 2)) * scatter : INFINITY};
}

void find_steady_gain(const Scored *scored, const Recipe *recipe, Drift *drift) {
    const Layer *layer = scored->call->layer;
    bool mixes_errors = layer_has(layer, STEP_SECOND_GEMM);
    if (mixes_errors && format_is_scaled(layer->activations) && !scored->call->batch->quantized_x)
        return;
    Estimate found = (mixes_errors ? by_tokens : by_elements)(scored->scores, scored->call->batch->tokens);
    if (gain_exceeds_roundings(found.gain, fmax(found.doubt, LEAST_DOUBT), layer, recipe))
        *drift = (Drift){DRIFT_CALL_GAIN, .size = found.gain};
}
