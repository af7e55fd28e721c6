#include "harness/judge/judge.h"

#include "base/numeric.h"
#include "harness/judge/scored.h"
#include "ref/format/rounding.h"

/* Tokens whose gain is in doubt are settled this many at a time, since the first that drifts settles the call. */
enum { DOUBTFUL_TOKENS = 32 };

/* What is left of a quarter more, once the product is rounded to 16 bits. */
static const double SHARP_RATIO = 1.24;
/* Generated blocks are no quieter than this, so only a higher floor on scales can erase them. */
static const double HARMLESS_FLOOR = 0x1p-9;

/* Written so that a NaN anywhere is outside. */
ALWAYS_INLINE bool is_inside(float value, float lo, float hi) {
    return (value >= lo) & (value <= hi);
}

ALWAYS_INLINE void score_elements_body(Envelope row, bool truncates, const uint16_t *y, TokenScore *score) {
    double outside = 0, non_finite = 0, signal = 0, error = 0, along = 0, largest = 0, widths = 0;
    double rounded_signal = 0, rounded_error = 0, rounded_along = 0, scatter = 0, sharp = 0;
    Half half = half_of(row.dtype);
    double least_normal = half.least_step / half.relative_step;
#pragma omp simd reduction(+ : outside, non_finite, signal, error, along, widths) reduction(max : largest)             \
    reduction(+ : rounded_signal, rounded_error, rounded_along, scatter, sharp)
    for (int i = 0; i < row.hidden; i++) {
        double got = half_to_float(row.dtype, y[i]), nominal = row.y[i];
        double rounded = truncates ? truncate_half(half, nominal) : round_half(half, nominal);
        bool finite = fabs(got) < INFINITY;
        double difference = finite ? got - nominal : 0, rounded_difference = finite ? got - rounded : 0;
        outside += finite & is_inside((float)got, row.lo[i], row.hi[i]) ? 0 : 1;
        non_finite += finite ? 0 : 1;
        signal += nominal * nominal;
        error += difference * difference;
        along += difference * nominal;
        largest = greater(largest, fabs(difference));
        widths += (double)row.hi[i] - row.lo[i];
        double nearest = greater(row.lo[i], -row.hi[i]), furthest = greater(row.hi[i], -row.lo[i]);
        sharp += (nearest >= least_normal) & (furthest < SHARP_RATIO * nearest) ? 1 : 0;
        rounded_signal += rounded * rounded;
        rounded_error += rounded_difference * rounded_difference;
        rounded_along += rounded_difference * rounded;
        scatter += rounded_difference * rounded * rounded_difference * rounded;
    }
    *score = (TokenScore){.outside = (int)outside,
                          .non_finite = (int)non_finite,
                          .conclusive = widths / 2 <= CONCLUSIVE_WIDTH * sqrt(signal * row.hidden),
                          .sharp = sharp > 0,
                          .signal = signal,
                          .error = error,
                          .along = along,
                          .largest_error = largest,
                          .half_widths = widths / 2,
                          .deviation = {rounded_signal, rounded_error, rounded_along, scatter}};
}
VECTORISED(static, score_elements, (Envelope row, bool truncates, const uint16_t *y, TokenScore *score),
           (row, truncates, y, score))

TokenScore score_token(Envelope row, const Recipe *recipe, const uint16_t *y) {
    TokenScore score;
    score_elements(row, recipe_truncates(recipe), y, &score);
    if (isfinite(score.signal + score.half_widths))
        return score;
    /* Where the reference itself overflows or is NaN there is nothing to hold the kernel to. But a recipe with a stage
     * in fp16 is no excuse for losing bf16's range. */
    int lost = row.dtype == ELEMENT_BF16 && recipe_has_fp16_stage(recipe) ? score.non_finite : 0;
    return (TokenScore){.outside = lost, .non_finite = lost};
}

