#include "kernels/layouts/layout.h"
#include "base/message/message.h"
#include "base/names.h"
#include "base/numeric.h"
#include "base/parse.h"
#include "harness/cli/command.h"
#include "kernels/layouts/sorting.h"

#include <stdio.h>
#include <string.h>

typedef enum {
    KEY_GATE_UP,
    KEY_PAD_K_TO,
    KEY_E,
    KEY_N,
    KEY_K,
    KEY_COLS,
    KEY_M,
    KEY_TOPK,
    KEY_BLOCK,
    KEY_EXPERT_MASK,
    KEY_COUNT
} Key;
static const char *const KEY_NAMES[] = {"gate_up", "pad_k_to", "E",     "N",           "K", "cols",
                                        "M",       "topk",     "block", "expert_mask", NULL};
enum { MAX_SIZE = 1 << 20, DEFAULT_BLOCK = 32 };

typedef struct {
    const char *name;
    bool inverse;
    const char *values[KEY_COUNT]; /* NULL if not set */
    Message in, out;
    const Tensor *input;
    Arena arena;
} Job;

static bool read_settings(Job *job, const Args *args, Error *error) {
    const char *setting;
    for (int at = 0; (setting = args_next(args, "set", &at));) {
        char *name = arena_strdup(&job->arena, setting), *equals = name ? strchr(name, '=') : NULL;
        if (!equals)
            return FAIL(error, "--set: expected KEY=VALUE, not '%s'", setting);
        *equals = '\0';
        int key;
        if (!names_choose(KEY_NAMES, "key", name, &key, error))
            return FAIL_WITHIN(error, "--set");
        if (job->values[key])
            return FAIL(error, "--set: %s is given twice", KEY_NAMES[key]);
        job->values[key] = equals + 1;
    }
    return true;
}

/* A file that this command wrote is inverted as it is: it holds `output`, and the settings that made it. */
static bool find_input(Job *job, const char *path, Error *error) {
    job->input = message_tensor(&job->in, "input");
    if (!job->input && job->inverse) {
        job->input = message_tensor(&job->in, "output");
        for (int key = 0; key < KEY_COUNT; key++)
            if (!job->values[key])
                job->values[key] = message_get(&job->in, KEY_NAMES[key]);
    }
    if (!job->input)
        return FAIL(error, "%s: there is no tensor named 'input'", path);
    return tensor_bytes(job->input) > 0 || FAIL(error, "%s: tensor '%s' is empty", path, job->input->name);
}

static bool refuse_keys(const Job *job, Key first, Key last, Error *error) {
    for (Key key = first; key <= last; key++)
        if (job->values[key])
            return FAIL(error, "--set: %s does not apply to %s", KEY_NAMES[key], job->name);
    return true;
}

/* `*size` comes in as the tensor's own size or a default, and 0 if there is neither. */
static bool read_size(Job *job, Key key, size_t *size, Error *error) {
    int value = 0;
    if (job->values[key] && !parse_int(job->values[key], NUMBERS_POINT, 1, MAX_SIZE, &value, error))
        return FAIL_WITHIN(error, "--set %s", KEY_NAMES[key]);
    *size = value ? (size_t)value : *size;
    if (*size == 0 || *size > MAX_SIZE)
        return FAIL(error, "%s needs a size from 1 to %d for %s: give --set %s=SIZE", job->name, MAX_SIZE,
                    KEY_NAMES[key], KEY_NAMES[key]);
    message_set(&job->out, KEY_NAMES[key], "%zu", *size);
    return true;
}

static bool read_shape(Job *job, Layout layout, LayoutShape *shape, Error *error) {
    const Tensor *input = job->input;
    if (input->rank == 2 || input->rank == 3)
        *shape = (LayoutShape){.experts = input->rank == 3 ? input->shape[0] : 1,
                               .rows = input->shape[input->rank - 2],
                               .columns = input->shape[input->rank - 1] * dtype_size(input->dtype)};
    size_t k = 0, per_byte = layout_is_for_scales(layout) ? 32 : 2;
    if (job->values[KEY_K] && !read_size(job, KEY_K, &k, error))
        return false;
    shape->columns = k ? k / per_byte : shape->columns;
    if (job->values[KEY_GATE_UP] && !parse_bool(job->values[KEY_GATE_UP], &shape->gate_up, error))
        return FAIL_WITHIN(error, "--set gate_up");
    if (shape->gate_up && !layout_interleaves(layout))
        return refuse_keys(job, KEY_GATE_UP, KEY_GATE_UP, error);
    message_set(&job->out, KEY_NAMES[KEY_GATE_UP], "%d", shape->gate_up);
    return refuse_keys(job, KEY_M, KEY_EXPERT_MASK, error) &&
           (layout == LAYOUT_CK_WEIGHT_16X16 || refuse_keys(job, KEY_PAD_K_TO, KEY_PAD_K_TO, error)) &&
           (!job->values[KEY_PAD_K_TO] || read_size(job, KEY_PAD_K_TO, &shape->pad_k_to, error)) &&
           read_size(job, KEY_E, &shape->experts, error) && read_size(job, KEY_N, &shape->rows, error) &&
           read_size(job, KEY_COLS, &shape->columns, error);
}

