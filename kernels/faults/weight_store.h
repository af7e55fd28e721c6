/* A rank's right weights with random access, for faults that read them from the wrong place. A matrix is fetched from
 * the layer's source when it is first asked for. Any thread may ask. */
#pragma once

#include "ref/layer/layer.h"

#include <stdatomic.h>

typedef struct {
    const uint8_t *codes; /* [rows][row_bytes] */
    const float *scales;  /* [rows][row_scales] */
    const float *bias;    /* [rows] */
    int row_bytes, row_scales;
} StoredMatrix;

typedef struct {
    Layer layer;
    _Atomic(const StoredMatrix *) *matrices; /* [experts][3] */
    size_t bytes;
    Arena arena; /* `failed` once a matrix did not fit in memory */
} WeightStore;

bool weight_store_open(WeightStore *store, const Layer *layer, Error *error);
/* NULL if the layer has no such matrix, or memory ran out. */
const StoredMatrix *weight_store_get(WeightStore *store, int expert, Matrix matrix);
/* Forgets every matrix if they take more than `max_bytes` together. No other thread may be reading. */
void weight_store_trim(WeightStore *store, size_t max_bytes);
/* Safe on {0}. */
void weight_store_close(WeightStore *store);
