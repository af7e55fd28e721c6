#include "cases/checkpoint/checkpoint_matrix.h"

#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/tensor_types.h"

#include <string.h>

static Grid grid_of(const NamedMatrix *named, const Tensor *tensor, int rows, int columns) {
    return (Grid){tensor, named->count, named->index, rows, columns, named->transposed, PACK_NONE, 0};
}

/* compressed-tensors and GPTQ pack along the row, and AWQ across rows. Others store bytes as the protocol does. */
static bool codes_fit(StoredMatrix *stored, const NamedMatrix *named) {
    const Format *format = stored->format;
    DType type = named->codes->dtype;
    Grid *codes = &stored->codes;
    *codes = grid_of(named, named->codes, named->rows, named->columns);
    codes->bits = ELEMENTS[format->code].bits;
    if (named->columns % format->multiple || (format->block && named->first_column % format->block))
        return false;
    if (type == DTYPE_I32 && element_is_integer(format->code)) {
        codes->packing = PACK_COLUMNS;
        if (!grid_fits(codes) && named->is_qweight)
            codes->packing = PACK_AWQ_ROWS;
        /* Quark packs into a tensor called "weight", in orders that its config chooses. */
        return grid_fits(codes) && (named->is_qweight || strstr(named->codes->name, "weight_packed"));
    }
    if (codes->bits >= 8)
        return type == element_dtype(format->code) && grid_fits(codes);
    codes->columns = (int)weight_row_bytes(format, named->columns);
    return (type == DTYPE_U8 || type == DTYPE_I8) && !element_is_integer(format->code) && grid_fits(codes);
}

static bool scales_fit(StoredMatrix *stored, const NamedMatrix *named) {
    const Format *format = stored->format;
    const Tensor *scales = named->scales;
    stored->scales =
        grid_of(named, scales, CEIL_DIV(named->rows, format->block_rows), weight_row_scales(format, named->columns));
    if (!scales || !format_is_scaled(format))
        return !scales && !format_is_scaled(format);
    bool is_e8m0 = scales->dtype == DTYPE_U8 || scales->dtype == DTYPE_F8_E8M0;
    bool type_fits = format_is_mx(format)       ? is_e8m0
                     : format->has_tensor_scale ? scales->dtype == element_dtype(format->scale)
                                                : is_e8m0 || tensor_is_real(scales);
    bool cuts_blocks = format->block_rows > 1 && format->block_rows != ALL_ROWS &&
                       (named->row_step > 1 || named->first_row % format->block_rows);
    return type_fits && !cuts_blocks && format->has_tensor_scale == (named->tensor_scale != NULL) &&
           grid_fits(&stored->scales);
}

/* Packed codes are unsigned, so a symmetric format may come with zero points that all lie in the middle. */
static bool zeros_fit(StoredMatrix *stored, const NamedMatrix *named) {
    const Format *format = stored->format;
    bool is_packed = stored->codes.packing != PACK_NONE;
    if (!named->zeros || !element_is_integer(format->code))
        return !format->has_zeros;
    Grid *zeros = &stored->zeros;
    *zeros = stored->scales;
    zeros->tensor = named->zeros;
    zeros->bits = stored->codes.bits;
    zeros->packing = stored->codes.packing == PACK_COLUMNS ? PACK_ROWS : stored->codes.packing;
    if (!grid_fits(zeros) || format->has_zeros)
        return grid_fits(zeros);
    int middle = is_packed ? (1 << (zeros->bits - 1)) - stored->zero_excess : 0;
    const uint8_t *bytes = named->zeros->data;
    return bytes[0] == (zeros->bits == 4 ? middle * 0x11 : middle) &&
           !memcmp(bytes, bytes + 1, tensor_bytes(named->zeros) - 1);
}

/* How many of the codes, the scales and the zero points fit, in that order. */
static int try_format(StoredMatrix *stored, const NamedMatrix *named, const Model *model, const Format *format) {
    *stored = (StoredMatrix){.format = format,
                             .first_row = named->first_row,
                             .row_step = named->row_step,
                             .first_column = named->first_column};
    if (!codes_fit(stored, named))
        return 0;
    stored->zero_excess = named->is_qweight && stored->codes.packing == PACK_COLUMNS && !model->zeros_are_exact;
    return !scales_fit(stored, named) ? 1 : !zeros_fit(stored, named) ? 2 : 3;
}

static bool find_format(StoredMatrix *stored, const NamedMatrix *named, const Model *model, const Format *likely,
                        Error *error) {
    int furthest = try_format(stored, named, model, likely);
    for (const Format *format = WEIGHT_FORMATS; format->name && furthest < 3; format++) {
        /* Only the config can tell the two kinds of six bits apart. */
        int reached = ELEMENTS[format->code].bits == 6 ? 0 : try_format(stored, named, model, format);
        furthest = MAX(furthest, reached);
    }
    if (furthest == 0)
        return tensor_mismatch(named->codes, error,
                               "%d rows of %d values%s, by config.json, in a format of `moecheck list weights`",
                               named->rows, named->columns, named->count > 1 ? " for each expert" : "");
    if (furthest == 1 && !named->scales)
        return FAIL(error, "tensor '%s' is quantised, but has no scales beside it", named->codes->name);
    if (furthest == 1)
        return tensor_mismatch(named->scales, error,
                               "scales for %d rows of %d values, as a format of `moecheck list weights` has them",
                               named->rows, named->columns);
    return furthest == 3 ||
           FAIL(
               error,
               "tensor '%s' lacks its zero points, or has them in a way that no format of `moecheck list weights` does",
               named->codes->name);
}

