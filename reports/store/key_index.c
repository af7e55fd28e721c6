#include "reports/store/key_index.h"

#include <jansson.h>

size_t key_index_find(const KeyIndex *index, const char *key) {
    const json_t *position = json_object_get(index->table, key);
    return position ? (size_t)json_integer_value(position) : KEY_ABSENT;
}

size_t key_index_add(KeyIndex *index, const char *key, size_t position) {
    size_t known = key_index_find(index, key);
    if (known != KEY_ABSENT)
        return known;
    if (!index->table)
        index->table = json_object();
    index->failed |= json_object_set_new_nocheck(index->table, key, json_integer((json_int_t)position)) != 0;
    return position;
}

void key_index_free(KeyIndex *index) {
    json_decref(index->table);
    *index = (KeyIndex){0};
}
