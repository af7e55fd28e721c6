#include "ref/format/quantize.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/tensor_types.h"
#include "harness/cli/command.h"
#include "ref/format/rounding.h"

#include <math.h>

static const char *const BLOCK_NAMES[] = {"tensor", "row", "1x128", "128x128", NULL};
static const int BLOCKS[][2] = {{ALL_ROWS, 0}, {1, 0}, {1, FP8_BLOCK}, {FP8_BLOCK, FP8_BLOCK}};

typedef struct {
    Format format; /* with what the flags change */
    int rule, ties;
    double max, scale;
    size_t rows, columns;
    const Tensor *input;
    float *values;
    Message in, out;
} Job;

/* A name that is in both tables means the activations' format. */
static bool read_format(Job *job, const Args *args, Error *error) {
    const char *typed = NULL, *names[2 * MOST_NAMED_ROWS + 2] = {"fp8"};
    const Format *formats[COUNT_OF(names)] = {ACTIVATIONS_FP8_TENSOR};
    int count = 1, choice = 0;
    for (const Format *const *table = (const Format *[]){ACTIVATION_FORMATS, WEIGHT_FORMATS, NULL}; *table; table++)
        for (const Format *format = *table; format->name; format++)
            if (format != ACTIVATIONS_AUTO && names_find(names, format->name) < 0) {
                names[count] = format->name;
                formats[count++] = format;
            }
    if (!args_require(args, "format", &typed, error) || !args_choice(args, "format", names, &choice, error))
        return false;
    job->format = *formats[choice];
    job->format.name = names[choice];
    return true;
}

static bool is_fp8(Element element) {
    return ELEMENTS[element].bits == 8 && !element_is_integer(element) && element != ELEMENT_E8M0;
}

static bool check_flags(const Job *job, const Args *args, Error *error) {
    const Format *format = &job->format;
    bool is_ordinary = format->scaling == SCALING_DYNAMIC || format->scaling == SCALING_STATIC;
    const struct {
        const char *flag;
        bool applies;
    } flags[] = {{"block", is_ordinary && format->multiple == 1},
                 {"max", is_ordinary},
                 {"scale", is_ordinary || format->has_tensor_scale},
                 {"rule", is_ordinary || format_is_mx(format)},
                 {"truncate", element_is_integer(format->code)}};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (args_has(args, flags[i].flag) && !flags[i].applies)
            return FAIL(error, "--%s does not apply to %s", flags[i].flag, format->name);
    if (job->rule == RULE_ANY || (!format_is_mx(format) && job->rule != RULE_RCEIL))
        return FAIL(error, "--rule: %s cannot use '%s'", format->name, SCALE_RULE_NAMES[job->rule]);
    return format->scaling != SCALING_STATIC || job->scale > 0 || FAIL(error, "%s needs --scale", format->name);
}

