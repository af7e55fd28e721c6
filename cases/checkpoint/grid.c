#include "cases/checkpoint/grid.h"

#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"

#include <string.h>

static int rows_in_word(const Grid *grid) {
    return grid->packing >= PACK_ROWS ? 32 / grid->bits : 1;
}

static int columns_in_word(const Grid *grid) {
    return grid->packing == PACK_COLUMNS ? 32 / grid->bits : 1;
}

bool grid_fits(const Grid *grid) {
    size_t rows = CEIL_DIV(grid->rows, rows_in_word(grid)), columns = CEIL_DIV(grid->columns, columns_in_word(grid));
    return (grid->packing == PACK_NONE || grid->tensor->dtype == DTYPE_I32) &&
           tensor_has_rows(grid->tensor, grid->count * (grid->transposed ? columns : rows),
                           grid->transposed ? rows : columns);
}

static size_t place(const Grid *grid, int row, int column) {
    size_t rows = CEIL_DIV(grid->rows, rows_in_word(grid)), columns = CEIL_DIV(grid->columns, columns_in_word(grid));
    row /= rows_in_word(grid), column /= columns_in_word(grid);
    return grid->index * rows * columns + (grid->transposed ? column * rows + row : row * columns + column);
}

const uint8_t *grid_element(const Grid *grid, int row, int column) {
    return (const uint8_t *)grid->tensor->data + place(grid, row, column) * dtype_size(grid->tensor->dtype);
}

double grid_real(const Grid *grid, int row, int column) {
    return tensor_value(grid->tensor, place(grid, row, column));
}

unsigned grid_field(const Grid *grid, int row, int column) {
    uint32_t word;
    memcpy(&word, grid_element(grid, row, column), sizeof word);
    int fields = 32 / grid->bits, field = (grid->packing == PACK_COLUMNS ? column : row) % fields;
    if (grid->packing == PACK_AWQ_ROWS)
        field = field / 2 + field % 2 * fields / 2;
    return word >> field * grid->bits & ((1U << grid->bits) - 1);
}
