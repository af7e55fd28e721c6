/* The format of an expert's matrices in a checkpoint, found from their tensors' types and shapes, and how to read them.
 */
#pragma once

#include "cases/checkpoint/checkpoint_names.h"
#include "cases/checkpoint/grid.h"

typedef struct {
    const Format *format;
    Grid codes, scales, zeros, bias;       /* all but `codes` may have no tensor */
    int zero_excess;                       /* what a stored zero point is short of the true one */
    float tensor_scale, input_scale;       /* 0 if there is none */
    int first_row, row_step, first_column; /* as in NamedMatrix */
} StoredMatrix;

/* `stored` is indexed by Matrix. Where a shape fits several formats, `likely` is preferred. */
bool stored_expert_find(StoredMatrix stored[3], const Shards *shards, const Model *model, int expert,
                        const Format *likely, Error *error);

/* As WeightSource's two functions. */
void stored_matrix_read(const StoredMatrix *stored, WeightWindow window, uint8_t *codes, float *scales);
void stored_matrix_read_part(const StoredMatrix *stored, WeightPart part, WeightWindow window, float *values);