static bool read_scale(const Tensor *tensor, const NamedMatrix *named, float *scale, Error *error) {
    if (!tensor)
        return true;
    if (!tensor_is_real(tensor) || tensor_elements(tensor) != (size_t)named->count)
        return tensor_mismatch(tensor, error, "one real number%s", named->count > 1 ? " for each expert" : "");
    double value = tensor_value(tensor, (size_t)named->index);
    *scale = (float)(named->scales_divide ? 1 / value : value);
    return true;
}

static bool check_column_order(const Tensor *groups, int block, Error *error) {
    for (size_t i = 0; groups && block && i < tensor_elements(groups); i++)
        if (!tensor_is_whole(groups) || (size_t)(int64_t)tensor_value(groups, i) != i / (size_t)block)
            return FAIL(error, "tensor '%s' reorders the columns (desc_act), which moecheck has no format for",
                        groups->name);
    return true;
}

static bool find_matrix(StoredMatrix *stored, const NamedMatrix *named, const Model *model, const Format *likely,
                        Error *error) {
    if (!find_format(stored, named, model, likely, error))
        return false;
    const Tensor *bias = named->bias;
    stored->bias = (Grid){bias, named->count, named->index, named->rows, 1, false, PACK_NONE, 0};
    if (model->bias != (bias != NULL))
        return FAIL(error, "tensor '%s' has %s bias beside it, which is unlike this model_type", named->codes->name,
                    bias ? "a" : "no");
    if (bias && !(tensor_is_real(bias) && grid_fits(&stored->bias)))
        return tensor_mismatch(bias, error, "%d real numbers%s", named->rows,
                               named->count > 1 ? " for each expert" : "");
    return check_column_order(named->column_groups, stored->format->block, error) &&
           read_scale(named->tensor_scale, named, &stored->tensor_scale, error) &&
           read_scale(named->input_scale, named, &stored->input_scale, error);
}

static bool find_matrices(StoredMatrix stored[3], const NamedMatrix named[3], bool transposed, const Model *model,
                          const Format *likely, Error *error) {
    for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix++) {
        NamedMatrix turned = named[matrix];
        turned.transposed |= transposed || turned.is_qweight;
        if (turned.codes && !find_matrix(&stored[matrix], &turned, model, likely, error))
            return false;
        likely = stored[MATRIX_GATE].format;
    }
    return true;
}

bool stored_expert_find(StoredMatrix stored[3], const Shards *shards, const Model *model, int expert,
                        const Format *likely, Error *error) {
    NamedMatrix named[3] = {0};
    for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix += model->gating.glu->gated ? 1 : 2)
        if (!named_matrix_find(&named[matrix], shards, model, expert, matrix, error))
            return false;
    /* A bare parameter may be stored either way. A linear layer's weight is, only when it is stacked. A fused gate and
     * up and a down are never both square, so at most one way fits all of an expert. */
    Error unused;
    bool may_turn = named->count > 1 || !strstr(named->codes->name, ".weight");
    return find_matrices(stored, named, false, model, likely, error) ||
           (may_turn && find_matrices(stored, named, true, model, likely, &unused));
}

static int stored_row(const StoredMatrix *stored, int row) {
    return stored->first_row + row * stored->row_step;
}

static void read_codes(const StoredMatrix *stored, int row, int column, int columns, uint8_t *codes) {
    const Format *format = stored->format;
    const Grid *grid = &stored->codes;
    size_t bytes = weight_row_bytes(format, columns), size = dtype_size(grid->tensor->dtype);
    int first = (int)(weight_row_bytes(format, column) / size);
    if (grid->packing != PACK_NONE) {
        unsigned offset = format->has_zeros ? 0 : 1U << (grid->bits - 1);
        memset(codes, 0, bytes);
        for (int i = 0; i < columns; i++)
            pack_code(format->code, codes, (size_t)i, grid_field(grid, row, column + i) ^ offset);
    } else if (grid->transposed) {
        const uint8_t *from = grid_element(grid, row, first);
        for (size_t done = 0; done < bytes; done += size)
            memcpy(codes + done, from + done * (size_t)grid->rows, size);
    } else {
        memcpy(codes, grid_element(grid, row, first), bytes);
    }
}

static int first_block(const StoredMatrix *stored, WeightWindow window) {
    return stored->format->block ? (stored->first_column + window.column) / stored->format->block : 0;
}

void stored_matrix_read(const StoredMatrix *stored, WeightWindow window, uint8_t *codes, float *scales) {
    const Format *format = stored->format;
    int blocks = weight_row_scales(format, window.columns), first = first_block(stored, window);
    for (int r = 0; r < window.rows; r++, codes += weight_row_bytes(format, window.columns)) {
        int row = stored_row(stored, window.row + r);
        read_codes(stored, row, stored->first_column + window.column, window.columns, codes);
        for (int i = 0; i < blocks; i++)
            *scales++ =
                stored->scales.tensor ? (float)grid_real(&stored->scales, row / format->block_rows, first + i) : 1;
    }
}

void stored_matrix_read_part(const StoredMatrix *stored, WeightPart part, WeightWindow window, float *values) {
    if (part == PART_TENSOR_SCALE) {
        *values = stored->tensor_scale;
        return;
    }
    int blocks = weight_row_scales(stored->format, window.columns), first = first_block(stored, window);
    for (int r = 0; r < window.rows; r++) {
        int row = stored_row(stored, window.row + r);
        if (part == PART_BIAS)
            *values++ = (float)grid_real(&stored->bias, row, 0);
        for (int i = 0; part == PART_ZEROS && i < blocks; i++)
            *values++ = (float)((grid_field(&stored->zeros, row, first + i) + stored->zero_excess) %
                                (1U << stored->zeros.bits));
    }
}
