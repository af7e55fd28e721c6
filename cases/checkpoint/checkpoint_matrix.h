/* Where one expert's matrix lies in a checkpoint, under any of the naming schemes, and how to read it. */
#pragma once

#include "cases/checkpoint/checkpoint_shards.h"
#include "cases/models.h"

typedef struct {
    const Tensor *codes, *scales, *bias, *input_scale; /* all but `codes` may be NULL */
    const Format *format;
    int rows, columns; /* of the whole tensor, which may hold several matrices */
    /* Element [r,c] of the matrix is element [first_row + r·row_step, first_column + c] of the tensor. */
    int first_row, row_step, first_column;
} StoredMatrix;

/* Shared experts are numbered after the routed ones. Where a shape fits several formats, `likely` is preferred. */
bool stored_matrix_find(StoredMatrix *stored, const Shards *shards, const Model *model, int expert, Matrix matrix,
                        const Format *likely, Error *error);

/* As WeightSource's two functions. */
void stored_matrix_read(const StoredMatrix *stored, WeightWindow window, uint8_t *codes, float *scales);
void stored_matrix_read_bias(const StoredMatrix *stored, WeightWindow window, float *bias);
