#include "cases/spec/sweep.h"

#include "base/files.h"
#include "cases/spec/spec_fill.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static char *trimmed_copy(Arena *arena, const char *text, size_t length) {
    text = parse_trim(text, &length);
    return arena_printf(arena, "%.*s", (int)length, text);
}

static void make_lower_case(char *text) {
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* A path in a case file is relative to that file, or else to the working folder. */
static char *locate(const Sweep *sweep, char *path) {
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    char *beside =
        sweep->folder && strcmp(sweep->folder, ".") != 0 ? path_join(&sweep->list->arena, sweep->folder, path) : NULL;
    return beside && path_exists(beside) ? beside : path;
}

static bool add_value(const Sweep *sweep, Setting *setting, const char *text, size_t length, Error *error) {
    Arena *arena = &sweep->list->arena;
    if (length > (size_t)3 * SPEC_MAX_TEXT || setting->value_count == SPEC_MAX_CASES)
        return FAIL(error, "longer than the limit of %d bytes a value and %d values", SPEC_MAX_TEXT, SPEC_MAX_CASES);
    char *value = trimmed_copy(arena, text, length);
    setting->values = arena_grow(arena, setting->values, setting->value_count, sizeof *setting->values);
    if (!value || !setting->values)
        return FAIL_NO_MEMORY(error);
    if (!*value)
        return FAIL(error, "expected a value, but one is empty");
    spec_unescape(value);
    if (strlen(value) > SPEC_MAX_TEXT)
        return FAIL(error, "longer than the limit of %d bytes", SPEC_MAX_TEXT);
    if (setting->key == KEY_KERNEL || setting->key == KEY_EXPECT)
        make_lower_case(value);
    if (setting->key == KEY_CHECKPOINT || (setting->key == KEY_MODEL && !model_find(value)))
        value = locate(sweep, value);
    setting->values[setting->value_count++] = value;
    Spec scratch;
    return setting->option || spec_key_set(&scratch, setting->key, value, sweep->numbers, error);
}

static bool add_setting(Sweep *sweep, Setting setting, const char *values, Error *error) {
    for (int i = 0; i < sweep->setting_count; i++) {
        const Setting *other = &sweep->settings[i];
        if (other->key == setting.key && (!setting.option || !strcmp(other->option, setting.option)))
            return FAIL(error, "given twice; write a|b to sweep over two values");
    }
    for (const char *rest = values; rest;) {
        size_t length = strcspn(rest, setting.key == KEY_NAME ? "" : "|");
        if (!add_value(sweep, &setting, rest, length, error))
            return false;
        rest = rest[length] ? rest + length + 1 : NULL;
    }
    sweep->settings[sweep->setting_count++] = setting;
    return true;
}

bool sweep_set(Sweep *sweep, SpecKey key, const char *values, Error *error) {
    return add_setting(sweep, (Setting){.key = key}, values, error);
}

const char *sweep_option_key(const char *name) {
    return !strncasecmp(name, "opt", 3) && name[3] && strchr("._- ", name[3]) ? name + 4 : NULL;
}

bool sweep_set_option(Sweep *sweep, const char *key, const char *values, Error *error) {
    char *plain = trimmed_copy(&sweep->list->arena, key, strlen(key));
    if (!plain)
        return FAIL_NO_MEMORY(error);
    make_lower_case(plain);
    for (char *space; (space = strchr(plain, ' '));)
        *space = '_';
    if (!*plain || plain[strspn(plain, "abcdefghijklmnopqrstuvwxyz0123456789_-.")])
        return FAIL(error, "expected opt. and then a name of letters, digits, _, - and .");
    if (sweep->option_count++ >= SPEC_MAX_OPTIONS)
        return FAIL(error, "more than the limit of %d options", SPEC_MAX_OPTIONS);
    return add_setting(sweep, (Setting){.option = plain, .key = KEY_COUNT}, values, error);
}

static int compare_options(const void *a, const void *b) {
    return strcmp(((const KeyValue *)a)->key, ((const KeyValue *)b)->key);
}

static bool add_combination(const Sweep *sweep, size_t combination, SpecFiller *filler, Error *error) {
    Arena *arena = &sweep->list->arena;
    Spec spec = spec_with_defaults(0, 0, 0, 0, DEFAULT_TOKENS);
    bool given[KEY_COUNT + 1] = {false};
    KeyValue *options = sweep->option_count ? ARENA_NEW(arena, KeyValue, sweep->option_count) : NULL;
    spec.seed = sweep->default_seed;
    spec.options = options;
    for (int i = sweep->setting_count - 1; i >= 0; i--) {
        const Setting *setting = &sweep->settings[i];
        const char *value = setting->values[combination % setting->value_count];
        combination /= setting->value_count;
        given[setting->key] = true;
        if (setting->option && !options)
            return FAIL_NO_MEMORY(error);
        if (setting->option)
            options[spec.option_count++] = (KeyValue){setting->option, value};
        else if (!spec_key_set(&spec, setting->key, value, sweep->numbers, error))
            return false;
    }
    if (options)
        qsort(options, (size_t)spec.option_count, sizeof *options, compare_options);
    return spec_fill(&spec, given, filler, arena, error) && spec_validate(&spec, error) &&
           spec_list_add(sweep->list, &spec, error);
}

bool sweep_expand(const Sweep *sweep, Error *error) {
    double combinations = 1;
    for (int i = 0; i < sweep->setting_count; i++)
        combinations *= (double)sweep->settings[i].value_count;
    if (combinations + (double)sweep->list->count > SPEC_MAX_CASES)
        return FAIL(error, "this brings the number of cases to %.15g; the limit is %d",
                    combinations + (double)sweep->list->count, SPEC_MAX_CASES);
    SpecFiller filler = {0};
    for (size_t i = 0; i < (size_t)combinations; i++)
        if (!add_combination(sweep, i, &filler, error))
            return false;
    return true;
}

static bool fail_unknown_key(const char *name, Error *error) {
    const char *meant = csv_columns_suggest(SPEC_KEY_NAMES, name);
    if (meant)
        return FAIL(error, "unknown key '%.100s'; did you mean '%s'?", name, meant);
    Text keys = {0};
    for (SpecKey key = KEY_NAME; key < KEY_COUNT; key++)
        text_printf(&keys, "%s, ", SPEC_KEY_NAMES[key].name);
    error_format(error, "unknown key '%.100s'; expected one of: %sopt.KEY", name, text_string(&keys));
    text_free(&keys);
    return false;
}

static bool read_pair(Sweep *sweep, char *pair, Error *error) {
    char *equals = strchr(pair, '=');
    if (!equals && model_find(pair))
        return FAIL(error, "expected key=value, not '%s'; did you mean model=%s?", pair, pair);
    if (!equals)
        return FAIL(error, "expected key=value, not '%.100s'; commas separate keys, and a|b sweeps over values", pair);
    size_t length = (size_t)(equals - pair);
    char *name = (char *)parse_trim(pair, &length);
    name[length] = '\0';
    const char *option = sweep_option_key(name);
    int key = csv_columns_find(SPEC_KEY_NAMES, name);
    if (!option && key < 0)
        return fail_unknown_key(name, error);
    bool ok = option ? sweep_set_option(sweep, option, equals + 1, error) : sweep_set(sweep, key, equals + 1, error);
    return ok || FAIL_WITHIN(error, "key '%.100s'", name);
}

bool spec_list_parse(SpecList *list, const char *text, uint64_t default_seed, Error *error) {
    Sweep sweep = {.list = list, .numbers = NUMBERS_POINT, .default_seed = default_seed};
    char *rest = arena_strdup(&list->arena, text);
    if (!rest)
        return FAIL_NO_MEMORY(error);
    for (char *pair; (pair = strsep(&rest, ","));)
        if (!parse_is_blank(pair) && !read_pair(&sweep, pair, error))
            return false;
    return sweep_expand(&sweep, error);
}
