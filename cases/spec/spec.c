#include "cases/spec/spec.h"

#include "base/names.h"
#include "base/numeric.h"
#include "cases/spec/spec_keys.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>

const char *const DATA_FAMILY_NAMES[] = {"normal", "lattice", "probe", "edges", "outliers", "all", "loud", NULL};
const char *const ROUTING_NAMES[] = {"uniform", "skewed", "single", "edges", "masked", "repeated", "zeroed", NULL};
const char *const REDUCE_NAMES[] = {"none", "fp", "int8", "int6", "int4", "fp8", NULL};

enum { LOG2_MAX_INPUT = 33, LOG2_MAX_WEIGHTS = 40 };

Spec spec_with_defaults(int hidden, int intermediate, int experts, int top_k, int tokens) {
    return (Spec){.name = "",
                  .model = "",
                  .hidden = hidden,
                  .intermediate = intermediate,
                  .experts = experts,
                  .top_k = top_k,
                  .tokens = tokens,
                  .weights = WEIGHTS_MXFP4,
                  .activations = ACTIVATIONS_BF16,
                  .glu = GLU_SWIGLU,
                  .alpha = 1,
                  .limit = INFINITY,
                  .routed_scale = 1,
                  .expert_groups = 1,
                  .kept_groups = 1,
                  .sort_block = 32,
                  .tp = 1,
                  .ep = 1,
                  .rank = RANK_DISTINCT,
                  .calls = {tokens + EARLIER_CALL_EXCESS},
                  .call_count = 1,
                  .repeats = 2,
                  .expect_dispatch = "",
                  .checkpoint = "",
                  .data = DATA_ALL,
                  .unsupported = "",
                  .kernel = "",
                  .expect = ""};
}

void spec_set_glu(Spec *spec, const Glu *glu) {
    spec->glu = glu;
    spec->alpha = 1;
    spec->limit = glu->limit ? glu->limit : INFINITY;
    spec->beta = 0;
    spec->gate_cap = glu->gate_cap;
    spec->up_cap = glu->up_cap;
}

Router spec_router(const Spec *spec) {
    return (Router){spec->experts,      spec->top_k,         spec->scoring,     spec->renormalize,
                    spec->routed_scale, spec->expert_groups, spec->kept_groups, .groups_by_best = !spec->bias};
}

Element spec_usual_dtype(const Spec *spec) {
    return format_is_scaled(spec->activations) ? ELEMENT_BF16 : spec->activations->code;
}

const char *spec_default_name(const Spec *spec, Arena *arena) {
    Text name = {0};
    if (spec->operation != OPERATION_MOE)
        text_printf(&name, "%s-", OPERATION_NAMES[spec->operation]);
    if (*spec->model)
        text_printf(&name, "%s", spec->model);
    else if (!spec_key_matters(spec, KEY_HIDDEN))
        text_printf(&name, "e%dk%d", spec->experts, spec->top_k);
    else if (!spec_key_matters(spec, KEY_EXPERTS))
        text_printf(&name, "%d", spec->hidden);
    else
        text_printf(&name, "%dx%d-e%dk%d", spec->hidden, spec->intermediate, spec->experts, spec->top_k);
    if (*spec->checkpoint)
        text_printf(&name, "-layer%d", spec->layer);
    if (spec->reduce != REDUCE_NONE)
        text_printf(&name, "-reduce-%s", REDUCE_NAMES[spec->reduce]);
    else if (!*spec->unsupported && spec_key_matters(spec, KEY_WEIGHTS))
        text_printf(&name, "-%s-%s", spec->weights->name, spec->activations->name);
    else if (!*spec->unsupported && spec_key_matters(spec, KEY_ACTIVATIONS))
        text_printf(&name, "-%s", spec->activations->name);
    if (spec->tp > 1)
        text_printf(&name, "-tp%d", spec->tp);
    if (spec->ep > 1)
        text_printf(&name, "-ep%d", spec->ep);
    if (spec->routing != ROUTING_UNIFORM)
        text_printf(&name, "-%s", ROUTING_NAMES[spec->routing]);
    text_printf(&name, "-t%d", spec->tokens);
    const char *copy = name.failed ? NULL : arena_strdup(arena, name.data);
    text_free(&name);
    return copy;
}

