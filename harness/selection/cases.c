#include "base/names.h"
#include "cases/case_file.h"
#include "cases/spec/spec_keys.h"
#include "cases/suites.h"
#include "harness/cli/console.h"
#include "harness/selection/aiter_suites.h"
#include "harness/selection/row_groups.h"
#include "harness/selection/selection.h"
#include "reports/store/key_index.h"
#include "reports/store/spec_text.h"

#include <string.h>

const FlagGroup CASES_FLAGS = {
    "Cases",
    (const Flag[]){
        {"suite", "NAME", "a name from `moecheck list suites`", true},
        {"cases", "FILE", "a CSV file of cases, or one of aiter's fmoe tuning tables", true},
        {"case", "SPEC", "key=value,key=value; a|b in a value sweeps over both", true},
        {"op", "NAME", "judge this stage of each layer: stage1, stage2, gemm, quantize, route or sort", false},
        {"weights", "FORMAT", "keep only cases with these weights", true},
        {"activations", "FORMAT", "keep only cases with these activations", true},
        {"changed-from", "FILE", "keep only what --cases adds, changes or removes from this file", false},
        {"checkpoint", "DIR", "take the weights from this checkpoint; --case may add other keys", false},
        {"layer", "N", "the checkpoint's layer", false},
        {"seed", "N", "for cases that give none (default 0)", false},
        {0},
    },
};

static bool read_format_bits(const Args *args, SpecKey key, unsigned *bits, Error *error) {
    const char *flag = SPEC_KEY_NAMES[key].name, *value;
    Arena arena = {0};
    bool ok = true;
    for (int at = 0; ok && (value = args_next(args, flag, &at));)
        for (char *rest = arena_strdup(&arena, value), *name; ok && (name = strsep(&rest, ",|"));) {
            Spec spec = {0};
            ok = spec_key_set(&spec, key, name, NUMBERS_POINT, error) || FAIL_WITHIN(error, "--%s", flag);
            if (ok)
                *bits |=
                    1U << (key == KEY_WEIGHTS ? spec.weights - WEIGHT_FORMATS : spec.activations - ACTIVATION_FORMATS);
        }
    ok = ok && (!arena.failed || FAIL_NO_MEMORY(error));
    arena_free(&arena);
    return ok;
}

bool select_formats(const Args *args, FormatFilter *filter, Error *error) {
    *filter = (FormatFilter){0};
    return read_format_bits(args, KEY_WEIGHTS, &filter->weights, error) &&
           read_format_bits(args, KEY_ACTIVATIONS, &filter->activations, error);
}

bool format_filter_keeps(const FormatFilter *filter, const Spec *spec) {
    if (spec->reduce != REDUCE_NONE)
        return !filter->weights && !filter->activations;
    return (!filter->weights || !spec_key_matters(spec, KEY_WEIGHTS) ||
            filter->weights >> (spec->weights - WEIGHT_FORMATS) & 1) &&
           (!filter->activations || !spec_key_matters(spec, KEY_ACTIVATIONS) ||
            filter->activations >> (spec->activations - ACTIVATION_FORMATS) & 1);
}

bool cases_are_named(const Args *args) {
    return args_has(args, "suite") || args_has(args, "cases") || args_has(args, "case") || args_has(args, "checkpoint");
}

static bool check_combinations(const Args *args, Error *error) {
    if (args_has(args, "checkpoint") != args_has(args, "layer"))
        return FAIL(error, "--checkpoint and --layer go together; give both");
    if (args_has(args, "checkpoint") && (args_has(args, "suite") || args_has(args, "cases")))
        return FAIL(error, "--checkpoint goes only with --case; a case file can have checkpoint and layer columns");
    int at = 0;
    if (args_has(args, "changed-from") && (!args_next(args, "cases", &at) || args_next(args, "cases", &at)))
        return FAIL(error, "--changed-from needs exactly one --cases");
    return true;
}

static bool add_case(const Args *args, const char *spec, uint64_t seed, SpecList *cases, Error *error) {
    Text text = {0};
    if (args_has(args, "checkpoint")) {
        text_printf(&text, "checkpoint=");
        spec_append_escaped(&text, args_text(args, "checkpoint"));
        text_printf(&text, ",layer=%s,", args_text(args, "layer"));
    }
    char own[2];
    spec_text_value(spec, "op", own, sizeof own);
    /* So that the case needs only the keys of that stage. */
    if (args_has(args, "op") && !*own && !args_has(args, "suite") && !args_has(args, "cases"))
        text_printf(&text, "op=%s,", args_text(args, "op"));
    text_printf(&text, "%s", spec);
    bool ok = (!text.failed || FAIL_NO_MEMORY(error)) && spec_list_parse(cases, text_string(&text), seed, error);
    text_free(&text);
    return ok || (*spec && FAIL_WITHIN(error, "--case '%.200s'", spec));
}

