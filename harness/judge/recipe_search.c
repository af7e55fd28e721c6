#include "harness/judge/recipe_search.h"

#include "base/numeric.h"

#include <math.h>

/* Small layers can afford more tokens for the first look. */
enum { FEWEST_PROBES = 2, MOST_PROBES = 8, PROBE_WORK = 1 << 26, MOST_DRIFT_RETRIES = 4, NARROWEST_TILE = 128 };

int recipe_candidates(const Layer *layer, const Recipe *declared, Recipe *candidates) {
    candidates[0] = *declared;
    return recipe_expand(layer, UNKNOWN_SEARCHED, candidates);
}

/* The candidates still in the running. */
typedef struct {
    Recipe recipes[MOST_CANDIDATES];
    Fit fits[MOST_CANDIDATES];
    int count;
} Field;

static int nearest(const Field *field) {
    int best = 0;
    for (int i = 1; i < field->count; i++) {
        const Fit *fit = &field->fits[i], *leader = &field->fits[best];
        if (!fit->outside != !leader->outside ? !fit->outside : fit->distance < leader->distance)
            best = i;
    }
    return best;
}

/* Drops the one just tried, those that left an element outside, and those further off than `furthest` allows. */
static void eliminate(Field *field, int tried, double furthest) {
    int kept = 0;
    for (int i = 0; i < field->count; i++)
        if (i != tried && !field->fits[i].outside && field->fits[i].distance <= furthest + field->fits[i].leeway) {
            field->recipes[kept] = field->recipes[i];
            field->fits[kept++] = field->fits[i];
        }
    field->count = kept;
}

/* The first tokens that can tell candidates apart; with `outside_by_token`, the first that failed. */
static int pick_probes(const Call *call, const int *outside_by_token, int *tokens, int count) {
    const Layer *layer = call->layer;
    int64_t affordable = PROBE_WORK / ((int64_t)layer->hidden * layer->intermediate * layer->top_k);
    int wanted = (int)MAX(FEWEST_PROBES, MIN(MOST_PROBES, affordable));
    for (int token = 0; token < call->batch->tokens && count < wanted; token++)
        if (outside_by_token ? outside_by_token[token] > 0 : batch_reaches_an_expert(call->batch, layer, token))
            tokens[count++] = token;
    return count;
}

static bool probe(const Call *call, const uint16_t *y, const Judgement *failed, Field *field, Error *error) {
    int tokens[MOST_PROBES] = {failed ? failed->drift.token : 0};
    int count =
        pick_probes(call, failed ? failed->outside_by_token : NULL, tokens, failed && failed->cause == CAUSE_DRIFT);
    return !count || recipes_fit(call->layer, (Selection){call->batch, tokens, count}, y, field->recipes, field->count,
                                 field->fits, error);
}

static bool search(const Call *call, Field *field, const uint16_t *y, bool tests_drift, Judgement *best, Arena *arena,
                   Error *error) {
    double furthest = INFINITY;
    for (int round = 0, drifts = 0; field->count && drifts <= MOST_DRIFT_RETRIES; round++) {
        int choice = nearest(field);
        Judgement judgement;
        if (!judge_with_recipe(call, &field->recipes[choice], y, tests_drift, &judgement, arena, error))
            return false;
        if (round == 0 || judgement.outside < best->outside || judgement.cause == CAUSE_NONE)
            *best = judgement;
        if (judgement.cause == CAUSE_NONE || judgement.cause == CAUSE_NAN)
            return true;
        if (!probe(call, y, &judgement, field, error))
            return false;
        /* Drift may be excused only by a candidate that is about as near as the nearest. */
        drifts += judgement.cause == CAUSE_DRIFT;
        if (drifts)
            furthest = 1.1 * field->fits[nearest(field)].distance;
        eliminate(field, choice, furthest);
    }
    return true;
}

static bool judge_candidates(const Call *call, const Recipe *declared, const uint16_t *y, bool tests_drift,
                             Judgement *judgement, Arena *arena, Error *error) {
    Field field = {0};
    field.count = recipe_candidates(call->layer, declared, field.recipes);
    if (field.count == 1)
        return judge_with_recipe(call, field.recipes, y, tests_drift, judgement, arena, error);
    return probe(call, y, NULL, &field, error) && search(call, &field, y, tests_drift, judgement, arena, error);
}

