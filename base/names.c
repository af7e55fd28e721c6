#include "base/names.h"

#include "base/numeric.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_COMPARED = 64, LONGEST_LISTING = 400 };

static const char *skip_separators(const char *text) {
    return text + strspn(text, " \t-_");
}

bool names_equal(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_separators(a);
        b = skip_separators(b);
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

int names_find(const char *const *names, const char *typed) {
    for (int i = 0; names[i]; i++)
        if (names_equal(names[i], typed))
            return i;
    return -1;
}

static int fold(const char *name, char folded[LONGEST_COMPARED]) {
    int length = 0;
    for (name = skip_separators(name); *name && length < LONGEST_COMPARED; name = skip_separators(name + 1))
        folded[length++] = (char)tolower((unsigned char)*name);
    return length;
}

/* Insertions, deletions, substitutions and swaps of neighbours each count 1. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1, change = cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]);
            cost[i][j] = MIN(gap, change);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a_length][b_length];
}

const char *names_suggest(const char *const *names, const char *typed) {
    char wanted[LONGEST_COMPARED], candidate[LONGEST_COMPARED];
    int length = fold(typed, wanted), best_distance = (length > 2) + (length > 5) + (length > 11) + 1;
    const char *best = NULL;
    for (; *names; names++) {
        int distance = edit_distance(wanted, length, candidate, fold(*names, candidate));
        if (distance < best_distance) {
            best_distance = distance;
            best = *names;
        }
    }
    return best;
}

bool names_choose(const char *const *names, const char *what, const char *typed, int *index, Error *error) {
    int found = names_find(names, typed);
    if (found >= 0) {
        *index = found;
        return true;
    }
    Text advice = {0};
    const char *suggestion = names_suggest(names, typed);
    if (suggestion)
        text_printf(&advice, "did you mean '%s'? Expected one of: ", suggestion);
    else
        text_printf(&advice, "expected one of: ");
    int listed = 0;
    for (; names[listed] && advice.length < LONGEST_LISTING; listed++)
        text_printf(&advice, "%s%s", listed ? ", " : "", *names[listed] ? names[listed] : "(empty)");
    error_format(error, "unknown %s '%.100s'; %s%s", what, typed, text_string(&advice), names[listed] ? ", ..." : "");
    text_free(&advice);
    return false;
}

RowNames names_of_rows(const void *rows, size_t row_size) {
    RowNames list = {0};
    for (size_t i = 0; i < MOST_NAMED_ROWS && (!i || list.names[i - 1]); i++)
        list.names[i] = *(const char *const *)((const char *)rows + i * row_size);
    return list;
}
