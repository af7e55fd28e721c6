#include "ref/stage/router.h"

#include <math.h>
#include <stdlib.h>

const char *const SCORE_NAMES[] = {"softmax", "sigmoid", "sqrtsoftplus", NULL};

bool router_validate(const Router *router, Error *error) {
    if (router->top_k < 1 || router->top_k > router->experts)
        return FAIL(error, "a router cannot choose %d of %d experts", router->top_k, router->experts);
    if (!isfinite(router->scale))
        return FAIL(error, "the routing weights' scale is not finite");
    if (router->groups <= 1)
        return true;
    if (router->experts % router->groups || router->kept_groups < 1 || router->kept_groups > router->groups ||
        router->kept_groups * (router->experts / router->groups) < router->top_k)
        return FAIL(error, "a router cannot choose %d of %d experts from %d of %d equal groups", router->top_k,
                    router->experts, router->kept_groups, router->groups);
    return true;
}

void router_scores(const Router *router, const double *logits, double *scores) {
    double largest = -INFINITY, sum = 0;
    for (int e = 0; e < router->experts; e++)
        largest = fmax(largest, logits[e]);
    for (int e = 0; e < router->experts; e++) {
        double logit = logits[e];
        if (router->score == SCORE_SOFTMAX)
            scores[e] = exp(logit - largest);
        else if (router->score == SCORE_SIGMOID)
            scores[e] = 1 / (1 + exp(-logit));
        else
            scores[e] = sqrt(fmax(logit, 0) + log1p(exp(-fabs(logit))));
        sum += scores[e];
    }
    for (int e = 0; router->score == SCORE_SOFTMAX && e < router->experts; e++)
        scores[e] /= sum;
}

/* Whether values[index] is among the `count` largest, where the lower index wins a tie. */
static bool is_among_largest(const double *values, int size, int index, int count) {
    for (int i = 0; i < size && count > 0; i++)
        count -= values[i] > values[index] || (values[i] == values[index] && i < index);
    return count > 0;
}

static void exclude_groups(const Router *router, double *merits, double *group_merits) {
    int size = router->experts / router->groups;
    for (int group = 0; group < router->groups; group++) {
        const double *members = merits + group * size;
        group_merits[group] = 0;
        for (int i = 0; i < size; i++)
            if (is_among_largest(members, size, i, router->groups_by_best ? 1 : 2))
                group_merits[group] += members[i];
    }
    for (int group = 0; group < router->groups; group++) {
        bool kept = is_among_largest(group_merits, router->groups, group, router->kept_groups);
        for (int i = 0; !kept && i < size; i++)
            merits[group * size + i] = -INFINITY;
    }
}

static void choose_experts(const Router *router, double *merits, double *group_merits, int32_t *ids) {
    if (router->groups > 1)
        exclude_groups(router, merits, group_merits);
    for (int e = 0, chosen = 0; e < router->experts && chosen < router->top_k; e++)
        if (is_among_largest(merits, router->experts, e, router->top_k))
            ids[chosen++] = e;
}

bool router_route(const Router *router, const double *logits, const double *selection_bias, bool choose, int32_t *ids,
                  double *weights, Error *error) {
    for (int e = 0; e < router->experts; e++)
        if (!isfinite(logits[e]) || (selection_bias && !isfinite(selection_bias[e])))
            return FAIL(error, "the router's logit or bias for expert %d is not finite", e);
    double *scores = calloc((size_t)3 * router->experts, sizeof *scores);
    if (!scores)
        return FAIL_NO_MEMORY(error);
    double *merits = scores + router->experts, sum = 0;
    router_scores(router, logits, scores);
    /* Every score rises with its logit, and logits do not saturate into ties. */
    for (int e = 0; e < router->experts; e++)
        merits[e] = selection_bias ? scores[e] + selection_bias[e] : router->groups > 1 ? scores[e] : logits[e];
    if (choose)
        choose_experts(router, merits, merits + router->experts, ids);
    for (int slot = 0; slot < router->top_k; slot++)
        sum += weights[slot] = scores[ids[slot]];
    for (int slot = 0; slot < router->top_k; slot++)
        weights[slot] = weights[slot] / (router->normalise ? sum + ROUTER_LEAST_SUM : 1) * router->scale;
    free(scores);
    return true;
}
