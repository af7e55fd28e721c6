/* A command line, checked against declared flags. `--name value` and `--name=value` are the same; `--` ends flags. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    const char *name;  /* without the dashes */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
    bool repeats; /* otherwise giving it twice is an error */
} Flag;

typedef struct {
    const char *title;
    const Flag *flags; /* ends with {0} */
} FlagGroup;

typedef struct {
    const char *name, *value; /* a switch has the value "" */
} GivenFlag;

/* Strings are borrowed from argv. */
typedef struct {
    GivenFlag *flags; /* in the order given */
    int flag_count;
    const char **operands;
    int operand_count;
    Arena arena;
} Args;

/* `words` and `groups` end with NULL. Free `args` in either case. */
bool args_parse(Args *args, char *const *words, const FlagGroup *const *groups, Error *error);
void args_free(Args *args);

bool args_has(const Args *args, const char *name);
/* The flag's value, or NULL. */
const char *args_text(const Args *args, const char *name);
/* Each value of a flag that repeats, then NULL: for (int at = 0; (value = args_next(args, name, &at));) */
const char *args_next(const Args *args, const char *name, int *at);
/* An absent flag is an error. */
bool args_require(const Args *args, const char *name, const char **value, Error *error);

/* These leave *value as it is if the flag is absent. */
bool args_integer(const Args *args, const char *name, int least, int most, int *value, Error *error);
bool args_unsigned(const Args *args, const char *name, uint64_t *value, Error *error);
/* Positive and finite. */
bool args_positive(const Args *args, const char *name, double *value, Error *error);
/* An index into `names`, which ends with NULL. */
bool args_choice(const Args *args, const char *name, const char *const *names, int *value, Error *error);
