#include "reports/compare/shared_factors.h"

#include "base/numeric.h"
#include "reports/store/spec_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CONDITIONS = 3, WORD = 128 };
/* A few hundred conditions are tried, so one is named only if chance would seldom give it to every failed row.
 * Less is asked of one that leaves no passing row. */
static const double MOST_CHANCE = 0.002, MOST_CHANCE_IF_EXACT = 0.01;

/* Two keys that a spec only implies. */
#define LARGEST_CALL "largest call"
#define SMALLEST_CALL "smallest call"

typedef enum { IS, IS_NOT, ABOVE, BELOW, UNALIGNED } Test;

typedef struct {
    char key[WORD], value[WORD];
    Test test;
} Condition;

/* The rows that every condition so far holds for: the failed ones, then those that pass. */
typedef struct {
    const ResultRow **rows;
    size_t failed, count;
    Condition best;
    size_t best_left; /* passing rows that it holds for */
} Search;

static void read_key(const ResultRow *row, const char *key, char value[WORD]) {
    bool largest = strcmp(key, LARGEST_CALL) == 0;
    if (!largest && strcmp(key, SMALLEST_CALL) != 0) {
        spec_text_value(row->spec, key, value, WORD);
        return;
    }
    long extreme = spec_text_number(row->spec, "tokens");
    spec_text_value(row->spec, "calls", value, WORD);
    for (char *rest = value, *call; strcmp(value, "none") != 0 && (call = strsep(&rest, "+"));)
        extreme = largest ? MAX(extreme, strtol(call, NULL, 10)) : MIN(extreme, strtol(call, NULL, 10));
    snprintf(value, WORD, "%ld", extreme);
}

static bool holds(const Condition *condition, const ResultRow *row) {
    char value[WORD];
    read_key(row, condition->key, value);
    double number = strtod(value, NULL), bound = strtod(condition->value, NULL);
    switch (condition->test) {
    case IS: return strcmp(value, condition->value) == 0;
    case IS_NOT: return strcmp(value, condition->value) != 0;
    case ABOVE: return number > bound;
    case BELOW: return number < bound;
    default: return fmod(number, bound) != 0;
    }
}

static void try_condition(Search *search, const Condition *condition) {
    size_t left = 0;
    for (size_t i = 0; i < search->count && left < search->best_left; i++) {
        bool is_held = holds(condition, search->rows[i]);
        if (i < search->failed && !is_held)
            return;
        left += i >= search->failed && is_held;
    }
    double chance = 1;
    for (size_t i = 0; i < search->failed; i++)
        chance *= (double)(search->failed + left - i) / (double)(search->count - i);
    if (left < search->best_left && chance < (left ? MOST_CHANCE : MOST_CHANCE_IF_EXACT)) {
        search->best = *condition;
        search->best_left = left;
    }
}

/* Where several do equally well, the first that is tried is the one that is named. */
static void try_key(Search *search, const char *key, size_t length) {
    Condition condition = {.test = IS};
    snprintf(condition.key, WORD, "%.*s", (int)length, key);
    read_key(search->rows[0], condition.key, condition.value);
    try_condition(search, &condition);
    KeyIndex seen = {0};
    for (size_t i = search->failed; i < search->count; i++) {
        read_key(search->rows[i], condition.key, condition.value);
        if (key_index_add(&seen, condition.value, i) != i)
            continue;
        char *end = NULL;
        bool is_number = strtod(condition.value, &end) >= 0 && end != condition.value && !*end;
        for (condition.test = is_number ? BELOW : IS_NOT; condition.test > IS; condition.test--)
            try_condition(search, &condition);
    }
    key_index_free(&seen);
    bool is_size = strcmp(condition.key, "hidden") == 0 || strcmp(condition.key, "intermediate") == 0;
    condition.test = UNALIGNED;
    for (int multiple = 32; is_size && multiple <= 512; multiple *= 2) {
        snprintf(condition.value, WORD, "%d", multiple);
        try_condition(search, &condition);
    }
}

