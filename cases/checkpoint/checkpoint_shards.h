/* Finds and maps the tensors of one layer's MoE block, whatever prefix the model gives them. */
#pragma once

#include "base/message/message.h"

#include <jansson.h>

enum { INDEX_MAX_BYTES = 128 << 20 };

typedef struct {
    const char *folder;
    const char *prefix;  /* such as "model.layers.3.mlp." */
    size_t layer_length; /* of its part up to the layer's number and the dot after that */
    Message *files;
    size_t file_count;
    const Tensor **tensors;
    json_t *places; /* from a name without the prefix to its index in `tensors` */
    Arena arena;
} Shards;

/* Close it in either case. */
bool shards_open(Shards *shards, const char *folder, int layer, Error *error);
void shards_close(Shards *shards);
/* By its name without the prefix; NULL if there is none. */
const Tensor *shards_find(const Shards *shards, const char *format, ...) PRINTF_LIKE(2, 3);
/* The first whose name, without the prefix, contains the word. */
const Tensor *shards_find_word(const Shards *shards, const char *word);
