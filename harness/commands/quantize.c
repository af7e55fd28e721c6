#include "ref/format/quantize.h"
#include "base/message/message.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "harness/cli/command.h"
#include "ref/layer/layer.h"

#include <math.h>

typedef enum {
    FORMAT_MXFP4,
    FORMAT_MXFP8,
    FORMAT_FP8,
    FORMAT_FP8_TENSOR,
    FORMAT_FP8_TOKEN,
    FORMAT_FP8_CHANNEL,
    FORMAT_FP8_BLOCK
} Scheme;
static const char *const FORMAT_NAMES[] = {"mxfp4",     "mxfp8",       "fp8",       "fp8_tensor",
                                           "fp8_token", "fp8_channel", "fp8_block", NULL};

typedef enum { BLOCK_TENSOR, BLOCK_ROW, BLOCK_1X128, BLOCK_128X128 } Block;
static const char *const BLOCK_NAMES[] = {"tensor", "row", "1x128", "128x128", NULL};

typedef struct {
    int format, element, rule, ties, block;
    double max, scale;
    size_t rows, columns;
    const Tensor *input;
    float *values;
    Message in, out;
} Job;

static bool read_flags(Job *job, const Args *args, Error *error) {
    const char *format = NULL;
    if (!args_require(args, "format", &format, error) ||
        !args_choice(args, "format", FORMAT_NAMES, &job->format, error))
        return false;
    bool is_mx = job->format <= FORMAT_MXFP8;
    job->element = job->format == FORMAT_MXFP4 ? ELEMENT_E2M1 : ELEMENT_E4M3FN;
    job->rule = RULE_RCEIL;
    job->block = job->format == FORMAT_FP8_BLOCK   ? BLOCK_1X128
                 : job->format > FORMAT_FP8_TENSOR ? BLOCK_ROW
                                                   : BLOCK_TENSOR;
    if (!args_choice(args, "element", NAMES_OF(ELEMENTS), &job->element, error) ||
        !args_choice(args, "rule", SCALE_RULE_NAMES, &job->rule, error) ||
        !args_choice(args, "ties", TIES_NAMES, &job->ties, error) ||
        !args_choice(args, "block", BLOCK_NAMES, &job->block, error) || !args_positive(args, "max", &job->max, error) ||
        !args_positive(args, "scale", &job->scale, error))
        return false;
    if ((job->element == ELEMENT_E2M1) != (job->format == FORMAT_MXFP4) || ELEMENTS[job->element].bits > 8 ||
        job->element == ELEMENT_E8M0)
        return FAIL(error, "--element: %s cannot hold %s elements", FORMAT_NAMES[job->format],
                    ELEMENTS[job->element].name);
    if (job->rule == RULE_ANY || (!is_mx && job->rule != RULE_RCEIL))
        return FAIL(error, "--rule: %s cannot use '%s'", FORMAT_NAMES[job->format], SCALE_RULE_NAMES[job->rule]);
    if (is_mx && (args_has(args, "block") || args_has(args, "max") || args_has(args, "scale")))
        return FAIL(error, "--block, --max and --scale are for the fp8 formats");
    return true;
}

static bool read_input(Job *job, const char *path, Error *error) {
    if (!message_load(&job->in, path, error))
        return false;
    const Tensor *input = job->input = message_tensor(&job->in, "input");
    if (!input)
        return FAIL(error, "%s: there is no tensor 'input'", path);
    size_t count = tensor_elements(input);
    if (!input->rank || !count || !tensor_is_real(input))
        return FAIL(error, "%s: 'input' must be F32, BF16, F16 or F64 [rows, K] and not empty; it is %s", path,
                    dtype_name(input->dtype));
    job->columns = input->shape[input->rank - 1];
    job->rows = count / job->columns;
    if (job->format <= FORMAT_MXFP8 && job->columns % MX_BLOCK)
        return FAIL(error, "%s: the rows of 'input' have %zu values; MX formats need a multiple of 32", path,
                    job->columns);
    job->values = ARENA_NEW(&job->in.arena, float, count);
    if (!job->values)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        job->values[i] = (float)tensor_value(input, i);
        if (!isfinite(job->values[i]))
            return FAIL(error,
                        "%s: 'input' is %g at row %zu, column %zu; quantisers disagree on values that are not finite",
                        path, job->values[i], i / job->columns, i % job->columns);
    }
    return true;
}

