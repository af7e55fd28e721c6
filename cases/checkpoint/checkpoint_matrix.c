#include "cases/checkpoint/checkpoint_matrix.h"

#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"

#include <limits.h>
#include <string.h>

/* Indexed by Matrix. */
static const char *const PROJECTIONS[] = {"gate_proj", "up_proj", "down_proj"}, *const NUMBERED[] = {"w1", "w3", "w2"},
                         *const FUSED[] = {"gate_up_proj", "gate_up_proj", "down_proj"};

/* For STEM.weight and the tensors beside it. */
static bool find_linear(StoredMatrix *stored, const Shards *shards, const char *owner, const char *projection) {
    static const char *const scale_names[] = {"weight_scale", "weight_scale_inv", "scale", "weight_quantizer.scale"};
    if (!(stored->codes = shards_find(shards, "%s.%s.weight", owner, projection)))
        return false;
    for (size_t i = 0; i < COUNT_OF(scale_names) && !stored->scales; i++)
        stored->scales = shards_find(shards, "%s.%s.%s", owner, projection, scale_names[i]);
    stored->bias = shards_find(shards, "%s.%s.bias", owner, projection);
    stored->input_scale = shards_find(shards, "%s.%s.input_scale", owner, projection);
    return true;
}

static bool find_separate(StoredMatrix *stored, const Shards *shards, const char *owner, Matrix matrix) {
    return find_linear(stored, shards, owner, PROJECTIONS[matrix]) ||
           find_linear(stored, shards, owner, NUMBERED[matrix]);
}

/* gpt-oss, the one model with biases, interleaves gate and up rows. Others put all the gate's rows first. */
static void select_half(StoredMatrix *stored, const Model *model, Matrix matrix) {
    if (matrix == MATRIX_DOWN)
        return;
    stored->first_row = matrix == MATRIX_GATE ? 0 : model->bias ? 1 : stored->rows;
    stored->row_step = model->bias ? 2 : 1;
    stored->rows *= 2;
}

static bool find_routed(StoredMatrix *stored, const Shards *shards, const Model *model, int expert, Matrix matrix,
                        Error *error) {
    char owner[32];
    snprintf(owner, sizeof owner, "experts.%d", expert);
    if (find_separate(stored, shards, owner, matrix))
        return true;
    select_half(stored, model, matrix);
    if (find_linear(stored, shards, owner, FUSED[matrix]))
        return true;
    if (!(stored->codes = shards_find(shards, "experts.%s_blocks", FUSED[matrix])))
        return FAIL(error, "no tensor '%s%s.%s.weight', under this or any other name that moecheck knows",
                    shards->prefix, owner, PROJECTIONS[matrix]);
    if ((int64_t)stored->rows * model->router.experts > INT_MAX)
        return FAIL(error, "tensor '%s' would have more than 2^31 rows", stored->codes->name);
    stored->scales = shards_find(shards, "experts.%s_scales", FUSED[matrix]);
    stored->bias = shards_find(shards, "experts.%s_bias", FUSED[matrix]);
    stored->first_row += expert * stored->rows;
    stored->rows *= model->router.experts;
    return true;
}

/* Several shared experts are stored as one wide one. */
static bool find_shared(StoredMatrix *stored, const Shards *shards, const Model *model, int index, Matrix matrix,
                        Error *error) {
    bool down = matrix == MATRIX_DOWN;
    *(down ? &stored->columns : &stored->rows) *= model->shared;
    *(down ? &stored->first_column : &stored->first_row) = index * model->intermediate;
    return find_separate(stored, shards, "shared_experts", matrix) ||
           find_separate(stored, shards, "shared_expert", matrix) ||
           FAIL(error, "no tensor '%sshared_experts.%s.weight', although config.json has a shared expert",
                shards->prefix, PROJECTIONS[matrix]);
}

static int rows_per_scale(const StoredMatrix *stored, const Format *format) {
    return format == WEIGHTS_FP8_TENSOR ? stored->rows : format == WEIGHTS_FP8_BLOCK ? FP8_BLOCK : 1;
}

static bool codes_fit(const StoredMatrix *stored, const Format *format) {
    DType type = stored->codes->dtype;
    bool type_fits = format == WEIGHTS_MXFP4  ? type == DTYPE_U8 || type == DTYPE_I8
                     : format == WEIGHTS_BF16 ? type == DTYPE_BF16
                                              : type == DTYPE_F8_E4M3;
    return type_fits && tensor_has_rows(stored->codes, (size_t)stored->rows,
                                        weight_row_bytes(format, stored->columns) / dtype_size(type));
}

