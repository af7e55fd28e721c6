/* Splits a run among machines. The split depends on the rows alone, so every machine finds the same one. */
#pragma once

#include "cases/spec/spec.h"

typedef struct {
    int number, count; /* from 1; both 0 for a run that is not sharded */
} Shard;

/* "I/N". */
bool shard_parse(Shard *shard, const char *text, Error *error);
/* Keeps this shard's rows, in order. Shards get about the same cost; a case, and cases that share weights, stay whole.
 */
bool shard_keep(Shard shard, SpecList *rows, Error *error);
