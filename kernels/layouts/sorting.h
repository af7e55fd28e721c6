/* aiter's moe_sorting: the (token, slot) pairs of a batch grouped by expert, each expert filled to whole blocks. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SORTING_NAME "moe_sorting"
#define SORTING_DESCRIPTION "aiter's list of each expert's tokens, in whole blocks"

/* An entry is slot << 24 | token, and filling is top_k << 24 | tokens. */
enum { SORTING_SLOT_SHIFT = 24, SORTING_MAX_TOP_K = 127 };

typedef struct {
    size_t tokens, top_k, experts, block; /* none is 0 */
    const bool *present;                  /* [experts]: which are on this rank; NULL for all */
} SortingShape;

/* The arrays are the caller's. Past the part in use they hold what upstream's CPU reference leaves: filling and -1. */
typedef struct {
    int32_t *entries;       /* [sorting_entry_count] */
    int32_t *block_experts; /* [sorting_block_count], numbered over the experts that are present */
    int32_t used;           /* entries in use, filling included */
} Sorting;

size_t sorting_entry_count(SortingShape shape);
size_t sorting_block_count(SortingShape shape);

/* `ids` is [tokens][top_k]. Ids of absent experts, and those out of range, are left out. */
bool sorting_apply(SortingShape shape, const int32_t *ids, Sorting *sorting, Error *error);
/* The inverse. Ids that were left out become -1. */
bool sorting_invert(SortingShape shape, const Sorting *sorting, int32_t *ids, Error *error);

#ifdef __cplusplus
}
#endif
