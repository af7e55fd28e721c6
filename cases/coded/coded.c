#include "cases/coded/coded.h"

#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/tensor_types.h"

#include <unistd.h>

static size_t scale_rows(const Coded *coded, const Format *format) {
    return CEIL_DIV((size_t)coded->rows, format->block_rows);
}

static bool is_one_for_each_matrix(const Coded *coded, const Tensor *tensor) {
    size_t count = tensor_elements(tensor), experts = (size_t)coded->experts;
    return count == 1 || count == experts || count == experts * coded->matrices;
}

static bool has_scale_shape(const Coded *coded, const Format *format, const Tensor *tensor) {
    size_t rows = coded->matrices * scale_rows(coded, format), columns = weight_row_scales(format, coded->columns);
    if (format->block_rows == ALL_ROWS)
        return is_one_for_each_matrix(coded, tensor);
    /* The last size tells scales from their transpose. */
    size_t last = tensor_columns(tensor);
    return tensor_elements(tensor) == coded->experts * rows * columns &&
           (last == columns || last == rows * columns || (columns == 1 && last == (size_t)coded->rows) ||
            !format->block);
}

static bool has_scale_type(const Format *format, const Tensor *scales) {
    if (format_is_mx(format))
        return scales->dtype == DTYPE_U8 || scales->dtype == DTYPE_F8_E8M0;
    return format->has_tensor_scale ? scales->dtype == DTYPE_F8_E4M3 : tensor_is_real(scales);
}

bool coded_fits(Coded *coded, const Format *format) {
    const Tensor *codes = coded->codes, *scales = coded->scales;
    bool is_fnuz = codes->dtype == DTYPE_F8_E4M3FNUZ && format->code == ELEMENT_E4M3FN;
    size_t row_bytes = weight_row_bytes(format, coded->columns);
    coded->format = *format;
    if (is_fnuz) {
        coded->format.code = ELEMENT_E4M3FNUZ;
        coded->format.fast = FAST_NONE;
    }
    return (is_fnuz || codes->dtype == element_dtype(format->code)) && coded->columns % format->multiple == 0 &&
           tensor_columns(codes) * dtype_size(codes->dtype) == row_bytes &&
           tensor_bytes(codes) == row_bytes * coded->rows * coded->matrices * coded->experts &&
           format_is_scaled(format) == (scales != NULL) && format->has_zeros == (coded->zeros != NULL) &&
           format->has_tensor_scale == (coded->tensor_scale != NULL) &&
           (!scales || (has_scale_type(format, scales) && has_scale_shape(coded, format, scales))) &&
           (!coded->zeros || (coded->zeros->dtype == DTYPE_U8 && has_scale_shape(coded, format, coded->zeros))) &&
           (!coded->tensor_scale ||
            (tensor_is_real(coded->tensor_scale) && is_one_for_each_matrix(coded, coded->tensor_scale)));
}

/* Blocks that are larger than a matrix are all alike. */
static bool gives_same_values(const Coded *coded, const Format *a, const Format *b) {
    return a->code == b->code && scale_rows(coded, a) == scale_rows(coded, b) &&
           weight_row_scales(a, coded->columns) == weight_row_scales(b, coded->columns);
}

static bool all_fit(Coded *parts, int count, const Format *format) {
    for (int i = 0; i < count; i++)
        if (!coded_fits(&parts[i], format))
            return false;
    return format != ACTIVATIONS_AUTO;
}

static bool refuse(const Coded *coded, const Format *named, Error *error) {
    Text text = {0};
    const Tensor *tensors[] = {coded->codes, coded->scales, coded->zeros, coded->tensor_scale};
    for (size_t i = 0; i < COUNT_OF(tensors); i++)
        if (tensors[i]) {
            text_printf(&text, "%s%s is ", i ? ", and " : "", tensors[i]->name);
            tensor_describe(tensors[i], &text);
        }
    error_format(error, "%s%s. That is %s%s with %d rows of %d values%s", text_string(&text),
                 coded->scales ? "" : ", with no scales", named ? "not " : "no format", named ? named->name : "",
                 coded->rows * coded->matrices, coded->columns, coded->experts > 1 ? " for each expert" : "");
    text_free(&text);
    return false;
}

