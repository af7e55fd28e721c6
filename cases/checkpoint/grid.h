/* A matrix of codes, scales or zero points within a tensor, which may stack several, transpose them, and pack small
 * integers into its 32-bit words. */
#pragma once

#include "base/message/message.h"

/* Which neighbours share a word, from its low bits up. AWQ's are rows 0, 2, 4, 6, 1, 3, 5, 7. */
typedef enum { PACK_NONE, PACK_COLUMNS, PACK_ROWS, PACK_AWQ_ROWS } Packing;

typedef struct {
    const Tensor *tensor;
    int count, index; /* how many matrices are stacked, and which of them this is */
    int rows, columns;
    bool transposed;
    Packing packing;
    int bits; /* of a packed integer */
} Grid;

/* Whether the tensor has this shape. The functions below need that. */
bool grid_fits(const Grid *grid);
/* For a grid with no packing: where an element lies, and its value as by tensor_value. */
const uint8_t *grid_element(const Grid *grid, int row, int column);
double grid_real(const Grid *grid, int row, int column);
/* For a grid with a packing. */
unsigned grid_field(const Grid *grid, int row, int column);