static Envelope token_envelope(const Scored *scored, int token) {
    return envelope_rows(&scored->view.envelope, scored->view.rows[token], 1);
}

/* A kernel cannot declare its way out of computing the layer. */
static bool is_erased_by_floor(const Scored *scored, int token) {
    if (!scored->without_floor)
        return false;
    Envelope held_to = token_envelope(scored, token), meant = envelope_rows(scored->without_floor, token, 1);
    double lost = 0, signal = 0;
    for (int i = 0; i < meant.hidden; i++) {
        lost += (held_to.y[i] - meant.y[i]) * (held_to.y[i] - meant.y[i]);
        signal += meant.y[i] * meant.y[i];
    }
    return sqrt(lost) > sqrt(signal) / 4;
}

static bool could_have_failed(const Scored *scored) {
    int with_output = 0, telling = 0;
    for (int token = 0; token < scored->call->batch->tokens; token++) {
        if (scored->view.rows[token] < 0)
            continue;
        const TokenScore *score = &scored->scores[token];
        bool erased = is_erased_by_floor(scored, token);
        with_output += erased || score->signal > 0 || !score->conclusive;
        telling += !erased && (score->conclusive || score->fitted) && score->sharp;
    }
    return telling > 0 && 2 * telling >= with_output;
}

static void add_up(const Scored *scored, Judgement *judgement) {
    TokenScore total = {0};
    double straddle_variance = 0;
    for (int token = 0; token < scored->call->batch->tokens; token++) {
        if (scored->view.rows[token] < 0)
            continue;
        const TokenScore *score = &scored->scores[token];
        judgement->tokens++;
        judgement->conclusive_tokens += score->conclusive || score->fitted;
        judgement->failed_tokens += score->outside > 0;
        judgement->outside += judgement->outside_by_token[token] = score->outside;
        judgement->non_finite += score->non_finite;
        total.signal += score->signal;
        total.error += score->error;
        total.along += score->along;
        total.half_widths += score->half_widths;
        total.largest_error = fmax(total.largest_error, score->largest_error);
        straddle_variance += token_envelope(scored, token).noise->straddle_variance;
    }
    judgement->could_have_failed = could_have_failed(scored);
    judgement->elements = (int64_t)judgement->tokens * scored->view.envelope.hidden;
    /* Relative figures mean nothing against a reference of zeros, and errors nothing beside a NaN. */
    double signal = total.signal > 0 ? total.signal : NAN, rms = sqrt(signal / (double)judgement->elements);
    double spoilt = judgement->non_finite ? NAN : 0;
    judgement->rms_error = sqrt(total.error / signal) + spoilt;
    judgement->max_error = total.largest_error / rms + spoilt;
    judgement->gain = total.along / signal + spoilt;
    judgement->envelope = total.half_widths / (double)judgement->elements / rms;
    judgement->noise = sqrt(straddle_variance / signal);
    judgement->cause = judgement->non_finite ? CAUSE_NAN : judgement->outside ? CAUSE_MISMATCH : CAUSE_NONE;
}

static double distance_outside(const Mismatch *element) {
    return isfinite(element->got) ? fmax(element->lo - element->got, element->got - element->hi) : INFINITY;
}

static void keep_if_among_worst(Judgement *judgement, Mismatch element) {
    int place = judgement->worst_count;
    for (; place > 0 && distance_outside(&judgement->worst[place - 1]) < distance_outside(&element); place--)
        if (place < WORST_ELEMENTS)
            judgement->worst[place] = judgement->worst[place - 1];
    if (place < WORST_ELEMENTS)
        judgement->worst[place] = element;
    judgement->worst_count = MIN(WORST_ELEMENTS, judgement->worst_count + 1);
}

/* How many of `count` things fall in one of `cells` when thing i falls in i·cells/count. */
static int64_t cell_size(int cell, int cells, int64_t count) {
    return CEIL_DIV((cell + 1) * count, cells) - CEIL_DIV(cell * count, cells);
}

