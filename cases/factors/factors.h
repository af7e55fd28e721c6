/* The table that the gate's rows are generated from, as it stands for one subject and one pair of formats. A factor
 * has several values, and a value sets one or more keys of a case. */
#pragma once

#include "cases/spec/spec.h"

enum { MOST_VALUES = 192, NO_FACTOR = -1, NO_VALUE = -1 };

typedef struct {
    const char *text; /* as in "experts=257,shared=1" */
    const KeyValue *settings;
    int setting_count;
    int factor;     /* NO_FACTOR if it occurs only in a named row */
    bool is_plain;  /* it stands in where a row has no value of its factor */
    bool is_option; /* the subject's; its factor has no plain value */
} Value;

typedef struct {
    bool has[MOST_VALUES];
} ValueSet;

typedef struct {
    const char *name;
    ValueSet values;
    int option;         /* the value that the row is there for, or NO_VALUE */
    bool pairs_options; /* a named row that is run with every two options */
} Combination;

/* Set the first group of fields and zero the rest. */
typedef struct {
    Operation operation;
    const Format *weights, *activations;
    const char *options; /* "KEY=VALUE KEY=VALUE", as in a hello */
    const char *pins;    /* "KEY=VALUE,KEY=VALUE": every row has these, and no value that sets their keys */
    uint64_t seed;

    const char *prefix; /* of every row's name */
    Value values[MOST_VALUES], pinned;
    int value_count, factor_count;
    Combination *named_rows;
    size_t named_row_count;
    Arena arena;
} Factors;

/* Free it in either case. */
bool factors_read(Factors *factors, Error *error);
void factors_free(Factors *factors);

/* Whether they are of one factor, or set the same key. */
bool values_clash(const Value *a, const Value *b);
/* Adds the value to the set, in place of any other of its factor. */
void value_set_put(const Factors *factors, ValueSet *set, int value);
ValueSet factors_plain(const Factors *factors);

/* Appends the row's case. It is an error if the values make none. */
bool factors_make_case(const Factors *factors, const Combination *row, SpecList *list, Error *error);
/* About how many multiplications the values' case is worth; infinite if they make none. */
double factors_cost(const Factors *factors, const ValueSet *values);
