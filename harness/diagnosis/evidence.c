#include "harness/diagnosis/evidence.h"

#include <math.h>

enum { STORE_BYTES = 1 << 28 };
/* A sample may cost about as much as reading a dozen experts of gpt-oss. */
static const double SAMPLE_WORK = 3e8;

static const int32_t *token_ids(const Evidence *evidence, int token) {
    return evidence->call.local_ids + (size_t)token * evidence->call.layer->top_k;
}

/* Reading a weight costs about as much as multiplying it by eight tokens. */
static double work_of(const Layer *layer, int experts, double routes) {
    return 3.0 * layer->hidden * layer->intermediate * (experts + routes / 8);
}

static double replay_work(const Scene *scene, const int *tokens, int count) {
    const Layer *layer = &scene->layer;
    if (format_ties_tokens(layer->activations)) /* its scales depend on every token */
        return work_of(layer, layer->experts, (double)scene->batch.tokens * layer->top_k * scene->recipe_count);
    int routes = 0;
    for (int i = 0; i < count * layer->top_k; i++)
        routes += scene->batch.ids[(size_t)tokens[i / layer->top_k] * layer->top_k + i % layer->top_k] >= 0;
    return work_of(layer, MIN(routes, layer->experts), (double)routes * scene->recipe_count);
}

static bool evaluate(const Evidence *evidence, Scene *scene, const int *tokens, int count, Envelope *envelope,
                     Arena *arena, Error *error) {
    evidence->inquiry->work_left -= replay_work(scene, tokens, count);
    weight_store_trim(&evidence->inquiry->store, STORE_BYTES);
    return scene_evaluate(scene, tokens, count, envelope, arena, error);
}

bool evidence_is_wrong(const Evidence *evidence, int token) {
    const CallRecord *record = evidence->record;
    if (record->cause != CAUSE_DRIFT)
        return record->outside[token] > 0;
    return fault_call_has_routes(&evidence->call, token) && !batch_is_padding(&record->batch, &record->layer, token);
}

typedef struct {
    bool *expert_seen;
    int experts, routes;
} SampleCost;

static void add_if_affordable(Evidence *evidence, SampleCost *cost, int token, double work_limit) {
    const Layer *layer = evidence->call.layer;
    const int32_t *ids = token_ids(evidence, token);
    int experts = cost->experts, routes = cost->routes;
    for (int slot = 0; slot < layer->top_k; slot++) {
        routes += ids[slot] >= 0;
        experts += ids[slot] >= 0 && !cost->expert_seen[ids[slot]];
    }
    if (evidence->sampled && work_of(layer, experts, routes) > work_limit)
        return;
    for (int slot = 0; slot < layer->top_k; slot++)
        if (ids[slot] >= 0)
            cost->expert_seen[ids[slot]] = true;
    *cost = (SampleCost){cost->expert_seen, experts, routes};
    evidence->tokens[evidence->sampled++] = token;
}

/* Adds an even spread of the `total` wrong or right tokens. */
static void sample_evenly(Evidence *evidence, SampleCost *cost, bool wrong, int total, double work_limit) {
    const CallRecord *record = evidence->record;
    int stride = CEIL_DIV(MAX(total, 1), SAMPLE_CAPACITY / 2 - 1);
    for (int token = 0, seen = 0; token < record->batch.tokens; token++)
        if (evidence_is_wrong(evidence, token) == wrong && !batch_is_padding(&record->batch, &record->layer, token) &&
            seen++ % stride == 0 && token != evidence->tokens[0])
            add_if_affordable(evidence, cost, token, work_limit);
}

static bool choose_sample(Evidence *evidence, Error *error) {
    const CallRecord *record = evidence->record;
    int worst = -1;
    for (int token = 0; token < record->batch.tokens; token++) {
        evidence->judged += !batch_is_padding(&record->batch, &record->layer, token);
        if (!evidence_is_wrong(evidence, token))
            continue;
        evidence->wrong++;
        if (worst < 0 || record->outside[token] > record->outside[worst])
            worst = token;
    }
    SampleCost cost = {.expert_seen = ARENA_NEW(&evidence->inquiry->arena, bool, record->layer.experts)};
    if (!cost.expert_seen)
        return FAIL_NO_MEMORY(error);
    if (worst < 0)
        return true;
    add_if_affordable(evidence, &cost, worst, 0);
    double base = work_of(&record->layer, cost.experts, cost.routes);
    sample_evenly(evidence, &cost, true, evidence->wrong, base + SAMPLE_WORK / 2);
    evidence->sampled_wrong = evidence->sampled;
    sample_evenly(evidence, &cost, false, evidence->judged - evidence->wrong, base + SAMPLE_WORK);
    return true;
}

