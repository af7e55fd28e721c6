#include "harness/selection/random_case.h"

#include "base/numeric.h"
#include "cases/generate/generate_random.h"

#include <inttypes.h>

typedef struct {
    uint64_t seed;
    uint32_t draws;
} Dice;

/* From 0 to count − 1. */
static int roll(Dice *dice, int count) {
    return pick(draw(dice->seed, STREAM_FUZZ, dice->draws++, 0, 0).word[0], count);
}

static bool one_in(Dice *dice, int count) {
    return roll(dice, count) == 0;
}

/* Up to `most_tiles` tiles of a power of two from `least_tile` on, give or take one step. */
static int near_boundary(Dice *dice, int least_tile, int tile_sizes, int most_tiles, int step) {
    int tile = least_tile << roll(dice, tile_sizes);
    int tiles = 1 + roll(dice, most_tiles);
    int size = tile * tiles + step * (roll(dice, 3) - 1);
    return MAX(size, step);
}

static int draw_size(Dice *dice, const Spec *spec) {
    int multiple = MAX(spec->weights->multiple, spec->activations->multiple);
    int step = multiple >= MX_BLOCK || one_in(dice, 2) ? MX_BLOCK : 1 << roll(dice, 5);
    int size = near_boundary(dice, 32, 4, 3, step);
    return ROUND_UP(size, multiple);
}

static int draw_tokens(Dice *dice) {
    return near_boundary(dice, 1, 8, 2, 1);
}

static void draw_glu(Dice *dice, Spec *spec) {
    switch (roll(dice, 6)) {
    case 0:
    case 1: /* gpt-oss */
        spec->alpha = 1.702;
        spec->limit = 7;
        spec->beta = 1;
        break;
    case 2: spec->limit = 10; break;
    case 3: spec->glu = one_in(dice, 2) ? GLU_GEGLU : GLU_SWIGLU; break;
    default: break;
    }
    spec->bias = one_in(dice, 2);
    spec->weight_at = one_in(dice, 6) ? WEIGHT_AT_GLU + roll(dice, 2) : WEIGHT_AT_OUTPUT;
}

static void draw_routes(Dice *dice, Spec *spec) {
    spec->experts = near_boundary(dice, 2, 5, 1, 1);
    spec->top_k = 1 + roll(dice, MIN(spec->experts, 8));
    spec->shared = spec->top_k > 1 && one_in(dice, 5);
    spec->routing = one_in(dice, 3) ? ROUTING_UNIFORM : roll(dice, ROUTING_REPEATED + 1);
}

static void draw_calls(Dice *dice, Spec *spec) {
    spec->tokens = draw_tokens(dice);
    spec->call_count = roll(dice, 3);
    for (int call = 0; call < spec->call_count; call++)
        spec->calls[call] = draw_tokens(dice);
    spec->repeats = 1 + roll(dice, 2);
    spec->nan_rows = one_in(dice, 6) ? roll(dice, MIN(spec->tokens, 8)) : 0;
}

static void draw_rank(Dice *dice, Spec *spec) {
    spec->tp = one_in(dice, 4) ? 2 << roll(dice, 3) : 1;
    spec->ep = one_in(dice, 4) ? 1 + roll(dice, MIN(spec->experts, 4)) : 1;
    spec->rank = roll(dice, spec->tp * spec->ep);
    Layer layer;
    while (!spec_layer_shape(spec, &layer))
        spec->rank--;
}

/* Few subjects take these, so most cases have none. They are drawn last, which leaves a seed its other keys. */
static void draw_features(Dice *dice, Spec *spec) {
    spec->dtype = one_in(dice, 8) ? ELEMENT_FP16 : spec_usual_dtype(spec);
    spec->smooth = one_in(dice, 12);
    if (one_in(dice, 6))
        spec_set_glu(spec, &GLUS[roll(dice, glu_count())]);
    if (one_in(dice, 16))
        spec->weight_at = WEIGHT_AT_GEMM1;
}

bool random_case_draw(SpecList *list, uint64_t seed, const Format *weights, const Format *activations, Error *error) {
    Dice dice = {.seed = seed};
    Spec spec = spec_with_defaults(0, 0, 0, 0, 0);
    spec.seed = seed;
    spec.weights = weights;
    spec.activations = activations;
    spec.hidden = draw_size(&dice, &spec);
    spec.intermediate = draw_size(&dice, &spec);
    spec.data = roll(&dice, DATA_ALL);
    draw_glu(&dice, &spec);
    draw_routes(&dice, &spec);
    draw_calls(&dice, &spec);
    draw_rank(&dice, &spec);
    draw_features(&dice, &spec);
    spec.name = arena_printf(&list->arena, "fuzz-%" PRIu64, seed);
    return (spec.name || FAIL_NO_MEMORY(error)) && spec_validate(&spec, error) && spec_list_add(list, &spec, error);
}