static bool read_flags(Job *job, const Args *args, Error *error) {
    if (!read_format(job, args, error))
        return false;
    Format *format = &job->format;
    int element = format->code, block = -1;
    job->rule = RULE_RCEIL;
    if (!args_choice(args, "element", NAMES_OF(ELEMENTS), &element, error) ||
        !args_choice(args, "rule", SCALE_RULE_NAMES, &job->rule, error) ||
        !args_choice(args, "ties", TIES_NAMES, &job->ties, error) ||
        !args_choice(args, "block", BLOCK_NAMES, &block, error) || !args_positive(args, "max", &job->max, error) ||
        !args_positive(args, "scale", &job->scale, error))
        return false;
    if ((Element)element != format->code && !(is_fp8(element) && is_fp8(format->code)))
        return FAIL(error, "--element: %s cannot hold %s elements", format->name, ELEMENTS[element].name);
    format->code = element;
    if (block >= 0) {
        format->block_rows = BLOCKS[block][0];
        format->block = BLOCKS[block][1];
    }
    return check_flags(job, args, error);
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
    if (job->columns % job->format.multiple)
        return FAIL(error, "%s: the rows of 'input' have %zu values; %s needs a multiple of %d", path, job->columns,
                    job->format.name, job->format.multiple);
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

/* A tensor shaped like the input, but for its last size. */
static void *add_rows(Job *job, const char *name, DType dtype, size_t last_size) {
    Tensor tensor = *job->input;
    void *data = arena_alloc(&job->out.arena, job->rows * last_size, dtype_size(dtype));
    tensor.name = name;
    tensor.dtype = dtype;
    tensor.shape[tensor.rank - 1] = last_size;
    tensor.data = data;
    message_add(&job->out, tensor);
    return data;
}

/* FP8 codes are plain bytes, since safetensors has no type for some. */
static uint8_t *add_codes(Job *job) {
    Element code = job->format.code;
    DType dtype = is_fp8(code) ? DTYPE_U8 : element_dtype(code);
    return add_rows(job, "codes", dtype, job->columns * ELEMENTS[code].bits / 8 / dtype_size(dtype));
}

static void round_only(Job *job) {
    uint8_t *codes = add_codes(job);
    for (size_t i = 0; codes && i < job->rows * job->columns; i++)
        pack_code(job->format.code, codes, i, element_encode(job->format.code, job->values[i], job->ties, false));
}

static void quantize_mx(Job *job) {
    uint8_t *codes = add_codes(job), *scales = add_rows(job, "scales", DTYPE_U8, job->columns / MX_BLOCK);
    if (codes && scales)
        mx_quantize(job->values, job->rows * job->columns, job->format.code, job->rule, job->ties, codes, scales);
}

static void quantize_two_level(Job *job) {
    const Format *format = &job->format;
    size_t blocks = job->columns / format->block;
    float amax = 0, max = (float)ELEMENTS[format->code].max;
    for (size_t i = 0; i < job->rows * job->columns; i++)
        amax = fmaxf(amax, fabsf(job->values[i]));
    float whole = job->scale > 0 ? (float)job->scale : amax / ((float)ELEMENTS[format->scale].max * max);
    BlockScheme scheme = {format->code,
                          job->ties,
                          1,
                          format->block,
                          max,
                          .least_scale = (float)grid_of(format->scale, TIES_EVEN).least_normal,
                          .tensor_scale = isnormal(whole) ? whole : 1,
                          .by_reciprocal = true};
    uint8_t *codes = add_codes(job), *scale_codes = add_rows(job, "scales", DTYPE_U8, blocks);
    float *scales = ARENA_NEW(&job->out.arena, float, job->rows *blocks);
    message_add(
        &job->out,
        (Tensor){
            "tensor_scale", DTYPE_F32, 1, {1}, arena_copy(&job->out.arena, &scheme.tensor_scale, sizeof(float)), NULL});
    if (job->out.arena.failed)
        return;
    block_quantize(job->values, job->rows, job->columns, &scheme, codes, scales, NULL);
    for (size_t i = 0; i < job->rows * blocks; i++)
        scale_codes[i] = (uint8_t)element_encode(format->scale, scales[i], TIES_EVEN, true);
}

static void quantize_blocks(Job *job, const Args *args) {
    const Format *format = &job->format;
    BlockScheme scheme = {.element = format->code,
                          .ties = job->ties,
                          .block_rows = format->block_rows == ALL_ROWS ? job->rows : (size_t)format->block_rows,
                          .block_columns = format->block ? (size_t)format->block : job->columns,
                          .max = (float)(job->max > 0 ? job->max : ELEMENTS[format->code].max),
                          .least_amax = format->block ? 1e-10F : 0,
                          .static_scale = (float)job->scale,
                          .truncates = args_has(args, "truncate"),
                          .power_of_two = args_has(args, "rule")};
    size_t rows = CEIL_DIV(job->rows, scheme.block_rows), columns = CEIL_DIV(job->columns, scheme.block_columns);
    uint8_t *codes = add_codes(job),
            *zeros = format->has_zeros ? ARENA_NEW(&job->out.arena, uint8_t, rows * columns) : NULL;
    float *scales = ARENA_NEW(&job->out.arena, float, rows *columns);
    message_add(&job->out,
                (Tensor){"scales", DTYPE_F32, format->block_rows == ALL_ROWS ? 1 : 2, {rows, columns}, scales, NULL});
    if (zeros)
        message_add(&job->out, (Tensor){"zeros", DTYPE_U8, 2, {rows, columns}, zeros, NULL});
    if (!job->out.arena.failed)
        block_quantize(job->values, job->rows, job->columns, &scheme, codes, scales, zeros);
}

static void quantize(Job *job, const Args *args) {
    switch (job->format.scaling) {
    case SCALING_NONE: round_only(job); break;
    case SCALING_MX: quantize_mx(job); break;
    case SCALING_TWO_LEVEL: quantize_two_level(job); break;
    default: quantize_blocks(job, args);
    }
}

static int run(const Args *args, Error *error) {
    Job job = {0};
    bool ok = read_flags(&job, args, error) && read_input(&job, args->operands[0], error);
    if (ok)
        quantize(&job, args);
    ok = ok && message_save(&job.out, args->operands[1], error);
    message_free(&job.in);
    message_free(&job.out);
    return ok ? STATUS_OK : STATUS_USAGE;
}

const Command COMMAND_QUANTIZE = {
    .name = "quantize",
    .summary = "Quantise a tensor to codes and scales",
    .usage = "--format F [--element E] [--rule R] [--ties even|away] IN OUT",
    .details = "Reads tensor `input` of the safetensors file IN, and writes `codes` and `scales` to OUT, with\n"
               "`zeros` or `tensor_scale` if the format has them.",
    .example = "moecheck quantize --format mxfp4 --rule even in.safetensors out.safetensors",
    .flags =
        (const Flag[]){
            {"format", "F", "any format of weights or activations, such as mxfp4, nvfp4, fp8_token or int4_g32", false},
            {"element", "E", "for FP8 codes: e4m3fn (default), e4m3fnuz, e5m2 or e5m2fnuz", false},
            {"rule", "R", "the MX scale rule (default rceil); with fp8, rceil makes scales powers of two", false},
            {"ties", "T", "even (default) or away", false},
            {"block", "B", "fp8, int8: what shares a scale: tensor, row, 1x128 or 128x128", false},
            {"max", "X", "fp8, integers: the divisor of scales, if not the element's maximum", false},
            {"scale", "X", "a static scale; with nvfp4, the tensor's", false},
            {"truncate", NULL, "integers: round towards zero", false},
            {0}},
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
