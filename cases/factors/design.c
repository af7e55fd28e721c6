#include "cases/factors/design.h"

#include <math.h>
#include <string.h>

enum { NAMED_ROW_ALLOWANCE = 5 };

/* The making of one run of rows: the table's, or an option's. */
typedef struct {
    Design *design;
    double budget;
    int option;                  /* NO_VALUE for the table's */
    ValueSet unmet[MOST_VALUES]; /* symmetric */
    int unmet_count[MOST_VALUES];
    uint64_t dice;
} Cover;

static bool takes_part(const Cover *cover, int value) {
    const Factors *factors = &cover->design->factors;
    const Value *own = &factors->values[value];
    return own->factor != NO_FACTOR && (!own->is_option || value <= cover->option) &&
           !values_clash(own, &factors->pinned);
}

static bool can_join(const Cover *cover, ValueSet values, int value) {
    const Factors *factors = &cover->design->factors;
    for (int other = 0; other < factors->value_count; other++)
        if (values.has[other] && values_clash(&factors->values[other], &factors->values[value]))
            return false;
    values.has[value] = true;
    return factors_cost(factors, &values) <= cover->budget;
}

static void set_unmet(Cover *cover, int a, int b, bool unmet) {
    int change = unmet - cover->unmet[a].has[b];
    cover->unmet[a].has[b] = cover->unmet[b].has[a] = unmet;
    cover->unmet_count[a] += change;
    cover->unmet_count[b] += change;
}

static void list_pairs(Cover *cover) {
    Design *design = cover->design;
    for (int a = 0; a < design->factors.value_count; a++) {
        if (!takes_part(cover, a) || (cover->option != NO_VALUE && a != cover->option))
            continue;
        ValueSet alone = {0};
        alone.has[a] = true;
        for (int b = 0; b < a; b++)
            if ((design->partners[a].has[b] = takes_part(cover, b) && can_join(cover, alone, b)))
                set_unmet(cover, a, b, true);
    }
}

/* The value that meets most that it has yet to; of those, the one with most left; of those, any. An option that would
 * meet nothing new is left at its default. */
static int best_addition(Cover *cover, const ValueSet *row, const ValueSet *barred) {
    const Factors *factors = &cover->design->factors;
    int best = NO_VALUE;
    double best_score = -1;
    for (int value = 0; value < factors->value_count; value++) {
        if (barred->has[value] || !takes_part(cover, value))
            continue;
        int meetings = 0;
        for (int other = 0; other < factors->value_count; other++)
            meetings += row->has[other] && cover->unmet[value].has[other];
        cover->dice = cover->dice * 6364136223846793005U + 1442695040888963407U;
        double score = meetings * MOST_VALUES + cover->unmet_count[value] + ldexp((double)(cover->dice >> 40), -24);
        if (score > best_score && (meetings || !factors->values[value].is_option)) {
            best = value;
            best_score = score;
        }
    }
    return best;
}

/* Of the values in the set, the one that has most left to meet. NO_VALUE if none has any. */
static int neediest(const Cover *cover, const ValueSet *among) {
    int best = NO_VALUE;
    for (int value = 0; value < cover->design->factors.value_count; value++)
        if ((!among || among->has[value]) && cover->unmet_count[value] > (best < 0 ? 0 : cover->unmet_count[best]))
            best = value;
    return best;
}

static ValueSet fill_row(Cover *cover, int first) {
    int count = cover->design->factors.value_count;
    ValueSet row = {0};
    row.has[first] = row.has[neediest(cover, &cover->unmet[first])] = true;
    ValueSet barred = row;
    for (int value; (value = best_addition(cover, &row, &barred)) != NO_VALUE; barred.has[value] = true)
        row.has[value] = can_join(cover, row, value);
    for (int a = 0; a < count; a++)
        for (int b = 0; row.has[a] && b < a; b++)
            if (row.has[b])
                set_unmet(cover, a, b, false);
    return row;
}

static bool add_row(Design *design, Combination row, Error *error) {
    Arena *arena = &design->factors.arena;
    if (row.option != NO_VALUE)
        row.name = arena_printf(arena, "%s-%s", design->factors.values[row.option].text + strlen("opt."), row.name);
    design->rows = arena_grow(arena, design->rows, design->row_count, sizeof row);
    if (arena->failed)
        return FAIL_NO_MEMORY(error);
    design->rows[design->row_count++] = row;
    return true;
}

static bool add_with_earlier_options(Design *design, const Combination *named, Error *error) {
    Factors *factors = &design->factors;
    for (int other = 0; other < named->option; other++) {
        const Value *value = &factors->values[other];
        if (!value->is_option || values_clash(value, &factors->values[named->option]) ||
            values_clash(value, &factors->pinned))
            continue;
        Combination row = *named;
        row.values.has[other] = true;
        if (!(row.name = arena_printf(&factors->arena, "%s-%s", value->text + strlen("opt."), named->name)))
            return FAIL_NO_MEMORY(error);
        if (!add_row(design, row, error))
            return false;
    }
    return true;
}

static bool add_named_rows(Design *design, Budget budget, int option, Error *error) {
    const Factors *factors = &design->factors;
    for (size_t i = 0; i < factors->named_row_count; i++) {
        Combination row = factors->named_rows[i];
        if ((row.option = option) != NO_VALUE)
            row.values.has[option] = true;
        double cost = factors_cost(factors, &row.values);
        bool fits = cost <= NAMED_ROW_ALLOWANCE * budget.row || (budget.allows_huge && option == NO_VALUE);
        if (isfinite(cost) && fits &&
            (!add_row(design, row, error) || (row.pairs_options && !add_with_earlier_options(design, &row, error))))
            return false;
    }
    return true;
}

static bool add_rows(Design *design, Budget budget, int option, Error *error) {
    Cover cover = {.design = design, .budget = budget.row, .option = option};
    if (option != NO_VALUE && !takes_part(&cover, option))
        return true;
    for (const char *at = option == NO_VALUE ? "" : design->factors.values[option].text; *at; at++)
        cover.dice = cover.dice * 131 + (unsigned char)*at;
    list_pairs(&cover);
    bool ok = add_named_rows(design, budget, option, error);
    for (int number = 1, first; ok && (first = neediest(&cover, NULL)) != NO_VALUE; number++) {
        const char *name = arena_printf(&design->factors.arena, "pairs-%d", number);
        ok = name ? add_row(design, (Combination){name, fill_row(&cover, first), option, false}, error)
                  : FAIL_NO_MEMORY(error);
    }
    return ok;
}

bool design_make(Design *design, Budget budget, Error *error) {
    bool ok = add_rows(design, budget, NO_VALUE, error);
    for (int value = 0; ok && value < design->factors.value_count; value++)
        ok = !design->factors.values[value].is_option || add_rows(design, budget, value, error);
    return ok;
}
