#include "ref/recipe/recipe.h"

#include "base/names.h"
#include "ref/recipe/keys.h"

#include <math.h>
#include <stdlib.h>

Recipe recipe_unknown(void) {
    return (Recipe){.gemm1 = PRECISION_ANY,
                    .gate = PRECISION_ANY,
                    .glu = PRECISION_ANY,
                    .gemm2 = PRECISION_ANY,
                    .weighted = PRECISION_ANY,
                    .combine = PRECISION_ANY,
                    .x_rule = RULE_ANY,
                    .mid_rule = RULE_ANY,
                    .sigmoid_bits = 24,
                    .bits = 24};
}

bool recipe_truncates(const Recipe *recipe) {
    return recipe->output == OUTPUT_TRUNCATE && !precision_rounds(recipe->combine);
}

bool recipe_is_declared(const Recipe *recipe) {
    Recipe nothing = recipe_unknown();
    nothing.repeatable = recipe->repeatable;
    return !recipe_equal(recipe, &nothing);
}

bool recipe_is_coarse(const Recipe *recipe) {
    return recipe->class || recipe->bits < 24 || recipe->sigmoid_bits < 24 || recipe->split_k > 1;
}

bool recipe_has_fp16_stage(const Recipe *recipe) {
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->choices == PRECISION_NAMES &&
            precision_type((Precision)recipe_get(recipe, key), ELEMENT_BF16) == ELEMENT_FP16)
            return true;
    return false;
}

Recipe recipe_class(const Recipe *recipe) {
    Recipe class = recipe_unknown();
    class.class = true;
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->of_quantiser)
            recipe_set(&class, key, recipe_get(recipe, key));
    return class;
}

bool recipes_share_pass(const Recipe *a, const Recipe *b) {
    return a->dequant == b->dequant && a->promote == b->promote && a->exact == b->exact && a->tile == b->tile &&
           a->mid_block == b->mid_block && a->x_block == b->x_block;
}

Recipe recipe_plain(Recipe recipe) {
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (recipe_is_any(&recipe, key))
            recipe_set(&recipe, key, key->choices == SCALE_RULE_NAMES ? RULE_RCEIL : 0);
    return recipe;
}

Recipe recipe_exact(void) {
    Recipe recipe = recipe_plain(recipe_unknown());
    recipe.exact = true;
    return recipe;
}

static bool parse_value(const RecipeKey *key, const char *text, Recipe *recipe, Error *error) {
    double value = 0;
    if (key->choices) {
        int choice = 0;
        bool is_f32 = names_find(key->choices, "f32") == 0 && names_equal(text, "fp32");
        if (!is_f32 && !names_choose(key->choices, "value", text, &choice, error))
            return false;
        if (choice == PRECISION_ANY && key->choices == PRECISION_NAMES && key->unknown == UNKNOWN_REFUSED)
            return FAIL(error, "it cannot be 'any'");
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
    recipe_set(recipe, key, value);
    return true;
}

static bool parse_item(char *item, Recipe *recipe, bool *given, Error *error) {
    char *value = strchr(item, '=');
    if (!value)
        return names_equal(item, "") || FAIL(error, "expected key=value, not '%.40s'", item);
    *value++ = '\0';
    int index = 0;
    if (!names_choose(NAMES_OF(RECIPE_KEYS), "key", item, &index, error))
        return false;
    if (given[index])
        return FAIL(error, "'%s' is given twice", RECIPE_KEYS[index].name);
    given[index] = true;
    return parse_value(&RECIPE_KEYS[index], value, recipe, error) || FAIL_WITHIN(error, "%s", RECIPE_KEYS[index].name);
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

bool recipe_parse(Recipe *recipe, const char *text, Error *error) {
    enum { GATE_KEY = 1 };
    *recipe = recipe_unknown();
    if (names_equal(text, "exact"))
        *recipe = recipe_exact();
    if (recipe->exact || names_equal(text, "any"))
        return true;
    bool given[MOST_NAMED_ROWS] = {false}, ok = apply_items(recipe, text, given, error);
    if (!given[GATE_KEY])
        recipe->gate = default_gate(recipe);
    return ok;
}

Recipe recipe_covering(const Recipe *a, const Recipe *b) {
    Recipe unknown = recipe_unknown(), both = a->bits <= b->bits ? *a : *b;
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->unknown != UNKNOWN_REFUSED && recipe_get(a, key) != recipe_get(b, key))
            recipe_set(&both, key, recipe_get(&unknown, key));
    return both;
}

void recipe_format(const Recipe *recipe, Text *text) {
    Recipe defaults = recipe_unknown();
    defaults.gate = default_gate(recipe);
    const char *separator = "";
    for (const RecipeKey *key = RECIPE_KEYS; !recipe->exact && key->name; key++) {
        double value = recipe_get(recipe, key);
        if (value == recipe_get(&defaults, key))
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
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (recipe_get(a, key) != recipe_get(b, key))
            return false;
    return a->exact == b->exact && a->settled == b->settled;
}