static bool add_named_cases(const Args *args, uint64_t seed, SpecList *cases, Error *error) {
    bool ok = true;
    for (const GivenFlag *flag = args->flags; ok && flag < args->flags + args->flag_count; flag++) {
        if (strcmp(flag->name, "suite") == 0)
            ok = (is_aiter_suite(flag->value) ? aiter_suite_read : suite_read)(cases, flag->value, seed, error);
        else if (strcmp(flag->name, "cases") == 0)
            ok = case_file_read(cases, flag->value, args_text(args, "changed-from"), seed, error);
        else if (strcmp(flag->name, "case") == 0)
            ok = add_case(args, flag->value, seed, cases, error);
    }
    return ok && (!args_has(args, "checkpoint") || args_has(args, "case") || add_case(args, "", seed, cases, error));
}

static void print_notes(SpecList *cases) {
    for (char *rest = cases->notes.data, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            console_note("%s", line);
    text_free(&cases->notes);
}

static bool check_expectation(const Spec *spec, Error *error) {
    int cause;
    return !*spec->expect || names_equal(spec->expect, "pass") ||
           names_choose(CAUSE_NAMES + 1, "cause", spec->expect, &cause, error) ||
           FAIL_WITHIN(error, "case '%s': expect must be pass or a cause", spec->name);
}

/* False if the case has no such stage, as one with 16-bit activations has no quantiser. Where some cases are of the
 * stage already, they are the ones meant. */
static bool take_stage(Spec *spec, Operation operation, bool is_listed) {
    if (is_listed || spec->operation != OPERATION_MOE)
        return spec->operation == operation;
    if (spec->reduce != REDUCE_NONE || *spec->kernel)
        return false;
    spec_set_operation(spec, operation);
    return spec_validate(spec, &(Error){""});
}

bool select_operation(const Args *args, Operation *operation, Error *error) {
    int choice = OPERATION_MOE;
    bool ok = args_choice(args, "op", OPERATION_NAMES, &choice, error);
    *operation = (Operation)choice;
    return ok;
}

bool select_cases(const Args *args, const char *default_suite, SpecList *cases, Error *error) {
    uint64_t seed = 0;
    FormatFilter filter;
    Operation operation;
    if (!check_combinations(args, error) || !select_operation(args, &operation, error) ||
        !args_unsigned(args, "seed", &seed, error) || !select_formats(args, &filter, error))
        return false;
    if (!cases_are_named(args) && !default_suite)
        return FAIL(error, "name the cases, with --suite, --cases or --case");
    size_t first = cases->count, kept = first;
    if (cases_are_named(args) ? !add_named_cases(args, seed, cases, error)
                              : !suite_read(cases, default_suite, seed, error))
        return false;
    print_notes(cases);
    bool is_listed = false;
    for (size_t i = first; i < cases->count; i++)
        is_listed |= cases->specs[i].operation == operation;
    for (size_t i = first; i < cases->count; i++) {
        if (!check_expectation(&cases->specs[i], error))
            return false;
        if (format_filter_keeps(&filter, &cases->specs[i]) &&
            (!args_has(args, "op") || take_stage(&cases->specs[i], operation, is_listed)))
            cases->specs[kept++] = cases->specs[i];
    }
    size_t named = cases->count - first;
    cases->count = kept;
    bool has_more = generation_budget(args) > 0;
    if (has_more && !default_suite)
        console_note("only `run` generates the gate's other rows; to use one here, give its spec to --case");
    return kept > first || args_has(args, "changed-from") || (has_more && default_suite) ||
           FAIL(error, "%s--weights and --activations leave none of the %zu cases",
                args_has(args, "op") ? "--op, " : "", named);
}

static bool drop_duplicates(SpecList *rows, Error *error) {
    KeyIndex seen = {0};
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        Text key = {0};
        text_printf(&key, "%s ", rows->specs[i].kernel);
        spec_format(&rows->specs[i], &key);
        if (key_index_add(&seen, text_string(&key), i) == i)
            rows->specs[kept++] = rows->specs[i];
        seen.failed |= key.failed;
        text_free(&key);
    }
    rows->count = kept;
    bool ok = !seen.failed;
    key_index_free(&seen);
    return ok || FAIL_NO_MEMORY(error);
}

bool select_rows(const SpecList *cases, SpecList *rows, Error *error) {
    for (size_t i = 0; i < cases->count; i++)
        if (!spec_list_add_rows(rows, &cases->specs[i], error))
            return false;
    return drop_duplicates(rows, error) && order_rows_by_layer(rows, error);
}
