#include "ref/stage/router_bounds.h"

#include "base/numeric.h"

static double rounding_error(const RouterAnswer *answer) {
    return precision_error(answer->precision, ELEMENT_BF16) + 2 * EPSILON;
}

static double least_step(const RouterAnswer *answer) {
    return precision_type(answer->precision, ELEMENT_BF16) == ELEMENT_FP16 ? 0x1p-24 : 0x1p-120;
}

/* A fast exponential errs in proportion to its argument. 1 + e^x, under a logarithm or as a tanh, loses what is small.
 */
void router_bound_scores(const RouterAnswer *answer) {
    const Router *router = answer->router;
    Intervals scores = answer->scores;
    double largest = -INFINITY;
    for (int e = 0; e < router->experts; e++)
        largest = fmax(largest, answer->logits[e]);
    router_scores(router, answer->logits, scores.nominal);
    for (int e = 0; e < router->experts; e++) {
        bool is_softmax = router->score == SCORE_SOFTMAX, is_root = router->score == SCORE_SQRT_SOFTPLUS;
        double argument = fmin(128, fabs(answer->logits[e]) + (is_softmax ? fabs(largest) : 0));
        double value = is_root ? scores.nominal[e] * scores.nominal[e] : scores.nominal[e];
        double slack = EPSILON * ((32 + 4 * argument) * value + (is_softmax ? 0 : 2));
        double lo = fmax(0, value - slack), hi = value + slack, error = (1 + is_root) * rounding_error(answer);
        scores.lo[e] = (float)fmax(0, (is_root ? sqrt(lo) : lo) * (1 - error) - least_step(answer));
        scores.hi[e] = (float)((is_root ? sqrt(hi) : hi) * (1 + error) + least_step(answer));
    }
}

/* The score and the bias, at the least or the most. */
static double merit(const RouterAnswer *answer, int expert, int side) {
    double score = side < 0 ? answer->scores.lo[expert] : answer->scores.hi[expert];
    if (!answer->selection_bias)
        return score;
    score += answer->selection_bias[expert];
    return score + side * rounding_error(answer) * fabs(score);
}

static bool is_chosen(const RouterAnswer *answer, int expert) {
    for (int slot = 0; slot < answer->router->top_k; slot++)
        if (answer->ids[slot] == expert)
            return true;
    return false;
}

typedef struct {
    double lo, hi;  /* its merit */
    int best_other; /* of its experts that were not chosen; -1 if all were */
    bool has_chosen;
} ExpertGroup;

static double group_merit(const RouterAnswer *answer, int first, int size, int side) {
    double best = -INFINITY, second = -INFINITY;
    for (int expert = first; expert < first + size; expert++) {
        second = fmax(second, fmin(best, merit(answer, expert, side)));
        best = fmax(best, merit(answer, expert, side));
    }
    return answer->router->groups_by_best || size == 1
               ? best
               : best + second + side * rounding_error(answer) * fabs(best + second);
}

static ExpertGroup describe_group(const RouterAnswer *answer, int first, int size) {
    ExpertGroup group = {group_merit(answer, first, size, -1), group_merit(answer, first, size, 1), -1, false};
    for (int expert = first; expert < first + size; expert++)
        if (is_chosen(answer, expert))
            group.has_chosen = true;
        else if (group.best_other < 0 || merit(answer, expert, -1) > merit(answer, group.best_other, -1))
            group.best_other = expert;
    return group;
}

/* The kernel kept the groups of its choice, and perhaps others. A group with a better expert it must have dropped, and
 * it may have done so only if enough others can be at least as good. */
int router_overlooked_expert(const RouterAnswer *answer) {
    const Router *router = answer->router;
    int groups = MAX(router->groups, 1), size = router->experts / groups, kept = groups > 1 ? router->kept_groups : 1;
    double weakest = INFINITY, weakest_group = INFINITY, best_dropped = -INFINITY;
    for (int slot = 0; slot < router->top_k; slot++)
        weakest = fmin(weakest, merit(answer, answer->ids[slot], 1));
    int used = 0, overlooked = -1, rivals = 0, stronger = 0, strongest = -1;
    for (int first = 0; first < router->experts; first += size) {
        ExpertGroup group = describe_group(answer, first, size);
        bool has_better = group.best_other >= 0 && merit(answer, group.best_other, -1) > weakest;
        if (has_better && group.has_chosen)
            return group.best_other;
        used += group.has_chosen;
        weakest_group = group.has_chosen ? fmin(weakest_group, group.hi) : weakest_group;
        if (has_better && group.lo > best_dropped) {
            best_dropped = group.lo;
            overlooked = group.best_other;
        }
    }
    for (int first = 0; groups > 1 && first < router->experts; first += size) {
        ExpertGroup group = describe_group(answer, first, size);
        if (group.has_chosen || merit(answer, group.best_other, -1) > weakest)
            continue;
        rivals += group.hi >= best_dropped;
        stronger += group.lo > weakest_group;
        strongest = group.lo > weakest_group ? group.best_other : strongest;
    }
    return used > kept                                            ? router->experts
           : best_dropped > weakest_group || used + rivals < kept ? overlooked
           : used + stronger > kept                               ? strongest
                                                                  : -1;
}

double router_bound_weights(const RouterAnswer *answer, Intervals weights) {
    const Router *router = answer->router;
    Intervals scores = answer->scores;
    double sum = 0, least_sum = 0, most_sum = 0;
    for (int slot = 0; slot < router->top_k; slot++) {
        sum += scores.nominal[answer->ids[slot]];
        least_sum += scores.lo[answer->ids[slot]];
        most_sum += scores.hi[answer->ids[slot]];
    }
    /* The sum, the quotient and the scaled weight may each be rounded. */
    double error = (2 * router->normalise + (router->scale != 1)) * rounding_error(answer) + router->top_k * EPSILON;
    for (int slot = 0; slot < router->top_k; slot++) {
        double nominal = scores.nominal[answer->ids[slot]], lo = scores.lo[answer->ids[slot]],
               hi = scores.hi[answer->ids[slot]], spread = hi - lo;
        if (router->normalise) {
            nominal /= sum + ROUTER_LEAST_SUM;
            lo /= most_sum - spread + ROUTER_LEAST_SUM;
            hi /= least_sum + spread;
        }
        weights.nominal[slot] = nominal * router->scale;
        lo = (lo * (1 - error) - least_step(answer)) * router->scale;
        hi = (hi * (1 + error) + least_step(answer)) * router->scale;
        weights.lo[slot] = (float)fmin(lo, hi);
        weights.hi[slot] = (float)fmax(lo, hi);
    }
    return router->normalise && least_sum > 0x1p-20 ? error + router->top_k * least_step(answer) : INFINITY;
}
