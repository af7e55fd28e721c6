#include "reports/render/merged.h"

#include "reports/store/spec_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const Verdict WORST_FIRST[] = {VERDICT_FAIL, VERDICT_PASS, VERDICT_INCONCLUSIVE, VERDICT_UNSUPPORTED};

/* An all-reduce is kept apart: its errors are its codec's cost, and would drown a layer's. */
static const char *name_model(const ResultRow *row, Arena *arena) {
    char codec[32];
    spec_text_value(row->spec, "reduce", codec, sizeof codec);
    if (*codec && strcmp(codec, "none") != 0)
        return arena_printf(arena, "all-reduce %s", codec);
    char op[32];
    spec_text_value(row->spec, "op", op, sizeof op);
    long hidden = spec_text_number(row->spec, "hidden"), intermediate = spec_text_number(row->spec, "intermediate");
    const char *sizes = *row->model    ? row->model
                        : intermediate ? arena_printf(arena, "%ldx%ld", hidden, intermediate)
                        : hidden       ? arena_printf(arena, "%ld", hidden)
                                       : arena_printf(arena, "%ld experts", spec_text_number(row->spec, "experts"));
    return *op && sizes ? arena_printf(arena, "%s %s", op, sizes) : sizes;
}

/* Between runs that began in the same second there is no newest, so a failure is not hidden. */
static bool supersedes(RunRow later, RunRow earlier) {
    bool tie = strcmp(run_folder_fact(later.folder, ENV_STARTED), run_folder_fact(earlier.folder, ENV_STARTED)) == 0;
    return !(tie && earlier.row->verdict == VERDICT_FAIL && later.row->verdict != VERDICT_FAIL);
}

static bool collect_rows(Merged *merged) {
    const RunSet *set = merged->set;
    size_t *current = ARENA_NEW(&merged->arena, size_t, set->rows); /* by the position of a key's first row */
    merged->rows = ARENA_NEW(&merged->arena, MergedRow, set->rows);
    if (merged->arena.failed)
        return false;
    KeyIndex index = {0};
    Text key = {0};
    for (const RunFolder *folder = set->folders; folder < set->folders + set->count; folder++)
        for (const ResultRow *row = folder->rows; row < folder->rows + folder->count; row++) {
            size_t position = merged->count++;
            MergedRow *added = &merged->rows[position];
            *added = (MergedRow){{row, folder}, name_model(row, &merged->arena), false};
            row_key(row, &key);
            size_t first = key_index_add(&index, text_string(&key), position);
            MergedRow *rival = first == position ? NULL : &merged->rows[current[first]];
            if (rival)
                (supersedes(added->run, rival->run) ? rival : added)->superseded = true;
            if (!added->superseded)
                current[first] = position;
        }
    bool ok = !key.failed && !index.failed && !merged->arena.failed;
    key_index_free(&index);
    text_free(&key);
    return ok;
}

static void count_row(Group *group, const MergedRow *merged_row) {
    const ResultRow *row = merged_row->run.row;
    if (!group->rows++) {
        group->first = merged_row;
        group->rms_error = group->max_error = group->total_error = NAN;
    }
    group->verdicts[row->verdict]++;
    group->causes |= 1U << row->cause;
    group->rms_error = fmax(group->rms_error, row->rms_error);
    group->max_error = fmax(group->max_error, row->max_error);
    /* A wrong kernel's would say nothing of what the formats cost. */
    if (row->verdict == VERDICT_PASS) {
        group->total_error = fmax(group->total_error, row->total_error);
        group->in_class += row->basis == BASIS_CLASS;
    }
}

static bool collect_groups(Merged *merged) {
    merged->groups = ARENA_NEW(&merged->arena, Group, merged->count);
    KeyIndex index = {0};
    Text key = {0};
    for (const MergedRow *row = merged->rows; merged->groups && row < merged->rows + merged->count; row++) {
        if (row->superseded)
            continue;
        ResultRow named = *row->run.row;
        named.spec = row->model;
        row_key(&named, &key);
        size_t position = key_index_add(&index, text_string(&key), merged->group_count);
        merged->group_count += position == merged->group_count;
        count_row(&merged->groups[position], row);
        count_row(&merged->total, row);
    }
    bool ok = merged->groups && !key.failed && !index.failed;
    key_index_free(&index);
    text_free(&key);
    return ok;
}

static int compare_groups(const void *left, const void *right) {
    const MergedRow *a = ((const Group *)left)->first, *b = ((const Group *)right)->first;
    int order = strverscmp(a->run.row->kernel, b->run.row->kernel);
    order = order ? order : strverscmp(a->model, b->model);
    order = order ? order : strverscmp(a->run.row->arch, b->run.row->arch);
    return order ? order : strverscmp(a->run.row->label, b->run.row->label);
}

bool merge_runs(Merged *merged, const RunSet *set, Error *error) {
    *merged = (Merged){.set = set};
    if (!collect_rows(merged) || !collect_groups(merged))
        return FAIL_NO_MEMORY(error);
    qsort(merged->groups, merged->group_count, sizeof *merged->groups, compare_groups);
    return true;
}

void merged_free(Merged *merged) {
    arena_free(&merged->arena);
}

Verdict group_verdict(const Group *group) {
    const Verdict *verdict = WORST_FIRST;
    while (*verdict != VERDICT_UNSUPPORTED && !group->verdicts[*verdict])
        verdict++;
    return *verdict;
}

void describe_counts(const Group *group, Text *text) {
    const char *separator = "";
    for (int i = 0; i <= VERDICT_UNSUPPORTED; i++)
        if (group->verdicts[WORST_FIRST[i]]) {
            text_printf(text, "%s%zu %s", separator, group->verdicts[WORST_FIRST[i]], VERDICT_NAMES[WORST_FIRST[i]]);
            if (WORST_FIRST[i] == VERDICT_PASS && group->in_class)
                text_printf(text, " (%zu only in the class)", group->in_class);
            separator = ", ";
        }
}