/* A search beyond the usual candidates. */
typedef struct {
    const Call *call;
    const uint16_t *y;
    bool tests_drift;
    Finder finder;
    int tokens[MOST_SPECIMENS][MOST_PROBES];
    Judgement latest;
    Arena *arena;
} Inquest;

/* Takes the first tokens that failed as another specimen, and asks about the quantisers. */
static bool study(Inquest *inquest, const int *outside_by_token, int drifting_token, Error *error) {
    const Call *call = inquest->call;
    Finder *finder = &inquest->finder;
    int *tokens = inquest->tokens[finder->count], count = pick_probes(call, outside_by_token, tokens, 0);
    tokens[0] = count ? tokens[0] : drifting_token;
    count = count ? count : pick_probes(call, NULL, tokens, 1);
    finder->specimens[finder->count++] = (Specimen){*call->layer, {call->batch, tokens, count}, inquest->y};
    return finder_settle(finder, true, error);
}

static bool try_recipe(Inquest *inquest, const Recipe *recipe, Error *error) {
    return judge_candidates(inquest->call, recipe, inquest->y, inquest->tests_drift, &inquest->latest, inquest->arena,
                            error);
}

/* Sets *found, and then `latest` is its judgement. Each recipe must first hold the tokens that were studied. */
static bool find_keys(Inquest *inquest, bool *found, Error *error) {
    Recipe recipes[MOST_CONCESSIONS];
    Fit fits[MOST_CONCESSIONS] = {0};
    *found = false;
    if (!finder_settle(&inquest->finder, false, error))
        return false;
    int count = finder_concessions(&inquest->finder, !inquest->finder.only_right, recipes);
    bool ok = recipes_fit(inquest->call->layer, inquest->finder.specimens->selection, inquest->y, recipes, count, fits,
                          error);
    for (int i = 0; ok && !*found && i < count; i++)
        if (!fits[i].outside) {
            ok = try_recipe(inquest, &recipes[i], error);
            *found = ok && inquest->latest.cause == CAUSE_NONE;
        }
    return ok;
}

/* The class allows two 16-bit additions for each expert. A kernel may make one for each tile, at the cost of a wider
 * envelope. */
static bool try_class(Inquest *inquest, Recipe quantisers, Error *error) {
    const Layer *layer = inquest->call->layer;
    Recipe class = recipe_class(&quantisers);
    if (!try_recipe(inquest, &class, error))
        return false;
    class.tile = class.mid_block ? class.mid_block : NARROWEST_TILE;
    bool is_longer =
        layer_has(layer, STEP_SECOND_GEMM) && layer->intermediate > 2 * class.tile && recipe_suits(&class, layer);
    if (inquest->latest.cause == CAUSE_NONE || !is_longer || inquest->latest.rms_error > CONCLUSIVE_WIDTH)
        return true;
    return try_recipe(inquest, &class, error);
}

/* Leaves the judgement in `latest`. */
static bool judge_in_class(Inquest *inquest, const Judgement *usual, Error *error) {
    Finder *finder = &inquest->finder;
    if (!study(inquest, usual->outside_by_token, usual->drift.token, error) ||
        !try_class(inquest, finder_recipe(finder), error))
        return false;
    if (inquest->latest.cause == CAUSE_NONE)
        return true;
    /* The tokens that the class fails may be the only ones to show how the kernel quantises. */
    Recipe first = finder->recipe;
    finder->recipe.class = true;
    bool ok = study(inquest, inquest->latest.outside_by_token, inquest->latest.drift.token, error);
    finder->recipe.class = false;
    if (ok && !recipe_equal(&first, &finder->recipe))
        ok = try_class(inquest, finder_recipe(finder), error);
    /* One value that was rounded across a threshold can make the wrong scale rule or quantiser look nearest. */
    Recipe looser[] = {finder_recipe(finder), recipe_unknown()};
    looser->x_rule = looser->mid_rule = RULE_ANY;
    for (size_t i = 0; ok && i < COUNT_OF(looser) && inquest->latest.cause == CAUSE_DRIFT; i++)
        ok = !format_is_scaled(inquest->call->layer->activations) || try_class(inquest, looser[i], error);
    return ok;
}

