#include "ref/recipe/keys.h"

#include "base/names.h"
#include "base/numeric.h"

#include <limits.h>
#include <math.h>

const char *const PRECISION_NAMES[] = {"f32",       "fp16",          "bf16",          "none", "fp16_away",
                                       "bf16_away", "fp16_truncate", "bf16_truncate", "any",  NULL};
static const char *const FLAVOURS[] = {"fn", "fnuz", NULL};
static const char *const OUTPUTS[] = {"nearest", "truncate", NULL};
static const char *const BIASES[] = {"early", "late", NULL};
static const char *const TERMS[] = {"plain", "fp8", NULL};

static KeyValues pair_if(bool matters, double usual, double other) {
    return matters ? (KeyValues){{usual, other}, 2, 2, 2} : (KeyValues){0};
}

/* Kernels round to the layer's own type, but one that was written for the other may keep some of that. */
static KeyValues stage_precisions(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    Precision own = precision_of(layer->dtype), other = own == PRECISION_BF16 ? PRECISION_FP16 : PRECISION_BF16;
    return (KeyValues){{PRECISION_F32, own, own + TO_AWAY, own + TO_TRUNCATE, other}, 5, 2, 5};
}

/* Activations of the layer's own type are rounded to it, unless the key says otherwise. */
static KeyValues glu_precisions(const Layer *layer, const Recipe *recipe) {
    KeyValues values = stage_precisions(layer, recipe);
    if (layer->activations->code == layer->dtype && !layer->smooth) {
        values.values[0] = values.values[1];
        values.values[1] = PRECISION_NONE;
        values.usual = 1;
    }
    return values;
}

static KeyValues dequant_precisions(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    bool matters = format_has_ordinary_scales(layer->weights) || format_has_ordinary_scales(layer->activations);
    return matters ? (KeyValues){{PRECISION_F32, PRECISION_BF16, PRECISION_FP16}, 3, 3, 3} : (KeyValues){0};
}

static KeyValues route_precisions(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return pair_if(true, PRECISION_F32, precision_of(layer->dtype));
}

