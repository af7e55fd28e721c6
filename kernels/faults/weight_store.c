#include "kernels/faults/weight_store.h"

#include <stdlib.h>

enum { MATRICES = MATRIX_DOWN + 1 };

bool weight_store_open(WeightStore *store, const Layer *layer, Error *error) {
    *store = (WeightStore){.layer = *layer};
    store->matrices = calloc((size_t)layer->experts * MATRICES, sizeof *store->matrices);
    return store->matrices || FAIL_NO_MEMORY(error);
}

static const StoredMatrix *fetch(WeightStore *store, int expert, Matrix matrix) {
    const Layer *layer = &store->layer;
    const Format *format = layer_expert_format(layer, expert);
    int rows = layer_matrix_rows(layer, matrix), columns = layer_matrix_columns(layer, matrix);
    int row_bytes = (int)weight_row_bytes(format, columns), row_scales = weight_row_scales(format, columns);
    StoredMatrix *stored = ARENA_NEW(&store->arena, StoredMatrix, 1);
    uint8_t *codes = ARENA_NEW(&store->arena, uint8_t, (size_t)rows * row_bytes);
    float *scales = ARENA_NEW(&store->arena, float, (size_t)rows *row_scales);
    float *bias = ARENA_NEW(&store->arena, float, rows);
    if (store->arena.failed)
        return NULL;
    layer_read_weights(layer, expert, matrix, 0, rows, codes, scales);
    layer_read_bias(layer, expert, matrix, 0, rows, bias);
    store->bytes += (size_t)rows * (row_bytes + row_scales * sizeof *scales);
    *stored = (StoredMatrix){codes, scales, bias, row_bytes, row_scales};
    return stored;
}

const StoredMatrix *weight_store_get(WeightStore *store, int expert, Matrix matrix) {
    size_t slot = (size_t)expert * MATRICES + matrix;
    if (!store->matrices[slot] && layer_has_matrix(&store->layer, matrix)) {
#pragma omp critical(weight_store)
        if (!store->matrices[slot])
            store->matrices[slot] = fetch(store, expert, matrix);
    }
    return store->matrices[slot];
}

void weight_store_trim(WeightStore *store, size_t max_bytes) {
    if (store->bytes <= max_bytes)
        return;
    for (int slot = 0; slot < store->layer.experts * MATRICES; slot++)
        store->matrices[slot] = NULL;
    arena_free(&store->arena);
    store->bytes = 0;
}

void weight_store_close(WeightStore *store) {
    free((void *)store->matrices);
    arena_free(&store->arena);
    *store = (WeightStore){0};
}