bool coded_choose(Coded *parts, int count, const Format *table, const Format *named, const char *key,
                  const Format **found, Error *error) {
    const Format *nearest = named;
    *found = NULL;
    for (const Format *format = table; format->name; format++) {
        if (named && format != named)
            continue;
        nearest = !nearest && coded_fits(parts, format) ? format : nearest;
        if (!all_fit(parts, count, format))
            continue;
        for (int i = 0; *found && i < count; i++)
            if (!gives_same_values(&parts[i], *found, format))
                return FAIL(error, "%s could be %s or %s; give %s", parts[i].codes->name, (*found)->name, format->name,
                            key);
        *found = *found ? *found : format;
    }
    if (*found)
        return all_fit(parts, count, *found);
    return refuse(nearest && coded_fits(parts, nearest) ? &parts[count - 1] : parts, nearest, error);
}

/* Of a tensor that may have one value for each matrix, or fewer. */
static size_t shared_index(const Coded *coded, const Tensor *tensor, size_t matrix) {
    return matrix * tensor_elements(tensor) / ((size_t)coded->experts * coded->matrices);
}

static size_t scale_index(const Coded *coded, size_t matrix, int row, int column) {
    const Format *format = &coded->format;
    if (format->block_rows == ALL_ROWS)
        return shared_index(coded, coded->scales, matrix);
    return (matrix * scale_rows(coded, format) + row / format->block_rows) * weight_row_scales(format, coded->columns) +
           (format->block ? column / format->block : 0);
}

static void read_codes(const Coded *coded, size_t offset, size_t bytes, uint8_t *codes) {
    FarBytes *far = coded->far_codes;
    if (!far)
        memcpy(codes, (const uint8_t *)coded->codes->data + offset, bytes);
    else if (pread(far->descriptor, codes, bytes, far->offset + (off_t)offset) != (ssize_t)bytes)
        far->failed = true;
}

void coded_read(const Coded *coded, size_t matrix, WeightWindow window, uint8_t *codes, float *scales) {
    const Format *format = &coded->format;
    size_t bytes = weight_row_bytes(format, window.columns), stride = weight_row_bytes(format, coded->columns);
    size_t first = (matrix * coded->rows + window.row) * stride + weight_row_bytes(format, window.column);
    size_t rows_at_once = bytes == stride ? (size_t)window.rows : 1;
    for (size_t row = 0; row < (size_t)window.rows; row += rows_at_once)
        read_codes(coded, first + row * stride, rows_at_once * bytes, codes + row * bytes);
    int count = weight_row_scales(format, window.columns);
    for (int row = window.row; row < window.row + window.rows; row++, scales += count) {
        if (coded->scales)
            tensor_floats(coded->scales, scale_index(coded, matrix, row, window.column), count, scales);
        else
            *scales = 1;
    }
}

void coded_read_zeros(const Coded *coded, size_t matrix, WeightWindow window, float *zeros) {
    for (int row = window.row; row < window.row + window.rows; row++)
        for (int i = 0; i < weight_row_scales(&coded->format, window.columns); i++)
            *zeros++ = ((const uint8_t *)coded->zeros->data)[scale_index(coded, matrix, row, window.column) + i];
}

float coded_tensor_scale(const Coded *coded, size_t matrix) {
    const Tensor *tensor = coded->tensor_scale;
    return tensor ? (float)tensor_value(tensor, shared_index(coded, tensor, matrix)) : 1;
}

double coded_value(const Coded *coded, int row, int column) {
    Element element = coded->format.code;
    const uint8_t *codes = (const uint8_t *)coded->codes->data + row * weight_row_bytes(&coded->format, coded->columns);
    return element_decode(element, packed_code(element, codes, column)) *
           tensor_value(coded->scales, scale_index(coded, 0, row, column)) * coded_tensor_scale(coded, 0);
}