static KeyValues scale_rules(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    KeyValues rules = {
        {RULE_RCEIL, RULE_EVEN, RULE_FLOOR, RULE_EVEN175, RULE_NEAR15, RULE_CEIL, RULE_NOEMAX, RULE_RFLOOR}, 8, 3, 6};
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

/* 224 under FN would round as 448 does. */
static KeyValues fp8_maxima(const Layer *layer, const Recipe *recipe) {
    bool matters = layer->activations->code == ELEMENT_E4M3FN && !format_is_mx(layer->activations);
    return pair_if(matters, 0, recipe->fp8 == FP8_FNUZ ? 224 : 240);
}

static KeyValues mid_maxima(const Layer *layer, const Recipe *recipe) {
    bool matters = layer->activations->code == ELEMENT_E4M3FN && layer->activations->scaling == SCALING_DYNAMIC;
    return pair_if(matters && recipe->fp8 == FP8_FN && !recipe->fp8_max, 0, 240);
}

/* The widths that kernels are built for, where they cut a row of this length into whole blocks of the formats. */
static KeyValues widths(const Layer *layer, int length) {
    KeyValues values = {.count = 1};
    for (int width = 128; width <= 512 && width < length; width += 64)
        if (layer_tiles_by(layer, width))
            values.values[values.count++] = width;
    values.usual = values.right = values.count;
    return values;
}

static KeyValues tile_widths(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return widths(layer, layer->intermediate);
}

static KeyValues mid_blocks(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return format_scales_tokens(layer->activations) ? widths(layer, layer->intermediate) : (KeyValues){0};
}

static KeyValues x_blocks(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return format_scales_tokens(layer->activations) ? widths(layer, layer_input_columns(layer)) : (KeyValues){0};
}

static KeyValues integer_roundings(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return pair_if(element_is_integer(layer->activations->code), OUTPUT_NEAREST, OUTPUT_TRUNCATE);
}

static KeyValues output_roundings(const Layer *layer, const Recipe *recipe) {
    (void)layer, (void)recipe;
    return pair_if(true, OUTPUT_NEAREST, OUTPUT_TRUNCATE);
}

static KeyValues bias_places(const Layer *layer, const Recipe *recipe) {
    (void)recipe;
    return pair_if(layer->bias, BIAS_EARLY, BIAS_LATE);
}

/* FP8 terms are a quantisation that the case does not ask for. */
static KeyValues term_storages(const Layer *layer, const Recipe *recipe) {
    (void)layer, (void)recipe;
    return (KeyValues){{TERMS_PLAIN, TERMS_FP8}, 2, 1, 1};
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
    return value == PRECISION_ANY ? NAN : precision_error((Precision)value, ELEMENT_BF16);
}

static double narrower_is_worse(double width, const Recipe *recipe) {
    return width && precision_rounds(recipe->combine) ? 1 / width : 0;
}

/* How many terms are added at reduced precision. */
static double narrow_terms(double promote, const Recipe *recipe) {
    return recipe->bits >= recipe_unknown().bits ? 0 : promote ? promote : INT_MAX;
}

#define KEY(member) .name = #member, .offset = offsetof(Recipe, member)
#define STAGE(member, any) KEY(member), .choices = PRECISION_NAMES, .unknown = (any), .loss = precision_loss
#define QUANTISER(member) KEY(member), .of_quantiser = true
#define WHOLE(from, to, step) .kind = VALUE_WHOLE, .least = (from), .most = (to), .multiple = (step)
#define WIDTH WHOLE(0, 1 << 20, MX_BLOCK)
#define FLAG .kind = VALUE_FLAG, .most = 1, .multiple = 1
#define FOUND(function, number, within) .values = (function), .question = (number), .place = (within)

const RecipeKey RECIPE_KEYS[] = {
    {STAGE(gemm1, UNKNOWN_SEARCHED), FOUND(stage_precisions, 6, 2), .steps = STEP_FIRST_GEMM},
    {STAGE(gate, UNKNOWN_SEARCHED), FOUND(stage_precisions, 6, 1), .steps = STEP_FIRST_GEMM},
    {STAGE(glu, UNKNOWN_SEARCHED), FOUND(glu_precisions, 6, 3), .steps = STEP_FIRST_GEMM},
    {STAGE(gemm2, UNKNOWN_HULL), FOUND(stage_precisions, 8, 3), .steps = STEP_SECOND_GEMM},
    {STAGE(weighted, UNKNOWN_HULL), FOUND(stage_precisions, 8, 4), .steps = STEP_SECOND_GEMM},
    {STAGE(combine, UNKNOWN_HULL), FOUND(stage_precisions, 8, 2), .steps = STEP_SECOND_GEMM},
    {QUANTISER(x_rule), .choices = SCALE_RULE_NAMES, .unknown = UNKNOWN_SEARCHED, FOUND(scale_rules, 1, 4),
     .steps = STEP_QUANTIZE_X},
    {QUANTISER(mid_rule), .choices = SCALE_RULE_NAMES, .unknown = UNKNOWN_SEARCHED, FOUND(scale_rules, 1, 5),
     .steps = STEP_QUANTIZE_MID},
    {QUANTISER(ties), .choices = TIES_NAMES, FOUND(tie_rules, 1, 6)},
    {QUANTISER(fp8), .choices = FLAVOURS, FOUND(fp8_flavours, 1, 1)},
    {QUANTISER(fp8_max), .kind = VALUE_REAL, .least = 1, .most = 448, FOUND(fp8_maxima, 1, 2)},
    {QUANTISER(mid_max), .kind = VALUE_REAL, .least = 1, .most = 448, FOUND(mid_maxima, 3, 2),
     .steps = STEP_QUANTIZE_MID},
    {QUANTISER(x_block), WIDTH, FOUND(x_blocks, 2, 1), .steps = STEP_QUANTIZE_X},
    {QUANTISER(mid_block), WIDTH, FOUND(mid_blocks, 3, 1), .steps = STEP_QUANTIZE_MID},
    {QUANTISER(int8), .choices = OUTPUTS, .loss = more_is_worse, FOUND(integer_roundings, 1, 3)},
    {QUANTISER(scale_floor), .kind = VALUE_REAL, .most = 1e6, .loss = more_is_worse},
    {STAGE(dequant, UNKNOWN_REFUSED), FOUND(dequant_precisions, 5, 1), .steps = STEPS_GEMM},
    {STAGE(route, UNKNOWN_REFUSED), FOUND(route_precisions, 7, 1), .steps = STEPS_GEMM},
    {KEY(output), .choices = OUTPUTS, .loss = more_is_worse, FOUND(output_roundings, 8, 5), .steps = STEP_SECOND_GEMM},
    {KEY(bias), .choices = BIASES, .loss = more_is_worse, FOUND(bias_places, 6, 4), .steps = STEPS_GEMM},
    {KEY(terms), .choices = TERMS, .loss = more_is_worse, FOUND(term_storages, 4, 1), .steps = STEP_SECOND_GEMM},
    {KEY(tile), WIDTH, .loss = narrower_is_worse, FOUND(tile_widths, 8, 1), .steps = STEP_SECOND_GEMM},
    {KEY(split_k), WHOLE(0, 64, 1), .loss = more_is_worse},
    {KEY(sigmoid_bits), WHOLE(8, 24, 1), .loss = less_is_worse},
    {KEY(bits), WHOLE(8, 24, 1), .loss = less_is_worse},
    {KEY(promote), WIDTH, .loss = narrow_terms},
    {KEY(class), FLAG, .loss = more_is_worse},
    {KEY(repeatable), FLAG},
    {0},
};
_Static_assert(COUNT_OF(RECIPE_KEYS) <= MOST_NAMED_ROWS, "keys are chosen by name");

KeyValues recipe_key_values(const RecipeKey *key, const Layer *layer, const Recipe *recipe) {
    return !key->steps || layer_has(layer, key->steps) ? key->values(layer, recipe) : (KeyValues){0};
}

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

const RecipeKey *recipe_key_named(const char *name) {
    return &RECIPE_KEYS[names_find(NAMES_OF(RECIPE_KEYS), name)];
}

bool recipe_suits(const Recipe *recipe, const Layer *layer) {
    int own = layer_has(layer, STEP_QUANTIZE_MID) ? recipe->mid_block : recipe->x_block;
    int tile = recipe->tile, block = format_scales_tokens(layer->activations) ? own : 0;
    return !tile || tile >= layer->intermediate ||
           (layer_tiles_by(layer, tile) && (!block || tile % block == 0 || block % tile == 0));
}

const RecipeKey *recipe_key_at(int question, int place) {
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->question == question && key->place == place)
            return key;
    return NULL;
}

