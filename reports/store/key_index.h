/* A hash table from text to a position in some array. Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEY_ABSENT SIZE_MAX

typedef struct {
    struct json_t *table;
    bool failed; /* set if memory ran out */
} KeyIndex;

/* The key's position, or KEY_ABSENT. */
size_t key_index_find(const KeyIndex *index, const char *key);
/* The key's position, which becomes `position` if the key is new. */
size_t key_index_add(KeyIndex *index, const char *key, size_t position);
void key_index_free(KeyIndex *index);
