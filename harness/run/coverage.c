#include "harness/run/generated.h"

#include <string.h>

typedef struct {
    ValueSet met[MOST_VALUES], taken, refused;
} Coverage;

static const Combination *find_combination(const Design *design, const ResultRow *row) {
    const char *formats = design->factors.prefix;
    size_t length = strlen(formats);
    for (size_t i = 0; strncmp(row->case_name, formats, length) == 0 && i < design->row_count; i++)
        if (strcmp(row->case_name + length, design->rows[i].name) == 0)
            return &design->rows[i];
    return NULL;
}

static void add_row(Coverage *coverage, const Generated *generated, ValueSet values, const ResultRow *row) {
    const Factors *factors = &generated->design.factors;
    if (row->verdict != VERDICT_UNSUPPORTED) {
        for (int value = 0; value < factors->value_count; value++)
            values.has[value] &=
                !list_has(row->left_out, factors->values[value].text, strlen(factors->values[value].text));
        values = values_filled(factors, values, &generated->base);
    }
    for (int a = 0; a < factors->value_count; a++) {
        (row->verdict == VERDICT_UNSUPPORTED ? &coverage->refused : &coverage->taken)->has[a] |= values.has[a];
        for (int b = 0; values.has[a] && row_is_judged(row) && b < a; b++)
            coverage->met[a].has[b] |= values.has[b];
    }
}

static void describe(const Coverage *coverage, const Design *design, bool is_shard, Text *line) {
    const Factors *factors = &design->factors;
    ValueSet declined = {0};
    int pairs = 0, covered = 0, with_declined = 0;
    for (int a = 0; a < factors->value_count; a++) {
        declined.has[a] = coverage->refused.has[a] && !coverage->taken.has[a];
        for (int b = 0; b < a; b++) {
            pairs += design->partners[a].has[b];
            covered += design->partners[a].has[b] && coverage->met[a].has[b];
            with_declined += design->partners[a].has[b] && (declined.has[a] || declined.has[b]);
        }
    }
    text_printf(line, "%d of %d pairs of values covered%s.", covered, pairs, is_shard ? " in this shard" : "");
    const char *separator = NULL;
    for (int value = 0; value < factors->value_count; value++) {
        if (!declined.has[value])
            continue;
        if (!separator)
            text_printf(line, " Declined, with %d pairs:", with_declined);
        text_printf(line, "%s %s", separator ? separator : "", factors->values[value].text);
        separator = ";";
    }
}

void generated_print_coverage(const Run *run, const RunSet *runs) {
    for (const Generated *generated = run->generated; generated; generated = generated->next) {
        const Subject *subject = run->subjects[generated->subject].subject;
        const Design *design = &generated->design;
        Coverage coverage = {0};
        for (RunRow stored = {0}; run_set_next(runs, &stored);) {
            const ResultRow *row = stored.row;
            bool is_own = strcmp(row->kernel, subject_name(subject)) == 0 && !strcmp(row->arch, subject_arch(subject));
            const Combination *made_from = is_own && row->optional ? find_combination(design, row) : NULL;
            if (made_from)
                add_row(&coverage, generated, made_from->values, row);
        }
        Text line = {0};
        Operation operation = design->factors.operation;
        text_printf(&line, "%s on %s, ", subject_name(subject), subject_arch(subject));
        if (operation != OPERATION_MOE)
            text_printf(&line, "%s%s", OPERATION_NAMES[operation],
                        operation_has(operation, STEPS_QUANTIZE) ? " with " : "");
        if (operation_has(operation, STEPS_GEMM))
            text_printf(&line, "%s weights and ", design->factors.weights->name);
        if (operation_has(operation, STEPS_QUANTIZE))
            text_printf(&line, "%s activations", design->factors.activations->name);
        text_printf(&line, ": ");
        describe(&coverage, design, run->shard.count > 1, &line);
        printf("%s", generated == run->generated ? "\n" : "");
        put_printable(text_string(&line), stdout);
        putchar('\n');
        text_free(&line);
    }
}
