#include "base/numeric.h"
#include "harness/judge/scored.h"
#include "ref/moe/fit.h"

/* Tokens are fitted until the work is spent, or beyond that for as long as they bring new experts. */
static const double WORK = 2e10;
enum { WORST_OF_EACH_KIND = 2, USUAL_TOKENS = 64, MOST_TOKENS = 160, FEWEST_DIRECTIONS = 128, MOST_DIRECTIONS = 1024 };

typedef struct {
    int tokens[MOST_TOKENS], count;
    bool *has_row, *has_expert;
} Sample;

static bool can_be_fitted(const Scored *scored, int token) {
    return scored->view.rows[token] >= 0 && scored->scores[token].signal > 0;
}

static bool has_token(const Sample *sample, int token) {
    for (int i = 0; i < sample->count; i++)
        if (sample->tokens[i] == token)
            return true;
    return false;
}

/* With `marks`, it notes the token's experts as covered. */
static bool has_new_expert(const Call *call, int token, Sample *sample, bool marks) {
    bool is_new = false;
    for (int slot = 0; slot < call->layer->top_k; slot++) {
        int expert = layer_local_expert(call->layer, call->batch->ids[(size_t)token * call->layer->top_k + slot]);
        is_new |= expert >= 0 && !sample->has_expert[expert];
        if (expert >= 0 && marks)
            sample->has_expert[expert] = true;
    }
    return is_new;
}

static void take(const Scored *scored, int token, Sample *sample) {
    sample->tokens[sample->count++] = token;
    sample->has_row[scored->view.rows[token]] = true;
    has_new_expert(scored->call, token, sample, true);
}

/* A fault in a few tokens of a large batch would miss any other sample. */
static void take_worst(const Scored *scored, bool by_element, Sample *sample) {
    int worst = -1;
    double largest = -1;
    for (int token = 0; token < scored->call->batch->tokens; token++) {
        const TokenScore *score = &scored->scores[token];
        double error = (by_element ? score->largest_error * score->largest_error : score->error) / score->signal;
        if (can_be_fitted(scored, token) && error > largest && !has_token(sample, token)) {
            worst = token;
            largest = error;
        }
    }
    if (worst >= 0)
        take(scored, worst, sample);
}

static void draw_sample(const Scored *scored, int affordable, Sample *sample) {
    for (int i = 0; i < 2 * WORST_OF_EACH_KIND; i++)
        take_worst(scored, i % 2, sample);
    for (int covering = 1; covering >= 0; covering--)
        for (int token = 0;
             token < scored->call->batch->tokens && sample->count < (covering ? MOST_TOKENS : affordable); token++)
            if (can_be_fitted(scored, token) && !sample->has_row[scored->view.rows[token]] &&
                (!covering || has_new_expert(scored->call, token, sample, false)))
                take(scored, token, sample);
}

static void find_drift(const Scored *scored, const Sample *sample, const TokenFit *fits, Drift *drift) {
    for (int i = 0; i < sample->count && drift->kind == DRIFT_NONE; i++) {
        const TokenScore *score = &scored->scores[sample->tokens[i]];
        if (fits[i].noisy)
            *drift = (Drift){DRIFT_RMS, sample->tokens[i], 0, sqrt(score->error / score->signal)};
        else if (fits[i].stray_column >= 0)
            *drift = (Drift){DRIFT_ELEMENT, sample->tokens[i], fits[i].stray_column, 0};
    }
}

static void find_gain(const Call *call, const Recipe *recipe, const Sample *sample, const TokenFit *fits,
                      const Gain *gains, Drift *drift) {
    Gain all = {0};
    for (int expert = 0; expert < call->layer->experts; expert++)
        all.shared = fmax(all.shared, gains[expert].shared);
    for (int i = 0; i < sample->count; i++) {
        all.along += fits[i].gain.along;
        all.precision += fits[i].gain.precision;
        if (gain_is_drift(fits[i].gain, call->layer, recipe))
            *drift = (Drift){DRIFT_TOKEN_GAIN, sample->tokens[i], 0, fits[i].gain.along / fits[i].gain.precision};
    }
    /* The most significant expert, unless the whole call is more so. */
    double strongest = 0;
    for (int expert = -1; expert < call->layer->experts; expert++) {
        Gain gain = expert < 0 ? all : gains[expert];
        if (gain_is_drift(gain, call->layer, recipe) && gain.along * gain.along / gain.precision > strongest) {
            strongest = gain.along * gain.along / gain.precision;
            *drift = (Drift){expert < 0 ? DRIFT_CALL_GAIN : DRIFT_EXPERT_GAIN, sample->tokens[0],
                             call->layer->expert_offset + expert, gain.along / gain.precision};
        }
    }
}

/* The sample stands for the other tokens, each of its members for an equal share. */
static void mark_conclusive(const Scored *scored, const Sample *sample, const TokenFit *fits, bool tests_gain) {
    bool conclusive[MOST_TOKENS] = {0};
    for (int i = 0; i < sample->count; i++)
        conclusive[i] = fits[i].width <= CONCLUSIVE_WIDTH || scored->scores[sample->tokens[i]].conclusive;
    for (int token = 0; token < scored->call->batch->tokens; token++) {
        int member = token % sample->count;
        for (int i = 0; i < sample->count; i++)
            member = sample->tokens[i] == token ? i : member;
        TokenScore *score = &scored->scores[token];
        score->fitted = can_be_fitted(scored, token) && conclusive[member];
        score->sharp |= score->fitted && (fits[member].sharp || (tests_gain && fits[member].width <= CONCLUSIVE_WIDTH));
    }
}

bool fit_sample(const Scored *scored, const Recipe *recipe, bool tests_gain, Drift *drift, Error *error) {
    const Call *call = scored->call;
    const Layer *layer = call->layer;
    Arena arena = {0};
    Sample sample = {.has_row = ARENA_NEW(&arena, bool, scored->view.envelope.tokens),
                     .has_expert = ARENA_NEW(&arena, bool, layer->experts)};
    Gain *gains = ARENA_NEW(&arena, Gain, layer->experts);
    double directions = MIN(layer->hidden / 2, MOST_DIRECTIONS);
    double work = layer->hidden * (2 * directions * directions + 40.0 * layer->top_k * layer->intermediate);
    bool ok = !arena.failed || FAIL_NO_MEMORY(error);
    if (ok)
        draw_sample(scored, (int)fmin(USUAL_TOKENS, WORK / work), &sample);
    if (sample.count) {
        TokenFit fits[MOST_TOKENS];
        directions = fmin(directions, fmax(FEWEST_DIRECTIONS, sqrt(2 * WORK / layer->hidden / sample.count)));
        ok = fit_tokens(layer, (Selection){call->batch, sample.tokens, sample.count}, recipe, scored->y,
                        (int)directions, fits, gains, error);
        if (ok && tests_gain)
            find_gain(call, recipe, &sample, fits, gains, drift);
        if (ok) {
            find_drift(scored, &sample, fits, drift);
            mark_conclusive(scored, &sample, fits, tests_gain);
        }
    }
    arena_free(&arena);
    return ok;
}