/* Scale rules in FP4 differ much, and under a static scale the place where FP8 saturates differs more. */
bool is_beyond_rounding(const Layer *layer, double rms_error) {
    const Format *format = layer->activations;
    return !(rms_error <= (format->scaling == SCALING_STATIC ? 0.9 : format_is_scaled(format) ? 0.4 : 0.1));
}

static bool judge_unusual(const Call *call, const uint16_t *y, bool tests_drift, Judgement *judgement, Arena *arena,
                          Error *error) {
    Inquest inquest = {
        call, y, tests_drift, {.only_right = true, .recipe = recipe_plain(recipe_unknown())}, .arena = arena};
    /* A layer that was computed in another type throughout. The class has not fp16's underflow. */
    static const char *const WHOLE_LAYERS[] = {"exact",
                                               "gemm1=fp16,gate=fp16,glu=fp16,gemm2=fp16,weighted=fp16,combine=fp16"};
    for (size_t i = 0; call->layer->activations->code == call->layer->dtype && i < COUNT_OF(WHOLE_LAYERS); i++) {
        Recipe recipe;
        if (!recipe_parse(&recipe, WHOLE_LAYERS[i], error) || !try_recipe(&inquest, &recipe, error))
            return false;
        if (inquest.latest.cause == CAUSE_NONE) {
            *judgement = inquest.latest;
            return true;
        }
    }
    if (!judge_in_class(&inquest, judgement, error))
        return false;
    Judgement in_class = inquest.latest;
    bool found = false, is_explained = in_class.drift.kind == DRIFT_FORMAT;
    /* Several truncations can lose more than the class allows, but stay inside its envelope. */
    if (!in_class.outside && !is_explained && !find_keys(&inquest, &found, error))
        return false;
    /* Where the nearest recipe is wrong nearly everywhere, the class shows better where the fault lies. */
    bool locates_better =
        4 * judgement->outside > judgement->elements && in_class.outside && 4 * in_class.outside < judgement->outside;
    if (found || in_class.cause == CAUSE_NONE || is_explained || locates_better)
        *judgement = found ? inquest.latest : in_class;
    return true;
}

bool judge_call(const Call *call, const Recipe *declared, const Recipe *likely, const uint16_t *y, bool tests_drift,
                Judgement *judgement, Arena *arena, Error *error) {
    Recipe candidates[MOST_CANDIDATES];
    int count = recipe_candidates(call->layer, declared, candidates);
    bool is_open = !recipe_is_declared(declared), may_be_likely = likely && is_open;
    for (int i = 0; likely && count > 1 && i < count; i++)
        may_be_likely |= recipe_equal(likely, &candidates[i]);
    if (may_be_likely && recipe_suits(likely, call->layer)) {
        if (!judge_with_recipe(call, likely, y, tests_drift, judgement, arena, error))
            return false;
        if (judgement->cause == CAUSE_NONE)
            return true;
    }
    if (!judge_candidates(call, declared, y, tests_drift, judgement, arena, error))
        return false;
    return judgement->cause == CAUSE_NONE || !is_open || is_beyond_rounding(call->layer, judgement->rms_error) ||
           judge_unusual(call, y, tests_drift, judgement, arena, error);
}

bool recipe_that_fits(const Call *call, const uint16_t *y, const int *outside_by_token, bool tests_drift,
                      Recipe *recipe, bool *fits, Error *error) {
    Arena arena = {0};
    Inquest inquest = {call, y, tests_drift, {.recipe = recipe_plain(recipe_unknown())}, .arena = &arena};
    bool ok = study(&inquest, outside_by_token, 0, error) && find_keys(&inquest, fits, error);
    *recipe = inquest.latest.recipe;
    arena_free(&arena);
    return ok;
}
