#include "kernels/faults/misread.h"

#include "kernels/layouts/offsets.h"

static const struct {
    int rows, columns;
} TILES[] = {[TILING_PLAIN] = {1, 1},  [TILING_CDNA4] = {32, 8},   [TILING_N32K4] = {32, 4},
             [TILING_N32K8] = {32, 8}, [TILING_N128K4] = {128, 4}, [TILING_WEIGHTS] = {16, 16}};

static size_t tiled_offset(Tiling tiling, size_t row, size_t column, size_t columns) {
    switch (tiling) {
    case TILING_CDNA4: return layout_offset_s950(row, column, columns);
    case TILING_N32K4: return layout_offset_s1250(row, column, columns, 4);
    case TILING_N32K8: return layout_offset_s1250(row, column, columns, 8);
    case TILING_N128K4: return layout_offset_s1250_tk(row, column, columns);
    case TILING_WEIGHTS: return layout_offset_w16(row, column, columns);
    default: return row * columns + column;
    }
}

static int order_run(RowOrder order, int channels) {
    return order == ORDER_HALVES ? channels : order == ORDER_PAIRS ? 1 : 16;
}

int joined_row(WeightRow at, RowOrder order, int channels) {
    if (at.matrix == MATRIX_DOWN)
        return at.row;
    return (int)layout_interleaved_row(at.row, at.matrix == MATRIX_UP, order_run(order, channels));
}

bool unjoin_row(WeightRow *at, int joined, RowOrder order, int channels, const Layer *layer) {
    at->row = joined;
    if (at->matrix != MATRIX_DOWN) {
        int run = order_run(order, channels);
        at->matrix = joined / run % 2 ? MATRIX_UP : MATRIX_GATE;
        at->row = joined / (2 * run) * run + joined % run;
    }
    return at->row < layer_matrix_rows(layer, at->matrix);
}

static int row_length(const Layer *layer, int size, bool of_scales) {
    return of_scales ? weight_row_scales(layer->weights, size) : (int)weight_row_bytes(layer->weights, size);
}

void misread_init(Misread *misread, const Layer *layer, Arrangement stored, Arrangement read, int align,
                  bool of_scales) {
    *misread = (Misread){stored, read, layer, .channels = ROUND_UP(layer->intermediate, align)};
    int width = MAX(TILES[stored.tiling].columns, TILES[read.tiling].columns);
    for (int gemm = 0; gemm < 2; gemm++) {
        int size = gemm ? layer->intermediate : layer->hidden;
        misread->columns[gemm] = row_length(layer, size, of_scales);
        misread->padded_columns[gemm] = ROUND_UP(row_length(layer, ROUND_UP(size, align), of_scales), width);
    }
    int rows = TILES[stored.tiling].rows, columns = TILES[stored.tiling].columns;
    for (int cell = 0; cell < rows * columns; cell++)
        misread->cells[tiled_offset(stored.tiling, cell / columns, cell % columns, columns)] = (uint16_t)cell;
}

bool misread_locate(const Misread *misread, WeightRow *at, int *column) {
    bool down = at->matrix == MATRIX_DOWN;
    unsigned columns = misread->padded_columns[down];
    unsigned offset =
        tiled_offset(misread->read.tiling, joined_row(*at, misread->read.order, misread->channels), *column, columns);

    unsigned height = TILES[misread->stored.tiling].rows, width = TILES[misread->stored.tiling].columns;
    unsigned stripe = offset / (height * columns), within = offset % (height * columns);
    unsigned cell = misread->cells[within % (height * width)];
    *column = (int)(within / (height * width) * width + cell % width);
    return *column < misread->columns[down] && unjoin_row(at, (int)(stripe * height + cell / width),
                                                          misread->stored.order, misread->channels, misread->layer);
}
