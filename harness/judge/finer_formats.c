/* Integer activations can lose as little as the class allows. But their error has a direction, which is that of the
 * reference with those activations, and 16-bit roundings do not share it. */
#include "harness/judge/scored.h"

#include "base/numeric.h"
#include "ref/format/rounding.h"

enum { MOST_TOKENS = 8, WORK = 1 << 26 };
/* Of the format's error, the share that the output must have; and the share of the output's error that this must be. */
static const double LEAST_SLOPE = 0.5, LEAST_EXPLAINED = 0.3;

static bool evaluate(const Layer *layer, Selection selection, Recipe recipe, Envelope *envelope, Arena *arena,
                     Error *error) {
    return envelope_allocate(envelope, selection.count, layer, arena, error) &&
           reference_evaluate_many(layer, selection, &recipe, 1, envelope, error);
}

/* The share of the squared error that the format accounts for, or 0 if the output does not follow it. */
static double explained(const Scored *scored, Selection selection, const Envelope *exact, const Envelope *quantised) {
    double error = 0, change = 0, along = 0;
    for (size_t row = 0, hidden = (size_t)exact->hidden; row < (size_t)selection.count; row++) {
        const uint16_t *y = scored->y + selection.tokens[row] * hidden;
        double signal = scored->scores[selection.tokens[row]].signal;
        for (size_t i = row * hidden; i < (row + 1) * hidden; i++) {
            double got = half_to_float(exact->dtype, *y++) - exact->y[i], moved = quantised->y[i] - exact->y[i];
            error += got * got / signal;
            change += moved * moved / signal;
            along += got * moved / signal;
        }
    }
    return along > LEAST_SLOPE * change ? along * along / (error * change) : 0;
}

bool find_finer_format(const Scored *scored, Drift *drift, Error *error) {
    Layer layer = *scored->call->layer;
    int tokens[MOST_TOKENS];
    int64_t wanted = MAX(2, MIN(MOST_TOKENS, WORK / ((int64_t)layer.hidden * layer.intermediate * layer.top_k)));
    Selection selection = {scored->call->batch, tokens, 0};
    for (int token = 0; token < selection.batch->tokens && selection.count < wanted; token++)
        if (scored->scores[token].signal > 0)
            tokens[selection.count++] = token;
    /* With fewer values, two errors may agree by chance. */
    if (format_is_scaled(layer.activations) || selection.count * MIN(layer.hidden, layer.intermediate) < 256)
        return true;
    Arena arena = {0};
    Envelope exact, quantised;
    bool ok = evaluate(&layer, selection, recipe_exact(), &exact, &arena, error);
    double best = LEAST_EXPLAINED;
    for (const Format *format = ACTIVATION_FORMATS; ok && format->name; format++) {
        /* A scale for the whole batch costs a pass over it, and loses more than the class allows. */
        if (!element_is_integer(format->code) || format->block_rows == ALL_ROWS)
            continue;
        layer.activations = format;
        ok = evaluate(&layer, selection, recipe_plain(recipe_unknown()), &quantised, &arena, error);
        double share = ok ? explained(scored, selection, &exact, &quantised) : 0;
        if (share > best) {
            best = share;
            *drift = (Drift){DRIFT_FORMAT, tokens[0], (int)(format - ACTIVATION_FORMATS), share};
        }
    }
    arena_free(&arena);
    return ok;
}