static void locate_errors(const Scored *scored, Judgement *judgement) {
    int tokens = scored->call->batch->tokens, hidden = scored->view.envelope.hidden;
    HeatMap *map = &judgement->heat_map;
    *map = (HeatMap){
        .tokens = tokens, .hidden = hidden, .rows = MIN(tokens, HEAT_ROWS), .columns = MIN(hidden, HEAT_COLUMNS)};
    int64_t counts[HEAT_ROWS][HEAT_COLUMNS] = {{0}};
    for (int token = 0; token < tokens; token++) {
        if (!scored->scores[token].outside)
            continue;
        Envelope row = token_envelope(scored, token);
        for (int column = 0; column < hidden; column++) {
            float got = half_to_float(row.dtype, scored->y[(size_t)token * hidden + column]);
            if (is_inside(got, row.lo[column], row.hi[column]))
                continue;
            counts[(int64_t)token * map->rows / tokens][(int64_t)column * map->columns / hidden]++;
            keep_if_among_worst(judgement,
                                (Mismatch){0, token, column, got, row.y[column], row.lo[column], row.hi[column]});
        }
    }
    for (int row = 0; row < map->rows; row++)
        for (int column = 0; column < map->columns; column++) {
            int64_t size = cell_size(row, map->rows, tokens) * cell_size(column, map->columns, hidden);
            map->cells[row][column] = (uint8_t)CEIL_DIV(9 * counts[row][column], size);
        }
}

static void report_drift(const Scored *scored, int token, bool is_gain, Judgement *judgement) {
    Deviation deviation = scored->scores[token].deviation;
    judgement->cause = CAUSE_DRIFT;
    judgement->drift = is_gain ? (Drift){DRIFT_TOKEN_GAIN, token, 0, deviation.along / deviation.signal}
                               : (Drift){DRIFT_RMS, token, 0, sqrt(deviation.error / deviation.signal)};
}

static double gain_excess(const Scored *scored, int token, const Recipe *recipe) {
    return drift_gain_excess(scored->scores[token].deviation, *token_envelope(scored, token).noise, scored->call->layer,
                             recipe);
}

static bool settle_gains(const Scored *scored, const int *tokens, int count, Judgement *judgement, Error *error) {
    const Call *call = scored->call;
    Arena arena = {0};
    uint16_t *expected = ARENA_NEW(&arena, uint16_t, (size_t)count * scored->view.envelope.hidden);
    for (int i = 0; expected && i < count; i++) {
        Envelope row = token_envelope(scored, tokens[i]);
        envelope_output(&row, &judgement->recipe, expected + (size_t)i * row.hidden);
    }
    double allowances[DOUBTFUL_TOKENS];
    bool ok = (expected || FAIL_NO_MEMORY(error)) &&
              drift_gain_allowances(call->layer, (Selection){call->batch, tokens, count}, &judgement->recipe, expected,
                                    allowances, error);
    for (int i = 0; ok && i < count && judgement->cause == CAUSE_NONE; i++)
        if (gain_excess(scored, tokens[i], &judgement->recipe) > allowances[i])
            report_drift(scored, tokens[i], true, judgement);
    arena_free(&arena);
    return ok;
}

static bool test_drift(const Scored *scored, Judgement *judgement, Error *error) {
    int doubtful[DOUBTFUL_TOKENS], count = 0, noisy = -1, tokens = scored->call->batch->tokens;
    for (int token = 0; token < tokens && judgement->cause == CAUSE_NONE; token++) {
        if (scored->scores[token].conclusive) {
            if (noisy < 0 && drift_in_rms(scored->scores[token].deviation, *token_envelope(scored, token).noise))
                noisy = token;
            if (gain_excess(scored, token, &judgement->recipe) > 0)
                doubtful[count++] = token;
        }
        if (count == DOUBTFUL_TOKENS || (count && token == tokens - 1)) {
            if (!settle_gains(scored, doubtful, count, judgement, error))
                return false;
            count = 0;
        }
    }
    if (noisy >= 0 && judgement->cause == CAUSE_NONE)
        report_drift(scored, noisy, false, judgement);
    return true;
}

