#include "harness/cli/args.h"

#include "base/names.h"
#include "base/parse.h"

#include <math.h>
#include <string.h>

enum { MOST_FLAGS = 64 };

static const Flag *find_flag(const FlagGroup *const *groups, const char *typed, Error *error) {
    const char *names[MOST_FLAGS + 1] = {0};
    int count = 0;
    for (; *groups; groups++)
        for (const Flag *flag = (*groups)->flags; flag && flag->name; flag++) {
            if (names_equal(flag->name, typed))
                return flag;
            if (count < MOST_FLAGS)
                names[count++] = flag->name;
        }
    const char *suggestion = names_suggest(names, typed);
    for (int i = 0; !suggestion && *typed && i < count; i++)
        if (strncmp(names[i], typed, strlen(typed)) == 0)
            suggestion = names[i];
    if (suggestion)
        error_format(error, "unknown flag --%.100s; did you mean --%s?", typed, suggestion);
    else
        error_format(error, "unknown flag --%.100s", typed);
    return NULL;
}

/* Takes the flag at **words, and the word after it if that is its value. */
static bool take_flag(Args *args, char *const **words, const FlagGroup *const *groups, Error *error) {
    const char *typed = **words + strspn(**words, "-"), *equals = strchr(typed, '=');
    const char *name = arena_printf(&args->arena, "%.*s", (int)strcspn(typed, "="), typed);
    if (!name)
        return FAIL_NO_MEMORY(error);
    const Flag *flag = find_flag(groups, name, error);
    if (!flag)
        return false;
    if (!flag->repeats && args_has(args, flag->name))
        return FAIL(error, "--%s is given twice", flag->name);
    if (equals && !flag->value)
        return FAIL(error, "--%s takes no value", flag->name);
    const char *value = equals ? equals + 1 : "", *next = (*words)[1];
    if (flag->value && !equals) {
        if (!next || strncmp(next, "--", 2) == 0)
            return FAIL(error, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
        value = *++*words;
    }
    args->flags[args->flag_count++] = (GivenFlag){flag->name, value};
    return true;
}

bool args_parse(Args *args, char *const *words, const FlagGroup *const *groups, Error *error) {
    *args = (Args){0};
    size_t count = 0;
    while (words[count])
        count++;
    args->flags = ARENA_NEW(&args->arena, GivenFlag, count);
    args->operands = ARENA_NEW(&args->arena, const char *, count + 1);
    if (args->arena.failed)
        return FAIL_NO_MEMORY(error);
    for (bool flags_ended = false; *words; words++) {
        if (flags_ended || (*words)[0] != '-' || !(*words)[1])
            args->operands[args->operand_count++] = *words;
        else if (strcmp(*words, "--") == 0)
            flags_ended = true;
        else if (!take_flag(args, &words, groups, error))
            return false;
    }
    return true;
}

void args_free(Args *args) {
    arena_free(&args->arena);
    *args = (Args){0};
}

const char *args_next(const Args *args, const char *name, int *at) {
    while (*at < args->flag_count) {
        const GivenFlag *flag = &args->flags[(*at)++];
        if (strcmp(flag->name, name) == 0)
            return flag->value;
    }
    return NULL;
}

const char *args_text(const Args *args, const char *name) {
    int at = 0;
    return args_next(args, name, &at);
}

bool args_has(const Args *args, const char *name) {
    return args_text(args, name) != NULL;
}

bool args_require(const Args *args, const char *name, const char **value, Error *error) {
    *value = args_text(args, name);
    return *value || FAIL(error, "--%s is required", name);
}

bool args_integer(const Args *args, const char *name, int least, int most, int *value, Error *error) {
    const char *text = args_text(args, name);
    return !text || parse_int(text, NUMBERS_POINT, least, most, value, error) || FAIL_WITHIN(error, "--%s", name);
}

bool args_unsigned(const Args *args, const char *name, uint64_t *value, Error *error) {
    const char *text = args_text(args, name);
    return !text || parse_unsigned(text, NUMBERS_POINT, value, error) || FAIL_WITHIN(error, "--%s", name);
}

bool args_positive(const Args *args, const char *name, double *value, Error *error) {
    const char *text = args_text(args, name);
    if (!text)
        return true;
    if (!parse_real(text, NUMBERS_POINT, value, error))
        return FAIL_WITHIN(error, "--%s", name);
    return (*value > 0 && isfinite(*value)) ||
           FAIL(error, "--%s: expected a finite number above 0, not '%.100s'", name, text);
}

bool args_choice(const Args *args, const char *name, const char *const *names, int *value, Error *error) {
    const char *text = args_text(args, name);
    return !text || names_choose(names, "value", text, value, error) || FAIL_WITHIN(error, "--%s", name);
}
