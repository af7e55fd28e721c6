/* The keys of a recipe, as rows. Parsing, the search for unknown keys, `fingerprint`, diagnosis and the gate all read
 * them, so a new key is a member of Recipe, a row, and its bound in the stage that it affects. */
#pragma once

#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"

typedef enum { VALUE_CHOICE, VALUE_WHOLE, VALUE_REAL, VALUE_FLAG } ValueKind;

/* What `any` means for a key. */
typedef enum {
    UNKNOWN_REFUSED,
    UNKNOWN_SEARCHED, /* each usual value is tried, since a hull over them would be too wide to catch anything */
    UNKNOWN_HULL      /* the envelope holds every value's result */
} Unknown;

enum { MOST_KEY_VALUES = 8 };
typedef struct {
    double values[MOST_KEY_VALUES]; /* the most usual first */
    int count;
    int usual; /* how many of them `any` stands for */
    int right; /* how many a kernel that declares nothing may be found to have; the others are known mistakes */
} KeyValues;

typedef struct {
    const char *name;
    size_t offset; /* in Recipe */
    ValueKind kind;
    Unknown unknown;
    const char *const *choices;
    double least, most, multiple;
    /* The values that a kernel may have on this layer, given the keys that come before it; none if the key cannot
     * matter there. NULL if the key is only ever declared. */
    KeyValues (*values)(const Layer *layer, const Recipe *recipe);
    /* Keys are found question by question, the coarsest effect first so that it masks no finer one. Those of one
     * question are tried together, by `place`, and their rarer values one at a time. Both count from 1. */
    int question, place;
    /* Greater where a kernel loses more, and NaN for `any`. NULL if no value is worse than another. */
    double (*loss)(double value, const Recipe *recipe);
    bool of_quantiser; /* the class holds a kernel to it too */
    unsigned steps;    /* it matters only to an operation with one of these; 0 for any */
} RecipeKey;

extern const char *const PRECISION_NAMES[];
/* In the order of a recipe's text. The last row has no name. */
extern const RecipeKey RECIPE_KEYS[];

/* The values that a kernel may have, as the key's own function gives them; none if its operation has no use for it. */
KeyValues recipe_key_values(const RecipeKey *key, const Layer *layer, const Recipe *recipe);
double recipe_get(const Recipe *recipe, const RecipeKey *key);
void recipe_set(Recipe *recipe, const RecipeKey *key, double value);
bool recipe_is_any(const Recipe *recipe, const RecipeKey *key);
/* The name is one of theirs. */
const RecipeKey *recipe_key_named(const char *name);
/* False if its tiles cut a block of values that share a scale. */
bool recipe_suits(const Recipe *recipe, const Layer *layer);
/* NULL past the last place of a question. */
const RecipeKey *recipe_key_at(int question, int place);

/* Replaces recipes[0] with every recipe that it may stand for in its `any` keys of one kind, the most precise first,
 * and returns their number. Keys that cannot matter for the layer are left as they are. */
enum { MOST_CANDIDATES = 160 };
int recipe_expand(const Layer *layer, Unknown unknown, Recipe *recipes);
/* Replaces recipes[0] with every answer to a question, the most usual first, and returns their number. */
int recipe_answers(const Layer *layer, int question, bool only_right, Recipe *recipes);

/* Whether some key loses more in `after`. `any` loses neither more nor less than a choice. */
bool recipe_loses_more(const Recipe *before, const Recipe *after);
