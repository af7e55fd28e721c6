/* Which tensors hold an expert's matrices, under any of the naming schemes. */
#pragma once

#include "cases/checkpoint/checkpoint_shards.h"
#include "cases/models.h"

typedef struct {
    const Tensor *codes; /* the rest may be NULL */
    const Tensor *scales, *zeros, *bias, *column_groups;
    const Tensor *tensor_scale, *input_scale;
    bool scales_divide; /* those two are stored as reciprocals */
    bool is_qweight;    /* as AWQ and GPTQ store it */
    int count, index;   /* how many experts are stacked, and which this is */
    bool transposed;    /* by its name alone */
    int rows, columns;  /* of one expert's part of the tensor, which may hold several matrices */
    /* Element [r,c] of the matrix is element [first_row + r·row_step, first_column + c] of that. */
    int first_row, row_step, first_column;
} NamedMatrix;

/* Shared experts are numbered after the routed ones. */
bool named_matrix_find(NamedMatrix *named, const Shards *shards, const Model *model, int expert, Matrix matrix,
                       Error *error);
