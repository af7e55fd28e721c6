#include "planner/arch.h"

#include "base/names.h"
#include "base/numeric.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MOST_ALIASES = 8, LONGEST_NAME = 64 };

static const char *const ARCHS[][1 + MOST_ALIASES] = {
    {"gfx908", "MI100"},
    {"gfx90a", "MI200", "MI210", "MI250", "MI250X", "CDNA2"},
    {"gfx942", "MI300", "MI300A", "MI300X", "MI308X", "MI325", "MI325X", "CDNA3"},
    {"gfx950", "MI350", "MI350X", "MI355", "MI355X", "CDNA4"},
    {"gfx1100", "W7900"},
    {"gfx1101"},
    {"gfx1102"},
    {"gfx1103"},
    {"gfx1150"},
    {"gfx1151"},
    {"gfx1200"},
    {"gfx1201", "R9700"},
    {"gfx1250", "MI450", "MI455X", "CDNA5"},
};

static const char *skip_word(const char *text, const char *word) {
    if (strncasecmp(text, word, strlen(word)) != 0)
        return text;
    text += strlen(word);
    return text + strspn(text, " _-");
}

bool arch_choose(const char *typed, const char **arch, Error *error) {
    const char *start = skip_word(skip_word(typed, "AMD"), "Instinct");
    char name[LONGEST_NAME] = {0};
    memcpy(name, start, MIN(strcspn(start, ":"), sizeof name - 1));

    const char *names[COUNT_OF(ARCHS) * (1 + MOST_ALIASES) + 1] = {NULL};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(ARCHS); i++)
        for (size_t j = 0; j <= MOST_ALIASES && ARCHS[i][j]; j++) {
            names[count++] = ARCHS[i][j];
            if (names_equal(ARCHS[i][j], name)) {
                *arch = ARCHS[i][0];
                return true;
            }
        }
    int index;
    names_choose(names, "arch", name, &index, error); /* for its message */
    return false;
}

bool arch_choose_pattern(const char *typed, const char **pattern, Arena *arena, Error *error) {
    size_t length = strlen(typed);
    if (length == 0 || typed[length - 1] != '*')
        return arch_choose(typed, pattern, error);
    char *lower = arena_strdup(arena, typed);
    if (!lower)
        return FAIL_NO_MEMORY(error);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (length > 1 && (strncmp(lower, "gfx", 3) != 0 || 3 + strspn(lower + 3, "0123456789abcdef") != length - 1))
        return FAIL(error, "expected a pattern such as gfx11*, not '%s'", typed);
    *pattern = lower;
    return true;
}

bool arch_matches(ArchPatterns patterns, const char *arch) {
    for (ArchPatterns pattern = patterns; pattern && *pattern; pattern++) {
        size_t length = strcspn(*pattern, "*");
        if (strncmp(*pattern, arch, length) == 0 && ((*pattern)[length] == '*' || arch[length] == '\0'))
            return true;
    }
    return patterns == NULL;
}

const char *arch_named_by(ArchPatterns patterns, const char *typed, Arena *arena) {
    for (; patterns && *patterns; patterns++) {
        const char *stem = arena_printf(arena, "%.*s", (int)strcspn(*patterns, "*"), *patterns);
        if (stem && strlen(stem) >= strlen("gfx950") && names_equal(stem, typed))
            return stem;
    }
    return NULL;
}