static bool expect_bytes(const Job *job, size_t bytes, Error *error) {
    return tensor_bytes(job->input) == bytes ||
           FAIL(error, "tensor '%s' has %zu bytes, but %s takes %zu at these sizes", job->input->name,
                tensor_bytes(job->input), job->name, bytes);
}

/* Adds the tensor and returns its storage. */
static void *add_output(Job *job, Tensor tensor, Error *error) {
    void *data = arena_alloc(&job->arena, tensor_bytes(&tensor), 1);
    if (!data)
        error_format(error, "out of memory for an output of %zu bytes", tensor_bytes(&tensor));
    tensor.name = "output";
    tensor.data = data;
    message_add(&job->out, tensor);
    return data;
}

static Tensor output_tensor(const Job *job, LayoutShape shape, const LayoutOutcome *outcome) {
    Tensor tensor = {.dtype = dtype_size(job->input->dtype) == 1 ? job->input->dtype : DTYPE_U8,
                     .rank = 3,
                     .shape = {shape.experts, shape.rows, shape.columns}};
    if (!job->inverse && outcome->bytes != tensor_bytes(&tensor)) {
        tensor.shape[0] = outcome->rows % shape.experts == 0 ? shape.experts : 1;
        tensor.shape[1] = outcome->rows / tensor.shape[0];
        tensor.shape[2] = outcome->columns;
    }
    return tensor;
}

static int rearrange_tensor(Job *job, Layout layout, const char *out_path, Error *error) {
    LayoutShape shape = {0};
    if (!read_shape(job, layout, &shape, error))
        return STATUS_USAGE;
    size_t plain_bytes = shape.experts * shape.rows * shape.columns;
    /* Sizes from --set cost nothing to type, so they are held to the tensor's before any work is done. */
    if ((!job->inverse || plain_bytes > tensor_bytes(job->input)) && !expect_bytes(job, plain_bytes, error))
        return STATUS_USAGE;
    LayoutOutcome outcome = layout_check(layout, shape);
    if (outcome.fit == FIT_REFUSED) {
        error_format(error, "upstream refuses [%zu, %zu, %zu]: %s", shape.experts, shape.rows, shape.columns,
                     outcome.message);
        return STATUS_FAILED;
    }
    if (job->inverse && !expect_bytes(job, outcome.bytes, error))
        return STATUS_USAGE;
    uint8_t *output = add_output(job, output_tensor(job, shape, &outcome), error);
    if (!output || !(job->inverse ? layout_invert : layout_apply)(layout, shape, job->input->data, output, error) ||
        !message_save(&job->out, out_path, error))
        return STATUS_USAGE;
    if (outcome.fit != FIT_SILENT)
        return STATUS_OK;
    error_format(error, "upstream silently scrambles [%zu, %zu, %zu]: %s. %s holds what upstream's map gives",
                 shape.experts, shape.rows, shape.columns, outcome.message, out_path);
    return STATUS_FAILED;
}

static bool read_expert_mask(Job *job, SortingShape *shape, Error *error) {
    const char *mask = job->values[KEY_EXPERT_MASK];
    if (!mask || names_equal(mask, "none"))
        return true;
    if (strspn(mask, "01") != shape->experts || mask[shape->experts] != '\0')
        return FAIL(error, "--set expert_mask: expected a 0 or 1 for each of %zu experts, not '%s'", shape->experts,
                    mask);
    bool *present = ARENA_NEW(&job->arena, bool, shape->experts);
    if (!present)
        return FAIL_NO_MEMORY(error);
    for (size_t expert = 0; expert < shape->experts; expert++)
        present[expert] = mask[expert] == '1';
    shape->present = present;
    message_set(&job->out, KEY_NAMES[KEY_EXPERT_MASK], "%s", mask);
    return true;
}