static bool needs_fit(const Scored *scored, const Recipe *recipe) {
    int tokens = 0, conclusive = 0;
    for (int token = 0; token < scored->call->batch->tokens; token++) {
        if (scored->scores[token].outside)
            return false;
        tokens += scored->view.rows[token] >= 0;
        conclusive += scored->scores[token].conclusive;
    }
    /* A coarse unit that never promotes its sums is allowed far more than it loses, and no fit makes up for that. */
    bool is_hopeless = recipe->bits < 24 && !recipe->promote;
    return scored->may_fit && layer_has(scored->call->layer, STEP_SECOND_GEMM) && !is_hopeless &&
           (recipe_is_coarse(recipe) || 10 * conclusive < 9 * tokens);
}

static bool judge_view(Scored scored, bool tests_drift, Judgement *judgement, Arena *arena, Error *error) {
    int tokens = scored.call->batch->tokens;
    Arena scratch = {0};
    scored.scores = ARENA_NEW(&scratch, TokenScore, tokens);
    judgement->outside_by_token = ARENA_NEW(arena, int, tokens);
    bool ok = (scored.scores && judgement->outside_by_token) || FAIL_NO_MEMORY(error);
    if (ok) {
#pragma omp parallel for if (tokens > 64)
        for (int token = 0; token < tokens; token++)
            if (scored.view.rows[token] >= 0)
                scored.scores[token] = score_token(token_envelope(&scored, token), &judgement->recipe,
                                                   scored.y + (size_t)token * scored.view.envelope.hidden);
        ok = !needs_fit(&scored, &judgement->recipe) ||
             fit_sample(&scored, &judgement->recipe, tests_drift, &judgement->drift, error);
        add_up(&scored, judgement);
        if (tests_drift && recipe_is_coarse(&judgement->recipe) && judgement->drift.kind == DRIFT_NONE)
            find_steady_gain(&scored, &judgement->recipe, &judgement->drift);
        if (ok && scored.may_fit && recipe_is_coarse(&judgement->recipe) && !judgement->outside)
            ok = find_finer_format(&scored, &judgement->drift, error);
        if (judgement->outside)
            locate_errors(&scored, judgement);
        else if (judgement->drift.kind != DRIFT_NONE)
            judgement->cause = CAUSE_DRIFT;
        else if (ok && tests_drift)
            ok = test_drift(&scored, judgement, error);
    }
    arena_free(&scratch);
    return ok;
}

bool judge_against(const Call *call, EnvelopeView view, const Recipe *recipe, const uint16_t *y, Judgement *judgement,
                   Arena *arena, Error *error) {
    *judgement = (Judgement){.recipe = *recipe};
    return judge_view((Scored){call, y, .view = view}, false, judgement, arena, error);
}

bool judge_with_recipe(const Call *call, const Recipe *recipe, const uint16_t *y, bool tests_drift,
                       Judgement *judgement, Arena *arena, Error *error) {
    Arena scratch = {0};
    Scored scored = {.call = call, .y = y, .may_fit = true};
    Envelope without_floor;
    *judgement = (Judgement){.recipe = *recipe};
    bool ok = reference_for_call(call, recipe, &scored.view, &scratch, error);
    if (ok && recipe->scale_floor > HARMLESS_FLOOR) {
        Recipe meant = *recipe;
        meant.scale_floor = 0;
        ok = envelope_allocate(&without_floor, call->batch->tokens, call->layer, &scratch, error) &&
             reference_evaluate(call->layer, call->batch, &meant, &without_floor, error);
        scored.without_floor = &without_floor;
    }
    ok = ok && judge_view(scored, tests_drift, judgement, arena, error);
    arena_free(&scratch);
    return ok;
}
