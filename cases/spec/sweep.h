/* The keys that one SPEC or one row of a case file gives, each with one or more values, and the cases that they make.
 * Strings are kept in the list's arena. */
#pragma once

#include "cases/spec/spec_keys.h"

typedef struct {
    const char *option; /* the KEY of opt.KEY, or NULL */
    SpecKey key;
    const char **values;
    size_t value_count;
} Setting;

typedef struct {
    SpecList *list;
    NumberStyle numbers;
    uint64_t default_seed;
    const char *folder; /* where relative paths are looked for first; may be NULL */

    Setting settings[KEY_COUNT + SPEC_MAX_OPTIONS];
    int setting_count, option_count;
} Sweep;

/* The KEY of "opt.KEY", or NULL if `name` is no option. */
const char *sweep_option_key(const char *name);
/* `values` is "a|b|c". The error says what is wrong with them, but not which key they are for. */
bool sweep_set(Sweep *sweep, SpecKey key, const char *values, Error *error);
bool sweep_set_option(Sweep *sweep, const char *key, const char *values, Error *error);
/* Appends every combination. The key that was set last varies fastest. */
bool sweep_expand(const Sweep *sweep, Error *error);