static bool find_condition(Search *search) {
    size_t passing = search->best_left = search->count - search->failed;
    try_key(search, LARGEST_CALL, strlen(LARGEST_CALL));
    try_key(search, SMALLEST_CALL, strlen(SMALLEST_CALL));
    for (const char *item = search->rows[0]->spec; item; item = strchr(item, ',')) {
        item += *item == ',';
        if (strncmp(item, "seed=", 5) != 0 && strncmp(item, "repeats=", 8) != 0)
            try_key(search, item, strcspn(item, "=,"));
    }
    size_t kept = search->failed;
    for (size_t i = search->failed; search->best_left < passing && i < search->count; i++)
        if (holds(&search->best, search->rows[i]))
            search->rows[kept++] = search->rows[i];
    search->count = search->best_left < passing ? kept : search->count;
    return search->best_left < passing;
}

static void describe_condition(const Condition *condition, Text *text) {
    static const char *const signs[] = {"=", " other than ", " > ", " < ", " no multiple of "};
    if (strcmp(condition->key, "bias") == 0)
        text_printf(text, "%s bias", strcmp(condition->value, "0") == 0 ? "no" : "a");
    else if (strcmp(condition->key, SMALLEST_CALL) == 0 && condition->test == IS && *condition->value == '0')
        text_printf(text, "an empty call");
    else if (condition->test == IS_NOT && !*condition->value)
        text_printf(text, "%s given", condition->key);
    else
        text_printf(text, "%s%s%s", condition->key, signs[condition->test], condition->value);
}

/* One bug may give NaN in one row and a mismatch in the next. CAUSE_NONE unless it failed unexpectedly. */
static Cause kind_of(const ResultRow *row) {
    return row->verdict != VERDICT_FAIL || row->expect ? CAUSE_NONE
           : row_has_wrong_values(row)                 ? CAUSE_MISMATCH
                                                       : row->cause;
}

static bool same_subject(const ResultRow *a, const ResultRow *b) {
    return strcmp(a->kernel, b->kernel) == 0 && strcmp(a->arch, b->arch) == 0 && strcmp(a->label, b->label) == 0;
}

static void describe_kind(const RunSet *runs, const ResultRow *example, const ResultRow **rows, Text *lines) {
    Search search = {.rows = rows};
    Cause kind = kind_of(example);
    for (RunRow stored = {0}; run_set_next(runs, &stored);)
        if (same_subject(stored.row, example) && kind_of(stored.row) == kind)
            rows[search.count++] = stored.row;
    search.failed = search.count;
    for (RunRow stored = {0}; run_set_next(runs, &stored);)
        if (same_subject(stored.row, example) && stored.row->verdict == VERDICT_PASS)
            rows[search.count++] = stored.row;
    int found = 0;
    for (; search.failed && found < MOST_CONDITIONS && find_condition(&search); found++) {
        if (found)
            text_printf(lines, " and ");
        else
            text_printf(lines, "%s on %s, %s: fails only with ", example->kernel, example->arch,
                        kind == CAUSE_MISMATCH ? "wrong values" : CAUSE_NAMES[kind]);
        describe_condition(&search.best, lines);
    }
    if (found)
        text_printf(lines, " (%zu such rows fail, %zu pass).\n", search.failed, search.count - search.failed);
}

void describe_shared_factors(const RunSet *runs, Text *lines) {
    Arena arena = {0};
    KeyIndex described = {0};
    Text key = {0};
    const ResultRow **rows = ARENA_NEW(&arena, const ResultRow *, runs->rows);
    size_t position = 0;
    for (RunRow stored = {0}; rows && run_set_next(runs, &stored); position++) {
        if (!kind_of(stored.row))
            continue;
        row_subject_key(stored.row, &key);
        text_printf(&key, "%d", kind_of(stored.row));
        if (key_index_add(&described, text_string(&key), position) == position)
            describe_kind(runs, stored.row, rows, lines);
    }
    text_free(&key);
    key_index_free(&described);
    arena_free(&arena);
}