static bool scales_fit(const StoredMatrix *stored, const Format *format) {
    const Tensor *scales = stored->scales;
    if (!scales || format == WEIGHTS_BF16)
        return !scales && format == WEIGHTS_BF16;
    int block = format->block;
    bool is_e8m0 = scales->dtype == DTYPE_U8 || scales->dtype == DTYPE_F8_E8M0;
    if (block == MX_BLOCK ? !is_e8m0 || stored->columns % block : !is_e8m0 && !tensor_is_real(scales))
        return false;
    return (!block || stored->first_column % block == 0) &&
           tensor_has_rows(scales, (size_t)CEIL_DIV(stored->rows, rows_per_scale(stored, format)),
                           (size_t)weight_row_scales(format, stored->columns));
}

static bool find_format(StoredMatrix *stored, const Format *likely, Error *error) {
    const Format *const formats[] = {likely,        WEIGHTS_MXFP4,      WEIGHTS_BF16,       WEIGHTS_FP8_BLOCK,
                                     WEIGHTS_MXFP8, WEIGHTS_FP8_TENSOR, WEIGHTS_FP8_CHANNEL};
    bool any_codes_fit = false;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        stored->format = formats[i];
        any_codes_fit |= codes_fit(stored, formats[i]);
        if (codes_fit(stored, formats[i]) && scales_fit(stored, formats[i]))
            return true;
    }
    if (!any_codes_fit)
        return tensor_mismatch(stored->codes, error, "%d rows of %d values, by config.json, in BF16, F8_E4M3 or MXFP4",
                               stored->rows, stored->columns);
    if (!stored->scales)
        return FAIL(error, "tensor '%s' is quantised, but has no scales beside it", stored->codes->name);
    return tensor_mismatch(stored->scales, error,
                           "scales for %d rows of %d values: E8M0 for each 32, or with FP8 weights one for the "
                           "tensor, each row or each 128x128 block",
                           stored->rows, stored->columns);
}

bool stored_matrix_find(StoredMatrix *stored, const Shards *shards, const Model *model, int expert, Matrix matrix,
                        const Format *likely, Error *error) {
    bool down = matrix == MATRIX_DOWN;
    int shared_index = expert - model->router.experts;
    *stored = (StoredMatrix){.rows = down ? model->hidden : model->intermediate,
                             .columns = down ? model->intermediate : model->hidden,
                             .row_step = 1};
    bool found = shared_index < 0 ? find_routed(stored, shards, model, expert, matrix, error)
                                  : find_shared(stored, shards, model, shared_index, matrix, error);
    if (!found || !find_format(stored, likely, error))
        return false;
    const Tensor *bias = stored->bias, *input_scale = stored->input_scale;
    if (model->bias != (bias != NULL))
        return FAIL(error, "tensor '%s' has %s bias beside it, which is unlike this model_type", stored->codes->name,
                    bias ? "a" : "no");
    if (bias && !(tensor_is_real(bias) && tensor_elements(bias) == (size_t)stored->rows))
        return tensor_mismatch(bias, error, "%d real numbers", stored->rows);
    if (input_scale && !(tensor_is_real(input_scale) && tensor_elements(input_scale) == 1))
        return tensor_mismatch(input_scale, error, "one real number");
    return true;
}

static size_t stored_row(const StoredMatrix *stored, int row) {
    return (size_t)stored->first_row + (size_t)row * (size_t)stored->row_step;
}

void stored_matrix_read(const StoredMatrix *stored, WeightWindow window, uint8_t *codes, float *scales) {
    const Format *format = stored->format;
    int column = stored->first_column + window.column, block = format->block;
    size_t bytes = weight_row_bytes(format, window.columns), stride = weight_row_bytes(format, stored->columns);
    size_t scale_count = (size_t)weight_row_scales(format, window.columns);
    size_t scale_stride = (size_t)weight_row_scales(format, stored->columns);
    const uint8_t *first = (const uint8_t *)stored->codes->data + weight_row_bytes(format, column);
    for (int r = 0; r < window.rows; r++, codes += bytes, scales += scale_count) {
        size_t row = stored_row(stored, window.row + r);
        size_t first_scale = row / (size_t)rows_per_scale(stored, format) * scale_stride + (block ? column / block : 0);
        memcpy(codes, first + row * stride, bytes);
        for (size_t i = 0; i < scale_count; i++)
            scales[i] = stored->scales ? (float)tensor_value(stored->scales, first_scale + i) : 1;
    }
}

void stored_matrix_read_bias(const StoredMatrix *stored, WeightWindow window, float *bias) {
    for (int r = 0; r < window.rows; r++)
        bias[r] = (float)tensor_value(stored->bias, stored_row(stored, window.row + r));
}
