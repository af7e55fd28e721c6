#include "ref/recipe/keys.h"

#include "base/names.h"
#include "base/numeric.h"

#include <limits.h>
#include <math.h>

static const char *const PRECISIONS[] = {"f32", "fp16", "bf16", "any", NULL};
static const char *const KNOWN_PRECISIONS[] = {"f32", "fp16", "bf16", NULL};
static const char *const FLAVOURS[] = {"fn", "fnuz", NULL};
static const char *const OUTPUTS[] = {"nearest", "truncate", NULL};

static KeyValues pair_if(bool matters, double usual, double other) {
    return (KeyValues){{usual, other}, matters ? 2 : 0, matters ? 2 : 0};
}

/* Kernels round to the layer's own type, but one that was written for bf16 may keep some of that with fp16. */
static KeyValues stage_precisions(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return (KeyValues){
        {PRECISION_F32, precision_of(layer->dtype), PRECISION_BF16}, layer->dtype == ELEMENT_BF16 ? 2 : 3, 2};
}

/* Activations of the layer's own type are rounded to it whatever the key says. */
static KeyValues glu_precisions(const Layer *layer, const Recipe *recipe) {
    bool matters = layer->activations->code != layer->dtype || layer->smooth;
    return matters ? stage_precisions(layer, recipe) : (KeyValues){{precision_of(layer->dtype)}, 1, 1};
}

static bool has_ordinary_scales(const Format *format) {
    return format_is_scaled(format) && !format_is_mx(format);
}

static KeyValues dequant_precisions(const Layer *layer, const Recipe *recipe) {
    bool matters = has_ordinary_scales(layer->weights) || has_ordinary_scales(layer->activations);
    return matters ? stage_precisions(layer, recipe) : (KeyValues){0};
}

static KeyValues scale_rules(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    KeyValues rules = {
        {RULE_RCEIL, RULE_EVEN, RULE_FLOOR, RULE_EVEN175, RULE_NEAR15, RULE_CEIL, RULE_NOEMAX, RULE_RFLOOR}, 8, 3};
    return format_is_mx(layer->activations) ? rules : (KeyValues){0};
}

/* Only an exact scale leaves exact ties. */
static KeyValues tie_rules(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return pair_if(format_is_mx(layer->activations) || layer->activations->scaling == SCALING_STATIC, TIES_EVEN,
                   TIES_AWAY);
}

static KeyValues fp8_flavours(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return pair_if(layer->activations->code == ELEMENT_E4M3FN, FP8_FN, FP8_FNUZ);
}

static KeyValues fp8_maxima(const Layer *layer, const Recipe *recipe) {
    (void)layer;
    return recipe->fp8 == FP8_FNUZ ? pair_if(true, 0, 224) : (KeyValues){{0}, 1, 1};
}

static KeyValues integer_roundings(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return pair_if(element_is_integer(layer->activations->code), OUTPUT_NEAREST, OUTPUT_TRUNCATE);
}

static KeyValues output_roundings(const Layer *layer, const Recipe *recipe) {
    (void)layer, (void)recipe;
    return pair_if(true, OUTPUT_NEAREST, OUTPUT_TRUNCATE);
}

static double more_is_worse(double value, const Recipe *recipe) {
    (void)recipe;
    return value;
}

static double less_is_worse(double value, const Recipe *recipe) {
    (void)recipe;
    return -value;
}

static double precision_loss(double value, const Recipe *recipe) {
    (void)recipe;
    return value == PRECISION_ANY ? NAN : value;
}

/* How many terms are added at reduced precision. */
static double narrow_terms(double promote, const Recipe *recipe) {
    return recipe->bits >= recipe_unknown().bits ? 0 : promote ? promote : INT_MAX;
}

#define KEY(member) .name = #member, .offset = offsetof(Recipe, member)
#define STAGE(member, any) KEY(member), .choices = PRECISIONS, .unknown = (any), .loss = precision_loss
#define FOUND(function, number, within) .values = (function), .question = (number), .place = (within)

