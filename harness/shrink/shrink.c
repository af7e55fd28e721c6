#include "harness/shrink/shrink.h"

#include "base/numeric.h"

#include <string.h>

enum { EVERY_STEP_UP_TO = 12, PLAIN_STEP = 8 };

typedef struct {
    Spec *spec;
    ShrinkTest test;
    Error *error;
    bool shrank, broken;
} Shrinker;

static bool is_same_case(const Spec *a, const Spec *b) {
    Text first = {0}, second = {0};
    spec_format(a, &first);
    spec_format(b, &second);
    bool same = strcmp(text_string(&first), text_string(&second)) == 0;
    text_free(&first);
    text_free(&second);
    return same;
}

/* Keeps the candidate if it fails alike. Keys that depend on others follow them down. */
static bool adopt(Shrinker *shrinker, Spec candidate) {
    candidate.top_k = MIN(candidate.top_k, candidate.experts);
    candidate.shared = MIN(candidate.shared, candidate.top_k - 1);
    candidate.nan_rows = MIN(candidate.nan_rows, candidate.tokens - 1);
    spec_set_operation(&candidate, candidate.operation);
    Error invalid;
    bool fails = false;
    if (shrinker->broken || !spec_validate(&candidate, &invalid) || is_same_case(&candidate, shrinker->spec))
        return false;
    shrinker->broken = !shrinker->test.fails_alike(shrinker->test.context, &candidate, &fails, shrinker->error);
    if (shrinker->broken || !fails)
        return false;
    *shrinker->spec = candidate;
    return shrinker->shrank = true;
}

static bool adopt_number(Shrinker *shrinker, int *key, int value) {
    Spec candidate = *shrinker->spec;
    memcpy((char *)&candidate + ((char *)key - (char *)shrinker->spec), &value, sizeof value);
    return adopt(shrinker, candidate);
}

/* Every count at first, then each power of two, the count after it, and half as much again. */
static int next_rung(int steps) {
    int power = 1;
    while (2 * power <= steps)
        power *= 2;
    if (steps < EVERY_STEP_UP_TO || steps == power)
        return steps + 1;
    return steps < power + power / 2 ? power + power / 2 : 2 * power;
}

/* `key` points into the spec. Failures come and go with alignment, so this climbs from below, where tries are also
 * cheapest, and bisects only between the last two rungs. */
static void minimise(Shrinker *shrinker, int *key, int step) {
    int passed = 0;
    for (int steps = 1; steps * step < *key && !adopt_number(shrinker, key, steps * step); steps = next_rung(steps))
        passed = steps;
    for (int failed = CEIL_DIV(*key, step); failed - passed > 1 && !shrinker->broken;) {
        int middle = (passed + failed) / 2;
        *(adopt_number(shrinker, key, middle * step) ? &failed : &passed) = middle;
    }
}

static void drop_calls(Shrinker *shrinker) {
    Spec *spec = shrinker->spec;
    Spec alone = *spec;
    alone.call_count = 0;
    alone.repeats = 1;
    adopt(shrinker, alone);
    /* The failure may lie in an earlier call. */
    for (int call = 0; call < spec->call_count; call++) {
        alone.tokens = spec->calls[call];
        adopt(shrinker, alone);
    }
    for (int call = spec->call_count - 1; call >= 0; call--) {
        Spec without = *spec;
        without.call_count--;
        memmove(&without.calls[call], &without.calls[call + 1], (without.call_count - call) * sizeof *without.calls);
        adopt(shrinker, without);
    }
    minimise(shrinker, &spec->repeats, 1);
}

/* Makes the rank's part a layer of its own. */
static void drop_ranks(Shrinker *shrinker) {
    Spec *spec = shrinker->spec;
    Layer layer;
    spec_layer_shape(spec, &layer);
    Spec whole = *spec;
    whole.intermediate = layer.intermediate;
    whole.rank /= whole.tp;
    whole.tp = 1;
    adopt(shrinker, whole);
    whole = *spec;
    whole.experts = layer.experts;
    whole.rank %= whole.tp;
    whole.ep = 1;
    adopt(shrinker, whole);
    adopt_number(shrinker, &spec->rank, 0);
}

static void drop_features(Shrinker *shrinker) {
    Spec *spec = shrinker->spec;
    const Spec plain = spec_with_defaults(0, 0, 0, 0, 0);
    adopt_number(shrinker, &spec->nan_rows, 0);
    adopt_number(shrinker, &spec->shared, 0);
    Spec simpler = *spec;
    simpler.routing = plain.routing;
    adopt(shrinker, simpler);
    simpler = *spec;
    simpler.bias = plain.bias;
    adopt(shrinker, simpler);
    simpler = *spec;
    simpler.weight_at = plain.weight_at;
    adopt(shrinker, simpler);
    simpler = *spec;
    simpler.smooth = plain.smooth;
    adopt(shrinker, simpler);
    simpler = *spec;
    spec_set_glu(&simpler, plain.glu);
    adopt(shrinker, simpler);
}

static void shrink_layer(Shrinker *shrinker) {
    Spec *spec = shrinker->spec;
    bool has_blocks = spec->weights->block || spec->activations->block;
    minimise(shrinker, &spec->experts, 1);
    minimise(shrinker, &spec->top_k, 1);
    minimise(shrinker, &spec->hidden, has_blocks ? MX_BLOCK : PLAIN_STEP);
    minimise(shrinker, &spec->intermediate, has_blocks ? MX_BLOCK : PLAIN_STEP);
    drop_features(shrinker);
}

bool shrink_spec(Spec *spec, ShrinkTest test, Error *error) {
    Shrinker shrinker = {spec, test, error, .shrank = true};
    /* A checkpoint's layer is what it is. */
    bool layer_can_change = !*spec->checkpoint;
    while (shrinker.shrank && !shrinker.broken) {
        shrinker.shrank = false;
        drop_calls(&shrinker);
        if (layer_can_change)
            drop_ranks(&shrinker);
        minimise(&shrinker, &spec->tokens, 1);
        for (int call = 0; call < spec->call_count; call++)
            minimise(&shrinker, &spec->calls[call], 1);
        if (layer_can_change)
            shrink_layer(&shrinker);
    }
    return !shrinker.broken;
}
