/* Values of a config.json, each of which goes by several names. A key that is null counts as absent. */
#pragma once

#include "base/arena.h"

#include <jansson.h>

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { ANY_LAYER = -1 };

typedef struct {
    json_t *root;
    json_t *text; /* the language model's part: a multimodal model's other parts reuse the same key names */
    int layer;    /* or ANY_LAYER */
    Arena *arena; /* for doubts */
} Config;

Config config_of(json_t *root, int layer, Arena *arena);

/* The layer, or for ANY_LAYER the middle one: the first and last are the likeliest to be special. */
int config_typical_layer(const Config *config);

/* The first of the keys that has a value, or NULL. */
const char *config_key(const Config *config, const char *const *keys);
/* That key's value, or NULL. */
json_t *config_value(const Config *config, const char *const *keys);
/* A key with a number above 0 that is none of `known`, and whose name has a word of each list. NULL if there is none.
 */
const char *config_other_key(const Config *config, const char *const *known, const char *const *words,
                             const char *const *more_words);

/* These leave *value as it was if no key is present. */
bool config_real(const Config *config, const char *const *keys, double *value, Error *error);
bool config_flag(const Config *config, const char *const *keys, bool *value, Error *error);
/* Keys that disagree, or a list that does not say which of its numbers is the layer's, set *doubt in place of *value.
 */
bool config_whole(const Config *config, const char *const *keys, int least, int most, int *value, const char **doubt,
                  Error *error);
