#include "ref/recipe/recipe.h"

#include "base/names.h"
#include "base/numeric.h"
#include "ref/moe/layer.h"

#include <math.h>
#include <stdlib.h>

const char *const SCALE_RULE_NAMES[] = {"floor",  "rceil",  "even",   "ceil", "even175",
                                        "near15", "noemax", "rfloor", "any",  NULL};
static const char *const PRECISIONS[] = {"f32", "bf16", "any", NULL};
static const char *const KNOWN_PRECISIONS[] = {"f32", "bf16", NULL};
static const char *const FLAVOURS[] = {"fn", "fnuz", NULL};
static const char *const OUTPUTS[] = {"nearest", "truncate", NULL};

typedef enum { KEY_CHOICE, KEY_WHOLE, KEY_REAL, KEY_FLAG } KeyKind;

typedef struct {
    const char *name;
    size_t offset;
    KeyKind kind;
    const char *const *choices;
    double least, most, multiple;
} Key;

#define KEY(field, ...)                                                                                                \
    { #field, offsetof(Recipe, field), __VA_ARGS__ }
static const Key KEYS[] = {
    KEY(gemm1, .choices = PRECISIONS),
    KEY(gate, .choices = PRECISIONS),
    KEY(glu, .choices = PRECISIONS),
    KEY(gemm2, .choices = PRECISIONS),
    KEY(weighted, .choices = PRECISIONS),
    KEY(combine, .choices = PRECISIONS),
    KEY(x_rule, .choices = SCALE_RULE_NAMES),
    KEY(mid_rule, .choices = SCALE_RULE_NAMES),
    KEY(ties, .choices = TIES_NAMES),
    KEY(fp8, .choices = FLAVOURS),
    KEY(fp8_max, .kind = KEY_REAL, .least = 1, .most = 448),
    KEY(scale_floor, .kind = KEY_REAL, .most = 1e6),
    KEY(dequant, .choices = KNOWN_PRECISIONS),
    KEY(route, .choices = KNOWN_PRECISIONS),
    KEY(output, .choices = OUTPUTS),
    KEY(bits, .kind = KEY_WHOLE, .least = 8, .most = 24, .multiple = 1),
    KEY(promote, .kind = KEY_WHOLE, .most = 1 << 20, .multiple = MX_BLOCK),
    KEY(repeatable, .kind = KEY_FLAG, .most = 1, .multiple = 1),
};

static double key_get(const Key *key, const Recipe *recipe) {
    const void *field = (const char *)recipe + key->offset;
    return key->kind == KEY_REAL   ? *(const double *)field
           : key->kind == KEY_FLAG ? *(const bool *)field
                                   : *(const int *)field;
}

static void key_set(const Key *key, Recipe *recipe, double value) {
    void *field = (char *)recipe + key->offset;
    if (key->kind == KEY_REAL)
        *(double *)field = value;
    else if (key->kind == KEY_FLAG)
        *(bool *)field = value != 0;
    else
        *(int *)field = (int)value;
}

Recipe recipe_unknown(void) {
    return (Recipe){.gemm1 = PRECISION_ANY,
                    .gate = PRECISION_ANY,
                    .glu = PRECISION_ANY,
                    .gemm2 = PRECISION_ANY,
                    .weighted = PRECISION_ANY,
                    .combine = PRECISION_ANY,
                    .x_rule = RULE_ANY,
                    .mid_rule = RULE_ANY,
                    .bits = 24};
}

bool recipe_truncates(const Recipe *recipe) {
    return recipe->output == OUTPUT_TRUNCATE && recipe->combine != PRECISION_BF16;
}

Recipe recipe_plain(Recipe recipe) {
    Precision *precisions[] = {&recipe.gemm1, &recipe.gate,     &recipe.glu,
                               &recipe.gemm2, &recipe.weighted, &recipe.combine};
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        if (*precisions[i] == PRECISION_ANY)
            *precisions[i] = PRECISION_F32;
    recipe.x_rule = recipe.x_rule == RULE_ANY ? RULE_RCEIL : recipe.x_rule;
    recipe.mid_rule = recipe.mid_rule == RULE_ANY ? RULE_RCEIL : recipe.mid_rule;
    return recipe;
}

static bool parse_value(const Key *key, const char *text, Recipe *recipe, Error *error) {
    double value = 0;
    if (key->choices) {
        int choice = 0;
        bool is_f32 = names_find(key->choices, "f32") == 0 && names_equal(text, "fp32");
        if (!is_f32 && !names_choose(key->choices, "value", text, &choice, error))
            return false;
        value = choice;
    } else {
        char *end = NULL;
        value = strtod(text, &end);
        bool in_range = end != text && !end[strspn(end, " \t")] && value >= key->least && value <= key->most;
        if (!in_range || (key->multiple && fmod(value, key->multiple) != 0))
            return key->multiple > 1 ? FAIL(error, "expected a multiple of %.0f, not '%.40s'", key->multiple, text)
                                     : FAIL(error, "expected a %snumber from %.0f to %.0f, not '%.40s'",
                                            key->multiple ? "whole " : "", key->least, key->most, text);
    }
    key_set(key, recipe, value);
    return true;
}

static bool parse_item(char *item, Recipe *recipe, bool *given, Error *error) {
    const char *names[COUNT_OF(KEYS) + 1] = {NULL};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        names[i] = KEYS[i].name;
    char *value = strchr(item, '=');
    if (!value)
        return names_equal(item, "") || FAIL(error, "expected key=value, not '%.40s'", item);
    *value++ = '\0';
    int index = 0;
    if (!names_choose(names, "key", item, &index, error))
        return false;
    if (given[index])
        return FAIL(error, "'%s' is given twice", names[index]);
    given[index] = true;
    return parse_value(&KEYS[index], value, recipe, error) || FAIL_WITHIN(error, "%s", names[index]);
}

/* Where `glu` is declared and `gate` is not, the gate is fp32. */
static Precision default_gate(const Recipe *recipe) {
    return recipe->glu == PRECISION_ANY ? PRECISION_ANY : PRECISION_F32;
}

static bool apply_items(Recipe *recipe, const char *text, bool *given, Error *error) {
    char *copy = strdup(text), *rest = copy;
    bool ok = copy || FAIL_NO_MEMORY(error);
    while (ok && rest)
        ok = parse_item(strsep(&rest, ","), recipe, given, error);
    free(copy);
    return ok || FAIL_WITHIN(error, "recipe");
}

bool recipe_amend(Recipe *recipe, const char *text, Error *error) {
    bool given[COUNT_OF(KEYS)] = {false};
    return apply_items(recipe, text, given, error);
}

bool recipe_parse(Recipe *recipe, const char *text, Error *error) {
    enum { GATE_KEY = 1 };
    *recipe = recipe_unknown();
    if (names_equal(text, "exact")) {
        *recipe = recipe_plain(*recipe);
        recipe->exact = true;
    }
    if (recipe->exact || names_equal(text, "any"))
        return true;
    bool given[COUNT_OF(KEYS)] = {false}, ok = apply_items(recipe, text, given, error);
    if (!given[GATE_KEY])
        recipe->gate = default_gate(recipe);
    return ok;
}

Recipe recipe_covering(const Recipe *a, const Recipe *b) {
    Recipe unknown = recipe_unknown(), both = a->bits <= b->bits ? *a : *b;
    for (const Key *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++)
        if (key->choices && names_find(key->choices, "any") >= 0 && key_get(key, a) != key_get(key, b))
            key_set(key, &both, key_get(key, &unknown));
    return both;
}

void recipe_format(const Recipe *recipe, Text *text) {
    Recipe defaults = recipe_unknown();
    defaults.gate = default_gate(recipe);
    const char *separator = "";
    for (const Key *key = KEYS; !recipe->exact && key < KEYS + COUNT_OF(KEYS); key++) {
        double value = key_get(key, recipe);
        if (value == key_get(key, &defaults))
            continue;
        text_printf(text, "%s%s=%s", separator, key->name, key->choices ? key->choices[(int)value] : "");
        if (!key->choices)
            text_append_number(text, value);
        separator = ",";
    }
    if (!*separator)
        text_printf(text, recipe->exact ? "exact" : "any");
}

bool recipe_equal(const Recipe *a, const Recipe *b) {
    for (const Key *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++)
        if (key_get(key, a) != key_get(key, b))
            return false;
    return a->exact == b->exact;
}