bool evidence_gather(Evidence *evidence, Inquiry *inquiry, const CallRecord *record, const CallRecord *previous,
                     Error *error) {
    *evidence = (Evidence){.inquiry = inquiry, .record = record, .previous = previous};
    if (!fault_call_init(&evidence->call, &record->layer, &record->batch, &inquiry->store, &inquiry->arena, error) ||
        !choose_sample(evidence, error))
        return false;
    if (previous) {
        evidence->call.previous_y = previous->y;
        evidence->call.previous_tokens = previous->batch.tokens;
    }
    if (!evidence->sampled)
        return true;
    uint16_t *expected = ARENA_NEW(&inquiry->arena, uint16_t, (size_t)evidence->sampled * record->layer.hidden);
    if (!expected)
        return FAIL_NO_MEMORY(error);
    Scene scene;
    bool ok = scene_open(&scene, NULL, &evidence->call, &record->recipe, 1, error) &&
              evaluate(evidence, &scene, evidence->tokens, evidence->sampled, &evidence->right, &inquiry->arena, error);
    scene_close(&scene);
    if (ok)
        envelope_output(&evidence->right, &record->recipe, expected);
    evidence->expected = expected;
    return ok;
}

const uint16_t *evidence_got(const Evidence *evidence, int sample) {
    return evidence->record->y + (size_t)evidence->tokens[sample] * evidence->right.hidden;
}

const uint16_t *evidence_expected(const Evidence *evidence, int sample) {
    return evidence->expected + (size_t)sample * evidence->right.hidden;
}

float evidence_value(const Evidence *evidence, uint16_t code) {
    return half_to_float(evidence->right.dtype, code);
}

double evidence_error(const Evidence *evidence, int sample) {
    double signal = 0, error = 0;
    for (int i = 0; i < evidence->right.hidden; i++) {
        double expected = evidence_value(evidence, evidence_expected(evidence, sample)[i]);
        double difference = evidence_value(evidence, evidence_got(evidence, sample)[i]) - expected;
        signal += expected * expected;
        error += difference * difference;
    }
    return isfinite(error) ? fmin(error / signal, 1e300) : NAN;
}

static bool is_inside(const Envelope *envelope, size_t index, uint16_t code) {
    float value = half_to_float(envelope->dtype, code);
    if (!isfinite(envelope->y[index]))
        return !isfinite(value);
    return value >= envelope->lo[index] && value <= envelope->hi[index];
}

bool evidence_is_outside(const Evidence *evidence, int sample, int column) {
    return !is_inside(&evidence->right, (size_t)sample * evidence->right.hidden + column,
                      evidence_got(evidence, sample)[column]);
}

/* Values that are not finite equal each other, and are infinitely far from the rest. */
static double squared_distance(const Envelope *like, const uint16_t *a, const uint16_t *b) {
    double sum = 0;
    for (int i = 0; i < like->hidden; i++) {
        double x = half_to_float(like->dtype, a[i]), y = half_to_float(like->dtype, b[i]);
        sum += isfinite(x) && isfinite(y) ? (x - y) * (x - y) : isfinite(x) || isfinite(y) ? INFINITY : 0;
    }
    return sum;
}

static Agreement agreement_of(const Evidence *evidence, const Envelope *envelope, const uint16_t *output) {
    Agreement agreement = {.inside = true};
    int hidden = envelope->hidden, wrong = MIN(envelope->tokens, evidence->sampled_wrong);
    for (int sample = 0; sample < envelope->tokens; sample++) {
        const uint16_t *got = evidence_got(evidence, sample);
        for (int i = 0; i < hidden && agreement.inside; i++)
            agreement.inside = is_inside(envelope, (size_t)sample * hidden + i, got[i]);
        double left = sample < wrong ? squared_distance(envelope, got, output + (size_t)sample * hidden) : 0;
        if (left > 0)
            agreement.remaining +=
                isinf(left) ? left
                            : left / squared_distance(envelope, got, evidence_expected(evidence, sample)) / wrong;
    }
    return agreement;
}

