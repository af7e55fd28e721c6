#include "harness/run/generated.h"

#include <math.h>
#include <stdlib.h>

ValueSet values_filled(const Factors *factors, ValueSet values, const ValueSet *base) {
    for (int value = 0; value < factors->value_count; value++) {
        bool is_open = base->has[value] && !values_clash(&factors->values[value], &factors->pinned);
        for (int other = 0; is_open && other < factors->value_count; other++)
            is_open = !values.has[other] || !values_clash(&factors->values[value], &factors->values[other]);
        values.has[value] |= is_open;
    }
    return values;
}

bool subject_takes(Job *job, const Generated *generated, const Combination *row, Depth depth, bool *takes, Error *why,
                   Error *error) {
    SpecList list = {0};
    Trial trial = {0};
    TrialOptions options = {.skip_diagnosis = true, .only_listed_calls = true, .only_load = depth == ASK_LOAD};
    *takes =
        !job->run->subjects[generated->subject].lost && factors_make_case(&generated->design.factors, row, &list, why);
    bool ok = !*takes || job_try(job, generated->subject, list.specs, options, &trial, error);
    if (*takes && ok && (trial.not_started || trial.row.verdict == VERDICT_UNSUPPORTED))
        *takes = FAIL(why, "%s", trial.row.message);
    trial_free(&trial);
    spec_list_free(&list);
    return ok;
}

/* A kernel may insist on one value that is not plain, as triton_kernels does on its activation. */
bool find_base(Job *job, Generated *generated, bool *found, Error *why, Error *error) {
    const Factors *factors = &generated->design.factors;
    Combination row = {.name = "plain", .values = factors_plain(factors)};
    if (!subject_takes(job, generated, &row, ASK_LOAD, found, why, error))
        return false;
    for (int value = 0; !*found && value < factors->value_count; value++) {
        const Value *other = &factors->values[value];
        if (other->is_plain || other->is_option || other->factor == NO_FACTOR)
            continue;
        row.values = factors_plain(factors);
        value_set_put(factors, &row.values, value);
        if (!subject_takes(job, generated, &row, ASK_LOAD, found, &(Error){""}, error))
            return false;
    }
    generated->base = row.values;
    return true;
}

typedef struct {
    int value;
    double cost;
} Candidate;

typedef struct {
    Job *job;
    Generated *generated;
    Depth depth;
    Candidate candidates[MOST_VALUES]; /* the row's values that the subject takes alone, the cheapest first */
    int count;
    Error *error;
} Search;

static bool ask(const Search *search, const ValueSet *values, bool *takes) {
    const Generated *generated = search->generated;
    Combination row = {.name = "plain", .values = values_filled(&generated->design.factors, *values, &generated->base)};
    return subject_takes(search->job, generated, &row, search->depth, takes, &(Error){""}, search->error);
}

static bool consider(Search *search, int value, double cost) {
    Acceptance *known = &search->generated->alone[search->depth][value];
    ValueSet alone = {0};
    alone.has[value] = true;
    bool takes = *known == TAKEN;
    if (*known == NOT_ASKED && !ask(search, &alone, &takes))
        return false;
    *known = takes ? TAKEN : DECLINED;
    if (takes)
        search->candidates[search->count++] =
            (Candidate){value, isnan(cost) ? factors_cost(&search->generated->design.factors, &alone) : cost};
    return true;
}

static int cheapest_first(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost) : a->value - b->value;
}

/* Adds each candidate that is `wanted`, if the subject takes it beside those so far. */
static bool add_candidates(const Search *search, const ValueSet *wanted, ValueSet *kept) {
    for (int i = 0; i < search->count; i++) {
        int value = search->candidates[i].value;
        if (!wanted->has[value] || kept->has[value])
            continue;
        kept->has[value] = true;
        if (!search->generated->base.has[value] && !ask(search, kept, &kept->has[value]))
            return false;
    }
    return true;
}

bool find_stand_ins(Job *job, Generated *generated, const Combination *row, Depth depth, StandIns *found,
                    Error *error) {
    Search search = {job, generated, depth, .error = error};
    *found = (StandIns){0};
    if (row->option != NO_VALUE) {
        if (!consider(&search, row->option, 0))
            return false;
        if (!search.count)
            return true;
        found->kept[0].has[row->option] = found->kept[1].has[row->option] = true;
    }
    for (int value = 0; value < generated->design.factors.value_count; value++)
        if (row->values.has[value] && value != row->option && !consider(&search, value, NAN))
            return false;
    qsort(search.candidates, (size_t)search.count, sizeof *search.candidates, cheapest_first);
    ValueSet all = {0}, lacking = {0};
    for (int i = 0; i < search.count; i++)
        all.has[search.candidates[i].value] = true;
    bool takes_all = false;
    found->count = 1;
    if (!ask(&search, &all, &takes_all))
        return false;
    if (takes_all) {
        found->kept[0] = all;
        return true;
    }
    if (!add_candidates(&search, &all, &found->kept[0]))
        return false;
    for (int value = 0; value < MOST_VALUES; value++)
        lacking.has[value] = all.has[value] && !found->kept[0].has[value];
    if (!add_candidates(&search, &lacking, &found->kept[1]))
        return false;
    for (int value = 0; value < MOST_VALUES; value++)
        found->count = lacking.has[value] && found->kept[1].has[value] ? 2 : found->count;
    return found->count == 1 || add_candidates(&search, &all, &found->kept[1]);
}