bool spec_layer_shape(const Spec *spec, Layer *layer) {
    *layer = (Layer){.hidden = spec->hidden,
                     .top_k = spec->top_k,
                     .shared = spec->shared,
                     .global_intermediate = spec->intermediate,
                     .global_experts = spec->experts,
                     .tp = spec->tp,
                     .ep = spec->ep,
                     .rank = MAX(spec->rank, 0),
                     .weights = spec->weights,
                     .shared_weights = spec->weights,
                     .activations = spec->activations,
                     .glu = spec->glu,
                     .alpha = spec->alpha,
                     .limit = spec->limit,
                     .beta = spec->beta,
                     .gate_cap = spec->gate_cap,
                     .up_cap = spec->up_cap,
                     .bias = spec->bias,
                     .smooth = spec->smooth,
                     .dtype = spec->dtype,
                     .weight_at = spec->weight_at,
                     .operation = spec->operation};
    return layer_select_rank(layer);
}

static bool check_multiple(const Spec *spec, const char *key, int size, Error *error) {
    bool by_weights = spec->weights->multiple >= spec->activations->multiple;
    const Format *format = by_weights ? spec->weights : spec->activations;
    return size % format->multiple == 0 ||
           FAIL(error, "%s is %d, but %s %s need a multiple of %d, such as %d", key, size, format->name,
                by_weights ? "weights" : "activations", format->multiple, ROUND_UP(size, format->multiple));
}

static bool check_volumes(const Spec *spec, Error *error) {
    int64_t matrix = (int64_t)spec->hidden * spec->intermediate, tokens = spec->tokens;
    for (int i = 0; i < spec->call_count; i++)
        tokens = MAX(tokens, spec->calls[i]);
    if (matrix > INT_MAX && spec_key_matters(spec, KEY_WEIGHTS))
        return FAIL(error, "hidden × intermediate must be below 2^31");
    if (3 * matrix * spec->experts > INT64_C(1) << LOG2_MAX_WEIGHTS)
        return FAIL(error, "hidden, intermediate and experts make more than 2^%d weights", LOG2_MAX_WEIGHTS);
    if (tokens * spec->hidden > INT64_C(1) << LOG2_MAX_INPUT)
        return FAIL(error, "tokens × hidden is more than 2^%d in one call", LOG2_MAX_INPUT);
    return true;
}

static bool check_cap(const Spec *spec, const char *key, double cap, bool has_cap, Error *error) {
    if (!has_cap)
        return !cap || FAIL(error, "%s is %g, but glu=%s has no cap", key, cap, spec->glu->name);
    return (cap > 0 && isfinite(cap)) || FAIL(error, "%s is %g, but must be finite and above 0", key, cap);
}

static bool check_glu(const Spec *spec, Error *error) {
    if (!(spec->alpha > 0) || isinf(spec->alpha))
        return FAIL(error, "alpha is %g, but must be finite and above 0", spec->alpha);
    if (!(spec->limit > 0))
        return FAIL(error, "limit is %g, but must be above 0; inf means no clamp", spec->limit);
    if (!isfinite(spec->beta))
        return FAIL(error, "beta is %g, but must be finite", spec->beta);
    if (spec->beta && !spec->glu->gated)
        return FAIL(error, "beta is %g, but glu=%s has no up value to add it to", spec->beta, spec->glu->name);
    return check_cap(spec, "gate_cap", spec->gate_cap, spec->glu->gate_cap, error) &&
           check_cap(spec, "up_cap", spec->up_cap, spec->glu->up_cap, error);
}

static bool check_ranks(const Spec *spec, Error *error) {
    int ranks = spec->tp * spec->ep;
    Layer layer;
    if (spec->rank >= ranks)
        return FAIL(error, "rank is %d, but tp=%d and ep=%d give ranks 0 to %d", spec->rank, spec->tp, spec->ep,
                    ranks - 1);
    if (spec->reduce != REDUCE_NONE && spec->dtype != ELEMENT_BF16)
        return FAIL(error, "dtype is %s, but moecheck has only the all-reduce of bf16 parts", HALF_NAMES[spec->dtype]);
    if (spec->reduce != REDUCE_NONE)
        return ranks > 1 || FAIL(error, "reduce=%s needs tp to be 2 or more", REDUCE_NAMES[spec->reduce]);
    return spec_layer_shape(spec, &layer) ||
           FAIL(error, "rank %d is left empty: the ranks before it hold the whole layer", spec->rank);
}

static bool check_operation(const Spec *spec, Error *error) {
    if (spec->operation == OPERATION_QUANTIZE &&
        (!format_is_scaled(spec->activations) || spec->activations == ACTIVATIONS_AUTO))
        return FAIL(error, "op=quantize needs activations to name a quantised format, not %s", spec->activations->name);
    Router router = spec_router(spec);
    return router_validate(&router, error);
}