static bool read_sorting_shape(Job *job, SortingShape *shape, Error *error) {
    const Tensor *input = job->input;
    if (input->dtype != DTYPE_I32 && input->dtype != DTYPE_U8)
        return FAIL(error, "tensor '%s' is %s; expected I32, or its bytes as U8", input->name,
                    dtype_name(input->dtype));
    *shape = (SortingShape){.block = DEFAULT_BLOCK};
    if (!job->inverse && input->rank == 2) {
        shape->tokens = input->shape[0];
        shape->top_k = input->shape[1] * dtype_size(input->dtype) / sizeof(int32_t);
    }
    return refuse_keys(job, KEY_GATE_UP, KEY_PAD_K_TO, error) && refuse_keys(job, KEY_N, KEY_COLS, error) &&
           read_size(job, KEY_M, &shape->tokens, error) && read_size(job, KEY_TOPK, &shape->top_k, error) &&
           read_size(job, KEY_E, &shape->experts, error) && read_size(job, KEY_BLOCK, &shape->block, error) &&
           read_expert_mask(job, shape, error);
}

/* The sorted tensor is upstream's three outputs in a row: num_valid_ids[2], sorted_ids and sorted_expert_ids. */
static Sorting sorting_within(int32_t *words, SortingShape shape) {
    return (Sorting){words + 2, words + 2 + sorting_entry_count(shape), words[0]};
}

static bool sort_tensor(Job *job, const char *out_path, Error *error) {
    SortingShape shape;
    if (!read_sorting_shape(job, &shape, error))
        return false;
    size_t per_word = sizeof(int32_t) / dtype_size(job->input->dtype);
    size_t words = 2 + sorting_entry_count(shape) + sorting_block_count(shape);
    Tensor ids = {.dtype = job->input->dtype, .rank = 2, .shape = {shape.tokens, shape.top_k * per_word}};
    Tensor sorted = {.dtype = job->input->dtype, .rank = 1, .shape = {words * per_word}};
    if (!expect_bytes(job, tensor_bytes(job->inverse ? &sorted : &ids), error))
        return false;
    int32_t *input = arena_copy(&job->arena, job->input->data, tensor_bytes(job->input)); /* to align it */
    int32_t *output = add_output(job, job->inverse ? ids : sorted, error);
    if (!input || !output)
        return FAIL_NO_MEMORY(error);
    Sorting sorting = sorting_within(job->inverse ? input : output, shape);
    if (job->inverse)
        return sorting_invert(shape, &sorting, output, error) && message_save(&job->out, out_path, error);
    if (!sorting_apply(shape, input, &sorting, error))
        return false;
    output[0] = sorting.used;
    output[1] = (int32_t)shape.tokens;
    return message_save(&job->out, out_path, error);
}

static int run_job(Job *job, const Args *args, Error *error) {
    const char *names[LAYOUT_COUNT + 2] = {[LAYOUT_COUNT] = SORTING_NAME};
    for (Layout layout = 0; layout < LAYOUT_COUNT; layout++)
        names[layout] = layout_name(layout);
    int chosen;
    const char *in_path = args->operands[1], *out_path = args->operands[2];
    if (!names_choose(names, "layout", args->operands[0], &chosen, error) || !read_settings(job, args, error) ||
        !message_map(&job->in, in_path, error) || !find_input(job, in_path, error))
        return STATUS_USAGE;
    job->name = names[chosen];
    message_set(&job->out, "layout", "%s", job->name);
    if (chosen == LAYOUT_COUNT)
        return sort_tensor(job, out_path, error) ? STATUS_OK : STATUS_USAGE;
    return rearrange_tensor(job, (Layout)chosen, out_path, error);
}

static int run(const Args *args, Error *error) {
    Job job = {.inverse = args_has(args, "inverse")};
    int status = run_job(&job, args, error);
    message_free(&job.in);
    message_free(&job.out);
    arena_free(&job.arena);
    return status;
}

const Command COMMAND_LAYOUT = {
    .name = "layout",
    .summary = "Apply or undo a weight shuffle or scale swizzle",
    .usage = "NAME [--inverse] [--set KEY=VALUE]... IN OUT",
    .details = "Reads tensor `input` [E, N, cols] of the safetensors file IN and writes `output` to OUT.\n"
               "`moecheck list layouts` has the names. Exits with 1 if upstream refuses the shape or silently\n"
               "scrambles it.\n"
               "\n"
               "Keys: gate_up=1 (the rows are gates, then ups); pad_k_to (ck_weight_16x16); E, N and cols or K\n"
               "(the plain sizes, to undo padding). For moe_sorting: E, block, expert_mask, M and topk.",
    .example = "moecheck layout a16w4_scale --set gate_up=1 plain.safetensors shuffled.safetensors\n"
               "moecheck layout a16w4_scale --inverse shuffled.safetensors plain.safetensors",
    .flags = (const Flag[]){{"inverse", NULL, "undo the layout", false},
                            {"set", "KEY=VALUE", "a setting of the layout", true},
                            {0}},
    .min_operands = 3,
    .max_operands = 3,
    .run = run,
};