/* Replaces each recipe with one for each usual value of the key, as far as there is room. */
static int branch(const Layer *layer, const RecipeKey *key, Recipe *recipes, int count) {
    Recipe stems[MOST_CANDIDATES];
    memcpy(stems, recipes, count * sizeof *recipes);
    int made = 0;
    for (const Recipe *stem = stems; stem < stems + count; stem++) {
        KeyValues values = recipe_key_values(key, layer, stem);
        for (int i = 0; i < MAX(values.usual, 1) && made < MOST_CANDIDATES; i++) {
            recipes[made] = *stem;
            recipe_set(&recipes[made++], key, values.usual ? values.values[i] : recipe_get(stem, key));
        }
    }
    return made;
}

int recipe_expand(const Layer *layer, Unknown unknown, Recipe *recipes) {
    int count = 1;
    const RecipeKey *key = NULL;
    /* In the class, only the quantisers are in question. */
    for (int question = 1; recipe_key_at(question, 1); question++)
        for (int place = 1; (key = recipe_key_at(question, place)); place++)
            if (key->unknown == unknown && recipe_is_any(recipes, key) && (key->of_quantiser || !recipes->class))
                count = branch(layer, key, recipes, count);
    return count;
}

static bool is_among(const Recipe *recipe, const Recipe *recipes, int count) {
    while (count-- > 0)
        if (recipe_equal(recipe, &recipes[count]))
            return true;
    return false;
}

int recipe_answers(const Layer *layer, int question, bool only_right, Recipe *recipes) {
    Recipe so_far = *recipes;
    int count = 1;
    const RecipeKey *key = NULL;
    for (int place = 1; (key = recipe_key_at(question, place)); place++)
        count = branch(layer, key, recipes, count);
    for (int place = 1; (key = recipe_key_at(question, place)); place++) {
        KeyValues values = recipe_key_values(key, layer, &so_far);
        for (int i = 0; i < (only_right ? values.right : values.count) && count < MOST_CANDIDATES; i++) {
            recipes[count] = so_far;
            recipe_set(&recipes[count], key, values.values[i]);
            count += !is_among(&recipes[count], recipes, count);
        }
    }
    return count;
}

bool recipe_loses_more(const Recipe *before, const Recipe *after) {
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->loss && key->loss(recipe_get(after, key), after) > key->loss(recipe_get(before, key), before))
            return true;
    return false;
}