bool spec_partial_gain(const Spec *spec, double *gain, Error *error) {
    *gain = 1;
    for (int i = 0; i < spec->option_count; i++) {
        if (!names_equal(spec->options[i].key, "partial_gain"))
            continue;
        if (spec->reduce == REDUCE_NONE)
            return FAIL(error, "opt.partial_gain applies only with reduce");
        if (!parse_real(spec->options[i].value, NUMBERS_POINT, gain, error))
            return FAIL_WITHIN(error, "opt.partial_gain");
    }
    return (*gain >= 0x1p-64 && *gain <= 0x1p64) ||
           FAIL(error, "opt.partial_gain is %g, but must be from 2^-64 to 2^64", *gain);
}

bool spec_validate(const Spec *spec, Error *error) {
    double gain = 1;
    if (!spec_keys_in_range(spec, error) || !spec_partial_gain(spec, &gain, error))
        return false;
    if (spec->top_k > spec->experts)
        return FAIL(error, "top_k is %d, but there are only %d experts", spec->top_k, spec->experts);
    if (spec->shared >= spec->top_k)
        return FAIL(error, "shared is %d, but must be below top_k (%d), which counts shared experts too", spec->shared,
                    spec->top_k);
    if (spec->nan_rows >= spec->tokens)
        return FAIL(error, "nan_rows is %d, which leaves none of the %d tokens to judge", spec->nan_rows, spec->tokens);
    bool has_weights = spec->reduce == REDUCE_NONE && !*spec->unsupported;
    bool hidden_is_summed = spec->operation != OPERATION_STAGE2 && spec->operation != OPERATION_GEMM;
    if (has_weights &&
        ((hidden_is_summed && !check_multiple(spec, "hidden", spec->hidden, error)) ||
         (spec->operation != OPERATION_STAGE1 && !check_multiple(spec, "intermediate", spec->intermediate, error))))
        return false;
    return check_operation(spec, error) && check_volumes(spec, error) && check_glu(spec, error) &&
           check_ranks(spec, error);
}

bool spec_list_add(SpecList *list, const Spec *spec, Error *error) {
    if (list->count >= SPEC_MAX_ROWS)
        return FAIL(error, "the cases make more than the limit of %d rows; split them over several runs",
                    SPEC_MAX_ROWS);
    Spec *specs = arena_grow(&list->arena, list->specs, list->count, sizeof *specs);
    if (!specs)
        return FAIL_NO_MEMORY(error);
    list->specs = specs;
    specs[list->count++] = *spec;
    return true;
}

/* Tensor and expert parallelism each give at most two sizes, and the last rank may be added. */
enum { MAX_DISTINCT_RANKS = 5 };

static int distinct_ranks(const Spec *spec, int ranks[MAX_DISTINCT_RANKS]) {
    Layer shapes[MAX_DISTINCT_RANKS];
    Spec probe = *spec;
    int count = 0, last = 0;
    for (probe.rank = 0; probe.rank < spec->tp * spec->ep; probe.rank++) {
        if (!spec_layer_shape(&probe, &shapes[count]))
            continue;
        int same = 0;
        while (shapes[same].intermediate != shapes[count].intermediate || shapes[same].experts != shapes[count].experts)
            same++;
        if (same == count)
            ranks[count++] = probe.rank;
        last = probe.rank;
    }
    if (count && ranks[count - 1] != last)
        ranks[count++] = last;
    return count;
}

bool spec_list_add_rows(SpecList *rows, const Spec *spec, Error *error) {
    int ranks[MAX_DISTINCT_RANKS] = {spec->reduce == REDUCE_NONE ? spec->rank : 0};
    int rank_count = ranks[0] == RANK_DISTINCT ? distinct_ranks(spec, ranks) : 1;
    Spec row = *spec;
    for (int i = 0; i < rank_count; i++)
        for (row.data = DATA_NORMAL, row.rank = ranks[i]; row.data <= DATA_LOUD; row.data++)
            if ((spec->data == DATA_ALL ? row.data < DATA_ALL : spec->data == row.data) &&
                !spec_list_add(rows, &row, error))
                return false;
    return true;
}

void spec_list_note(SpecList *list, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_printable(line);
    text_printf(&list->notes, "%s\n", line);
}

void spec_list_free(SpecList *list) {
    text_free(&list->notes);
    arena_free(&list->arena);
    *list = (SpecList){0};
}
