/* A coarse recipe allows more noise than most kernels have, and in a small layer that would hide a gain. So the noise
 * is measured. */
#include "harness/judge/scored.h"
#include "ref/moe/fit.h"

/* For what all tokens share, such as the rounding of weights. */
static const double LEAST_DOUBT = 0.001;

typedef struct {
    double gain, doubt;
} Estimate;

/* A few values tell little of their own scatter. */
static Estimate mean_of(double count, double sum, double squares) {
    double scatter = sqrt(fmax(0, squares - sum * sum / count)) / count;
    return (Estimate){sum / count, count > 2 ? (4 + 30 / (count - 2)) * scatter : INFINITY};
}

/* Each element weighs the same, so that a few large ones do not decide. Small ones are left out: their errors are those
 * of terms that cancelled. */
static Estimate by_elements(const Scored *scored) {
    double count = 0, sum = 0, squares = 0;
    for (int token = 0; token < scored->call->batch->tokens; token++) {
        if (!(scored->scores[token].signal > 0))
            continue;
        Envelope row = envelope_rows(&scored->view.envelope, scored->view.rows[token], 1);
        double least = sqrt(scored->scores[token].signal / row.hidden) / 4;
        for (int i = 0; i < row.hidden; i++) {
            bool counts = fabs(row.y[i]) > least;
            double gain =
                counts ? half_to_float(row.dtype, scored->y[(size_t)token * row.hidden + i]) / row.y[i] - 1 : 0;
            count += counts;
            sum += gain;
            squares += gain * gain;
        }
    }
    return mean_of(count, sum, squares);
}

/* GEMM 2 spreads each error of m over a token, so only tokens are independent. */
static Estimate by_tokens(const TokenScore *scores, int count) {
    double tokens = 0, sum = 0, squares = 0;
    for (const TokenScore *score = scores; score < scores + count; score++) {
        double gain = score->deviation.signal > 0 ? score->deviation.along / score->deviation.signal : 0;
        tokens += score->deviation.signal > 0;
        sum += gain;
        squares += gain * gain;
    }
    return mean_of(tokens, sum, squares);
}

void find_steady_gain(const Scored *scored, const Recipe *recipe, Drift *drift) {
    const Layer *layer = scored->call->layer;
    bool is_chain = layer->operation == OPERATION_MOE, is_given = scored->call->batch->quantized_x && !is_chain;
    if (layer_has(layer, STEP_SECOND_GEMM) && format_is_scaled(layer->activations) && !is_given)
        return;
    Estimate found =
        is_chain || layer->smooth ? by_tokens(scored->scores, scored->call->batch->tokens) : by_elements(scored);
    if (gain_exceeds_roundings(found.gain, fmax(found.doubt, LEAST_DOUBT), layer, recipe))
        *drift = (Drift){DRIFT_CALL_GAIN, .size = found.gain};
}