/* A U8 tensor shaped like the input, but for its last size. */
static uint8_t *add_bytes(Job *job, const char *name, size_t last_size) {
    Tensor tensor = *job->input;
    uint8_t *bytes = ARENA_NEW(&job->out.arena, uint8_t, job->rows * last_size);
    tensor.name = name;
    tensor.dtype = DTYPE_U8;
    tensor.shape[tensor.rank - 1] = last_size;
    tensor.data = bytes;
    message_add(&job->out, tensor);
    return bytes;
}

static void quantize_mx(Job *job) {
    uint8_t *codes = add_bytes(job, "codes", job->format == FORMAT_MXFP4 ? job->columns / 2 : job->columns);
    uint8_t *scales = add_bytes(job, "scales", job->columns / MX_BLOCK);
    if (codes && scales)
        mx_quantize(job->values, job->rows * job->columns, job->element, job->rule, job->ties, codes, scales);
}

static void quantize_fp8(Job *job, bool power_of_two) {
    Fp8Scheme scheme = {.element = job->element,
                        .ties = job->ties,
                        .block_rows = job->block == BLOCK_TENSOR    ? job->rows
                                      : job->block == BLOCK_128X128 ? FP8_BLOCK
                                                                    : 1,
                        .block_columns = job->block >= BLOCK_1X128 ? FP8_BLOCK : job->columns,
                        .max = (float)(job->max > 0 ? job->max : ELEMENTS[job->element].max),
                        .least_amax = job->block >= BLOCK_1X128 ? 1e-10F : 0,
                        .static_scale = (float)job->scale,
                        .power_of_two = power_of_two};
    size_t rows = CEIL_DIV(job->rows, scheme.block_rows), columns = CEIL_DIV(job->columns, scheme.block_columns);
    uint8_t *codes = add_bytes(job, "codes", job->columns);
    float *scales = ARENA_NEW(&job->out.arena, float, rows *columns);
    message_add(&job->out,
                (Tensor){"scales", DTYPE_F32, job->block == BLOCK_TENSOR ? 1 : 2, {rows, columns}, scales, NULL});
    if (codes && scales)
        fp8_quantize(job->values, job->rows, job->columns, &scheme, codes, scales);
}

static int run(const Args *args, Error *error) {
    Job job = {0};
    bool ok = read_flags(&job, args, error) && read_input(&job, args->operands[0], error);
    if (ok && job.format <= FORMAT_MXFP8)
        quantize_mx(&job);
    else if (ok)
        quantize_fp8(&job, args_has(args, "rule"));
    ok = ok && message_save(&job.out, args->operands[1], error);
    message_free(&job.in);
    message_free(&job.out);
    return ok ? STATUS_OK : STATUS_USAGE;
}

const Command COMMAND_QUANTIZE = {
    .name = "quantize",
    .summary = "Quantise a tensor to MXFP4, MXFP8 or FP8",
    .usage = "--format F [--element E] [--rule R] [--ties even|away] IN OUT",
    .details = "Reads tensor `input` of the safetensors file IN, and writes `codes` and `scales` to OUT.",
    .example = "moecheck quantize --format mxfp4 --rule even in.safetensors out.safetensors",
    .flags =
        (const Flag[]){
            {"format", "F", "mxfp4, mxfp8, fp8, fp8_tensor, fp8_token, fp8_channel or fp8_block", false},
            {"element", "E", "e2m1 for mxfp4; else e4m3fn (default), e4m3fnuz, e5m2 or e5m2fnuz", false},
            {"rule", "R", "the MX scale rule (default rceil); with fp8, rceil makes scales powers of two", false},
            {"ties", "T", "even (default) or away", false},
            {"block", "B", "fp8: what shares a scale: tensor, row, 1x128 or 128x128", false},
            {"max", "X", "fp8: the divisor of scales, if less than the element's maximum", false},
            {"scale", "X", "fp8: a static scale", false},
            {0}},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