const RecipeKey RECIPE_KEYS[] = {
    {STAGE(gemm1, UNKNOWN_SEARCHED), FOUND(stage_precisions, 6, 2)},
    {STAGE(gate, UNKNOWN_SEARCHED), FOUND(stage_precisions, 6, 1)},
    {STAGE(glu, UNKNOWN_SEARCHED), FOUND(glu_precisions, 6, 3)},
    {STAGE(gemm2, UNKNOWN_HULL), FOUND(stage_precisions, 8, 2)},
    {STAGE(weighted, UNKNOWN_HULL), FOUND(stage_precisions, 8, 3)},
    {STAGE(combine, UNKNOWN_HULL), FOUND(stage_precisions, 8, 1)},
    {KEY(x_rule), .choices = SCALE_RULE_NAMES, .unknown = UNKNOWN_SEARCHED, FOUND(scale_rules, 2, 1)},
    {KEY(mid_rule), .choices = SCALE_RULE_NAMES, .unknown = UNKNOWN_SEARCHED, FOUND(scale_rules, 4, 1)},
    {KEY(ties), .choices = TIES_NAMES, FOUND(tie_rules, 3, 1)},
    {KEY(fp8), .choices = FLAVOURS, FOUND(fp8_flavours, 1, 1)},
    {KEY(fp8_max), .kind = VALUE_REAL, .least = 1, .most = 448, FOUND(fp8_maxima, 1, 2)},
    {KEY(int8), .choices = OUTPUTS, .loss = more_is_worse, FOUND(integer_roundings, 1, 3)},
    {KEY(scale_floor), .kind = VALUE_REAL, .most = 1e6, .loss = more_is_worse},
    {KEY(dequant), .choices = KNOWN_PRECISIONS, .loss = precision_loss, FOUND(dequant_precisions, 5, 1)},
    {KEY(route), .choices = KNOWN_PRECISIONS, .loss = precision_loss},
    {KEY(output), .choices = OUTPUTS, .loss = more_is_worse, FOUND(output_roundings, 7, 1)},
    {KEY(bits), .kind = VALUE_WHOLE, .least = 8, .most = 24, .multiple = 1, .loss = less_is_worse},
    {KEY(promote), .kind = VALUE_WHOLE, .most = 1 << 20, .multiple = MX_BLOCK, .loss = narrow_terms},
    {KEY(repeatable), .kind = VALUE_FLAG, .most = 1, .multiple = 1},
    {0},
};
_Static_assert(COUNT_OF(RECIPE_KEYS) <= MOST_NAMED_ROWS, "keys are chosen by name");

double recipe_get(const Recipe *recipe, const RecipeKey *key) {
    const void *member = (const char *)recipe + key->offset;
    return key->kind == VALUE_REAL   ? *(const double *)member
           : key->kind == VALUE_FLAG ? *(const bool *)member
                                     : *(const int *)member;
}

void recipe_set(Recipe *recipe, const RecipeKey *key, double value) {
    void *member = (char *)recipe + key->offset;
    if (key->kind == VALUE_REAL)
        *(double *)member = value;
    else if (key->kind == VALUE_FLAG)
        *(bool *)member = value != 0;
    else
        *(int *)member = (int)value;
}

bool recipe_is_any(const Recipe *recipe, const RecipeKey *key) {
    Recipe unknown = recipe_unknown();
    return key->unknown != UNKNOWN_REFUSED && recipe_get(recipe, key) == recipe_get(&unknown, key);
}

const RecipeKey *recipe_key_at(int question, int place) {
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->question == question && key->place == place)
            return key;
    return NULL;
}

/* Replaces each recipe with one for each value of the key, as far as there is room. */
static int branch(const Layer *layer, const RecipeKey *key, bool only_usual, Recipe *recipes, int count) {
    Recipe stems[MOST_CANDIDATES];
    memcpy(stems, recipes, count * sizeof *recipes);
    int made = 0;
    for (const Recipe *stem = stems; stem < stems + count; stem++) {
        KeyValues values = key->values(layer, stem);
        int wanted = only_usual ? values.usual : values.count;
        for (int i = 0; i < MAX(wanted, 1) && made < MOST_CANDIDATES; i++) {
            recipes[made] = *stem;
            recipe_set(&recipes[made++], key, wanted ? values.values[i] : recipe_get(stem, key));
        }
    }
    return made;
}

int recipe_expand(const Layer *layer, Unknown unknown, Recipe *recipes) {
    int count = 1;
    const RecipeKey *key = NULL;
    for (int question = 1; recipe_key_at(question, 1); question++)
        for (int place = 1; (key = recipe_key_at(question, place)); place++)
            if (key->unknown == unknown && recipe_is_any(recipes, key))
                count = branch(layer, key, true, recipes, count);
    return count;
}

int recipe_answers(const Layer *layer, int question, Recipe *recipes) {
    int count = 1;
    const RecipeKey *key = NULL;
    for (int place = 1; (key = recipe_key_at(question, place)); place++)
        count = branch(layer, key, false, recipes, count);
    return count;
}

bool recipe_loses_more(const Recipe *before, const Recipe *after) {
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->loss && key->loss(recipe_get(after, key), after) > key->loss(recipe_get(before, key), before))
            return true;
    return false;
}
