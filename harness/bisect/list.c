#include "harness/bisect/range.h"

#include "base/files.h"
#include "base/numeric.h"
#include "base/parse.h"
#include "harness/cli/identity.h"
#include "reports/store/key_index.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LIST_BYTES = 16 << 20, LONGEST_CANDIDATE = 4096 };

typedef struct {
    Range range;
    size_t good, bad, offered;
    bool *skipped;
    int skips_in_a_row;
    Arena arena;
} ListRange;

static void set_ends(ListRange *list) {
    list->range.good = list->range.candidates[list->good];
    list->range.bad = list->range.candidates[list->bad];
}

static bool move_end(Range *range, Outcome end) {
    ListRange *list = (ListRange *)range;
    if (list->bad - list->good < 2)
        return false;
    list->good += end == OUTCOME_GOOD;
    list->bad -= end == OUTCOME_BAD;
    set_ends(list);
    return true;
}

/* Broken builds come in runs, so each skip in a row doubles the distance from the middle, on alternate sides. */
static size_t choose_rank(const ListRange *list, size_t untried) {
    size_t middle = untried / 2;
    size_t distance = list->skips_in_a_row < 2 ? 0 : (size_t)1 << MIN(list->skips_in_a_row - 1, 30);
    distance = MIN(distance, untried / 4);
    return list->skips_in_a_row % 2 ? middle - distance : middle + distance;
}

static bool next(Range *range, const char **candidate, Boundary *boundary, Error *error) {
    (void)error;
    ListRange *list = (ListRange *)range;
    size_t untried = 0;
    for (size_t i = list->good + 1; i < list->bad; i++)
        untried += !list->skipped[i];
    *candidate = NULL;
    *boundary = (Boundary){range->candidates[list->good], &range->candidates[list->good + 1], list->bad - list->good};
    for (size_t i = list->good + 1, rank = choose_rank(list, untried); i < list->bad && !*candidate; i++)
        if (!list->skipped[i] && rank-- == 0)
            *candidate = range->candidates[list->offered = i];
    return true;
}

static bool mark(Range *range, Outcome outcome, Error *error) {
    (void)error;
    ListRange *list = (ListRange *)range;
    list->skipped[list->offered] = outcome == OUTCOME_SKIP;
    list->skips_in_a_row = outcome == OUTCOME_SKIP ? list->skips_in_a_row + 1 : 0;
    if (outcome != OUTCOME_SKIP)
        *(outcome == OUTCOME_GOOD ? &list->good : &list->bad) = list->offered;
    return true;
}

static void close_list(Range *range) {
    arena_free(&((ListRange *)range)->arena);
    free(range);
}

static bool add_candidate(ListRange *list, const char *text, size_t length, KeyIndex *lines, size_t line,
                          Error *error) {
    Range *range = &list->range;
    if (length > LONGEST_CANDIDATE)
        return FAIL(error, "a candidate may have at most %d characters", LONGEST_CANDIDATE);
    const char *candidate = arena_printf(&list->arena, "%.*s", (int)length, text);
    if (!candidate)
        return FAIL_NO_MEMORY(error);
    size_t first = key_index_add(lines, candidate, line);
    range->candidates[range->count++] = candidate;
    return first == line || FAIL(error, "'%.200s' is also on line %zu", candidate, first);
}

static bool read_lines(ListRange *list, const char *path, const char *text, Error *error) {
    size_t most = 2;
    for (const char *end = text; (end = strpbrk(end, "\r\n")); end++)
        most++;
    list->range.candidates = ARENA_NEW(&list->arena, const char *, most);
    list->skipped = ARENA_NEW(&list->arena, bool, most);
    KeyIndex lines = {0};
    bool ok = !list->arena.failed || FAIL_NO_MEMORY(error);
    for (size_t line = 1; ok && *text; line++) {
        size_t whole = strcspn(text, "\r\n"), length = whole;
        const char *trimmed = parse_trim(text, &length);
        if (length && *trimmed != '#')
            ok = add_candidate(list, trimmed, length, &lines, line, error) || FAIL_WITHIN(error, "%s:%zu", path, line);
        text += whole;
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
    }
    key_index_free(&lines);
    return ok;
}

static bool read_list(ListRange *list, const char *path, Error *error) {
    Text file = {0};
    bool ok = file_read(path, MOST_LIST_BYTES, &file, error);
    if (ok && strlen(text_string(&file)) != file.length)
        ok = FAIL(error, "%s is not UTF-8 text; save it as such, with one candidate a line", path);
    ok = ok && read_lines(list, path, text_string(&file), error);
    text_free(&file);
    if (!ok)
        return false;
    Range *range = &list->range;
    if (range->count < 2)
        return FAIL(error, "%s needs at least two candidates, one a line: a good one first and a bad one last", path);
    list->bad = range->count - 1;
    set_ends(list);
    range->identity = digest_texts(range->candidates, &list->arena);
    return range->identity || FAIL_NO_MEMORY(error);
}

Range *range_open_list(const char *path, Error *error) {
    ListRange *list = calloc(1, sizeof *list);
    if (!list) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    list->range = (Range){.move_end = move_end, .next = next, .mark = mark, .close = close_list};
    if (read_list(list, path, error))
        return &list->range;
    close_list(&list->range);
    return NULL;
}