bool evidence_replay(const Evidence *evidence, const Hypothesis *hypothesis, int count, const Recipe *recipes,
                     int recipe_count, Agreement *agreements, uint16_t *output, Error *error) {
    Scene scene;
    Envelope envelope;
    size_t hidden = (size_t)evidence->right.hidden;
    const Fault *fault = hypothesis->fault.kind ? &hypothesis->fault : NULL;
    bool ok = scene_open(&scene, fault, &evidence->call, recipes, recipe_count, error);
    scene.layer.activations = hypothesis->activations;
    uint16_t *replayed = ARENA_NEW(&scene.arena, uint16_t, count * hidden);
    ok = ok && (replayed || FAIL_NO_MEMORY(error)) &&
         evaluate(evidence, &scene, evidence->tokens, count, &envelope, &scene.arena, error);
    for (int recipe = 0; ok && recipe < recipe_count; recipe++) {
        Envelope rows = envelope_rows(&envelope, recipe * count, count);
        envelope_output(&rows, &scene.recipes[recipe], replayed);
        agreements[recipe] = agreement_of(evidence, &rows, replayed);
        if (output && recipe == 0)
            memcpy(output, replayed, hidden * sizeof *output);
    }
    scene_close(&scene);
    return ok;
}

static bool glimpse_evaluate(const Glimpse *glimpse, const Evidence *evidence, const Fault *fault, Envelope *envelope,
                             Arena *arena, Error *error) {
    int tokens[GLIMPSE_TOKENS] = {0};
    for (int i = 0; i < glimpse->count; i++)
        tokens[i] = evidence->tokens[glimpse->samples[i]];
    Scene scene;
    bool ok = scene_open(&scene, fault, &evidence->call, &evidence->record->recipe, 1, error) &&
              scene_narrow(&scene, glimpse->expert, glimpse->first_channel, error) &&
              evaluate(evidence, &scene, tokens, glimpse->count, envelope, arena, error);
    scene_close(&scene);
    return ok;
}

static int heaviest_expert(const Evidence *evidence, int token) {
    int top_k = evidence->call.layer->top_k, best = 0;
    const int32_t *ids = token_ids(evidence, token);
    const double *weights = evidence->record->batch.weights + (size_t)token * top_k;
    for (int slot = 1; slot < top_k; slot++)
        if (ids[slot] >= 0 && (ids[best] < 0 || fabs(weights[slot]) > fabs(weights[best])))
            best = slot;
    return ids[best];
}

bool glimpse_prepare(Glimpse *glimpse, const Evidence *evidence, Error *error) {
    const Layer *layer = evidence->call.layer;
    /* The last channels, since faults of tails and of later tiles spare the first. */
    *glimpse = (Glimpse){.expert = heaviest_expert(evidence, evidence->tokens[0]),
                         .first_channel = MAX(0, layer->intermediate - FP8_BLOCK) / FP8_BLOCK * FP8_BLOCK};
    for (int sample = 0; sample < evidence->sampled_wrong && glimpse->count < GLIMPSE_TOKENS; sample++) {
        bool routed = false;
        for (int slot = 0; slot < layer->top_k; slot++)
            routed = routed || token_ids(evidence, evidence->tokens[sample])[slot] == glimpse->expert;
        if (routed)
            glimpse->samples[glimpse->count++] = sample;
    }
    Envelope envelope;
    if (!glimpse_evaluate(glimpse, evidence, NULL, &envelope, &evidence->inquiry->arena, error))
        return false;
    glimpse->right = envelope.y;
    return true;
}

bool glimpse_score(const Glimpse *glimpse, const Evidence *evidence, const Fault *fault, double *score, Error *error) {
    Arena arena = {0};
    Envelope envelope;
    bool ok = glimpse_evaluate(glimpse, evidence, fault, &envelope, &arena, error);
    *score = 0;
    for (int row = 0; ok && row < glimpse->count; row++) {
        const uint16_t *got = evidence_got(evidence, glimpse->samples[row]);
        const uint16_t *expected = evidence_expected(evidence, glimpse->samples[row]);
        double before = 0, after = 0;
        for (size_t i = 0, at = (size_t)row * envelope.hidden; i < (size_t)envelope.hidden; i++, at++) {
            double wrong_by = (double)evidence_value(evidence, got[i]) - evidence_value(evidence, expected[i]);
            double left = wrong_by - (envelope.y[at] - glimpse->right[at]);
            before += wrong_by * wrong_by;
            after += left * left;
        }
        *score += before > 0 ? after / before / glimpse->count : 0;
    }
    arena_free(&arena);
    return ok;
}

bool evidence_routes_differ(const Evidence *evidence, const Fault *fault, bool *differ, Error *error) {
    Scene scene;
    size_t top_k = (size_t)evidence->call.layer->top_k;
    bool ok = scene_open(&scene, fault, &evidence->call, &evidence->record->recipe, 1, error);
    *differ = ok;
    for (int token = 0; *differ && token < scene.batch.tokens; token++)
        *differ = !evidence_is_wrong(evidence, token) ||
                  memcmp(scene.batch.ids + token * top_k, token_ids(evidence, token), top_k * sizeof(int32_t)) != 0;
    scene_close(&scene);
    return ok;
}
