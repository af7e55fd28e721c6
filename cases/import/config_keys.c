#include "cases/import/config_keys.h"

#include <limits.h>
#include <math.h>
#include <string.h>

Config config_of(json_t *root, int layer, Arena *arena) {
    json_t *text = root;
    for (const char *const *part = KEYS("thinker_config", "text_config", "llm_config", "language_config"); *part;
         part++)
        if (json_is_object(json_object_get(text, *part)))
            text = json_object_get(text, *part);
    return (Config){root, text, layer, arena};
}

/* DBRX keeps its experts' keys apart. */
static json_t *get(const Config *config, const char *key) {
    json_t *value = json_object_get(config->text, key);
    value = value ? value : json_object_get(json_object_get(config->text, "ffn_config"), key);
    return json_is_null(value) ? NULL : value;
}

int config_typical_layer(const Config *config) {
    double layers = fmin(fmax(json_number_value(get(config, "num_hidden_layers")), 0), INT_MAX);
    return config->layer == ANY_LAYER ? (int)(layers / 2) : config->layer;
}

const char *config_key(const Config *config, const char *const *keys) {
    while (*keys && !get(config, *keys))
        keys++;
    return *keys;
}

json_t *config_value(const Config *config, const char *const *keys) {
    const char *key = config_key(config, keys);
    return key ? get(config, key) : NULL;
}

static bool has_word(const char *name, const char *const *words) {
    while (*words && !strstr(name, *words))
        words++;
    return *words != NULL;
}

const char *config_other_key(const Config *config, const char *const *known, const char *const *words,
                             const char *const *more_words) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(config->text, name, value) {
        const char *const *same = known;
        while (*same && strcmp(*same, name) != 0)
            same++;
        double number = json_number_value(json_is_array(value) ? json_array_get(value, 0) : value);
        if (!*same && number > 0 && has_word(name, words) && has_word(name, more_words))
            return name;
    }
    return NULL;
}

bool config_real(const Config *config, const char *const *keys, double *value, Error *error) {
    const json_t *found = config_value(config, keys);
    if (found && !json_is_number(found))
        return FAIL(error, "key '%s': expected a number", config_key(config, keys));
    *value = found ? json_number_value(found) : *value;
    return true;
}

bool config_flag(const Config *config, const char *const *keys, bool *value, Error *error) {
    const json_t *found = config_value(config, keys);
    if (found && !json_is_boolean(found))
        return FAIL(error, "key '%s': expected true or false", config_key(config, keys));
    *value = found ? json_is_true(found) : *value;
    return true;
}

/* A list gives the value that all its items have, or the layer's if it has one for each. Otherwise NULL. */
static json_t *layer_item(const Config *config, json_t *value) {
    size_t count = json_array_size(value), same = 0;
    if (!count)
        return value;
    while (same < count && json_equal(json_array_get(value, same), json_array_get(value, 0)))
        same++;
    if (same == count)
        return json_array_get(value, 0);
    bool by_layer = (double)count == json_number_value(get(config, "num_hidden_layers"));
    return by_layer && config->layer != ANY_LAYER ? json_array_get(value, (size_t)config->layer) : NULL;
}

bool config_whole(const Config *config, const char *const *keys, int least, int most, int *value, const char **doubt,
                  Error *error) {
    const char *first = config_key(config, keys);
    int agreed = *value;
    for (; *keys; keys++) {
        if (!get(config, *keys))
            continue;
        const json_t *item = layer_item(config, get(config, *keys));
        double number = json_number_value(item);
        if (!item) {
            *doubt = arena_printf(config->arena, "key '%s' lists several values", *keys);
            return true;
        }
        if (!json_is_number(item))
            return FAIL(error, "key '%s': expected a number", *keys);
        if (number < least || number > most || number != floor(number))
            return FAIL(error, "key '%s': expected a whole number from %d to %d, not %g", *keys, least, most, number);
        if (*keys != first && number != agreed) {
            *doubt = arena_printf(config->arena, "key '%s' is %d, but '%s' is %g", first, agreed, *keys, number);
            return true;
        }
        agreed = (int)number;
    }
    *value = agreed;
    return true;
}
