#include "cases/spec/spec_keys.h"

#include "base/names.h"
#include "base/numeric.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const CsvColumn SPEC_KEY_NAMES[KEY_COUNT + 1] = {
    [KEY_NAME] = {.name = "name", .aliases = "case case_name"},
    [KEY_MODEL] = {.name = "model", .aliases = "model_name model_id"},
    [KEY_KERNEL] = {.name = "kernel"},
    [KEY_EXPECT] = {.name = "expect"},
    [KEY_OP] = {.name = "op"},
    [KEY_HIDDEN] = {.name = "hidden", .aliases = "hidden_size hidden_dim model_dim d_model"},
    [KEY_INTERMEDIATE] = {.name = "intermediate",
                          .aliases =
                              "intermediate_size intermediate_dim moe_intermediate_size inter_dim inter ffn_dim"},
    [KEY_EXPERTS] = {.name = "experts", .aliases = "expert num_experts n_experts num_local_experts"},
    [KEY_TOP_K] = {.name = "top_k", .aliases = "num_experts_per_tok experts_per_token"},
    [KEY_TOKENS] = {.name = "tokens", .aliases = "token num_tokens n_tokens batch batch_size m"},
    [KEY_WEIGHTS] = {.name = "weights", .aliases = "weight weight_format weights_format weight_dtype w_dtype"},
    [KEY_ACTIVATIONS] = {.name = "activations", .aliases = "activation_format activation_dtype act_dtype a_dtype"},
    [KEY_DTYPE] = {.name = "dtype"},
    [KEY_SMOOTH] = {.name = "smooth"},
    [KEY_GLU] = {.name = "glu"},
    [KEY_ALPHA] = {.name = "alpha", .aliases = "swiglu_alpha"},
    [KEY_LIMIT] = {.name = "limit", .aliases = "swiglu_limit"},
    [KEY_BETA] = {.name = "beta", .aliases = "swiglu_beta"},
    [KEY_GATE_CAP] = {.name = "gate_cap"},
    [KEY_UP_CAP] = {.name = "up_cap"},
    [KEY_BIAS] = {.name = "bias", .aliases = "has_bias"},
    [KEY_WEIGHT_AT] = {.name = "weight_at"},
    [KEY_SCORING] = {.name = "scoring", .aliases = "scoring_func"},
    [KEY_RENORMALIZE] = {.name = "renormalize"},
    [KEY_ROUTED_SCALE] = {.name = "routed_scale", .aliases = "routed_scaling_factor"},
    [KEY_EXPERT_GROUPS] = {.name = "expert_groups", .aliases = "num_expert_group"},
    [KEY_KEPT_GROUPS] = {.name = "kept_groups", .aliases = "topk_group"},
    [KEY_SORT_BLOCK] = {.name = "sort_block"},
    [KEY_SHARED] = {.name = "shared", .aliases = "num_fused_shared_experts"},
    [KEY_TP] = {.name = "tp", .aliases = "tp_size tensor_parallel tensor_parallel_size"},
    [KEY_EP] = {.name = "ep", .aliases = "ep_size expert_parallel_size"},
    [KEY_RANK] = {.name = "rank"},
    [KEY_REDUCE] = {.name = "reduce", .aliases = "all_reduce"},
    [KEY_ROUTING] = {.name = "routing"},
    [KEY_CALLS] = {.name = "calls"},
    [KEY_REPEATS] = {.name = "repeats"},
    [KEY_NAN_ROWS] = {.name = "nan_rows"},
    [KEY_NAN_ROWS_ZEROED] = {.name = "nan_rows_zeroed"},
    [KEY_EXPECT_DISPATCH] = {.name = "expect_dispatch"},
    [KEY_CHECKPOINT] = {.name = "checkpoint"},
    [KEY_LAYER] = {.name = "layer"},
    [KEY_UNSUPPORTED] = {.name = "unsupported"},
    [KEY_DATA] = {.name = "data", .aliases = "data_family"},
    [KEY_SEED] = {.name = "seed"},
};

typedef enum {
    FIELD_TEXT,
    FIELD_WHOLE,
    FIELD_REAL,
    FIELD_FLAG,
    FIELD_CHOICE,
    FIELD_ROW,
    FIELD_CALLS,
    FIELD_SEED
} FieldType;

typedef struct {
    FieldType type;
    unsigned operations; /* bit 1 << Operation for each that it matters to; 0 for all */
    size_t offset, size;
    int least, most;
    const char *const *choices;
    const void *rows; /* the table that the member points into */
    size_t row_size;
} Field;

#define FIELD(field_type, member)                                                                                      \
    .type = (field_type), .offset = offsetof(Spec, member), .size = sizeof(__typeof__(((Spec *)0)->member))
#define WHOLE(member, from, to) FIELD(FIELD_WHOLE, member), .least = (from), .most = (to)
#define CHOICE(member, names) FIELD(FIELD_CHOICE, member), .choices = (names)
#define ROW(member, table) FIELD(FIELD_ROW, member), .rows = (table), .row_size = sizeof *(table)
_Static_assert(sizeof(Routing) == sizeof(int), "choices are set through an int pointer");

enum {
    MOE = 1 << OPERATION_MOE,
    FIRST = MOE | 1 << OPERATION_STAGE1,
    STAGES = FIRST | 1 << OPERATION_STAGE2,
    GEMMS = STAGES | 1 << OPERATION_GEMM,
    NUMBERS = GEMMS | 1 << OPERATION_QUANTIZE,
    ROUTE = 1 << OPERATION_ROUTE,
    SORT = 1 << OPERATION_SORT
};

static const Field FIELDS[KEY_COUNT] = {
    [KEY_NAME] = {FIELD(FIELD_TEXT, name)},
    [KEY_MODEL] = {FIELD(FIELD_TEXT, model)},
    [KEY_KERNEL] = {FIELD(FIELD_TEXT, kernel)},
    [KEY_EXPECT] = {FIELD(FIELD_TEXT, expect)},
    [KEY_OP] = {CHOICE(operation, OPERATION_NAMES)},
    [KEY_HIDDEN] = {WHOLE(hidden, 1, SPEC_MAX_SIZE), .operations = NUMBERS},
    [KEY_INTERMEDIATE] = {WHOLE(intermediate, 1, SPEC_MAX_SIZE), .operations = GEMMS},
    [KEY_EXPERTS] = {WHOLE(experts, 1, SPEC_MAX_EXPERTS), .operations = GEMMS | ROUTE | SORT},
    [KEY_TOP_K] = {WHOLE(top_k, 1, SPEC_MAX_TOP_K), .operations = STAGES | ROUTE | SORT},
    [KEY_TOKENS] = {WHOLE(tokens, 1, SPEC_MAX_TOKENS)},
    [KEY_WEIGHTS] = {ROW(weights, WEIGHT_FORMATS), .operations = GEMMS},
    [KEY_ACTIVATIONS] = {ROW(activations, ACTIVATION_FORMATS), .operations = NUMBERS},
    [KEY_DTYPE] = {CHOICE(dtype, HALF_NAMES), .operations = NUMBERS},
    [KEY_SMOOTH] = {FIELD(FIELD_FLAG, smooth), .operations = STAGES},
    [KEY_GLU] = {ROW(glu, GLUS), .operations = FIRST},
    [KEY_ALPHA] = {FIELD(FIELD_REAL, alpha), .operations = FIRST},
    [KEY_LIMIT] = {FIELD(FIELD_REAL, limit), .operations = FIRST},
    [KEY_BETA] = {FIELD(FIELD_REAL, beta), .operations = FIRST},
    [KEY_GATE_CAP] = {FIELD(FIELD_REAL, gate_cap), .operations = FIRST},
    [KEY_UP_CAP] = {FIELD(FIELD_REAL, up_cap), .operations = FIRST},
    [KEY_BIAS] = {FIELD(FIELD_FLAG, bias), .operations = GEMMS | ROUTE},
    [KEY_WEIGHT_AT] = {CHOICE(weight_at, WEIGHT_AT_NAMES), .operations = STAGES},
    [KEY_SCORING] = {CHOICE(scoring, SCORE_NAMES), .operations = ROUTE},
    [KEY_RENORMALIZE] = {FIELD(FIELD_FLAG, renormalize), .operations = ROUTE},
    [KEY_ROUTED_SCALE] = {FIELD(FIELD_REAL, routed_scale), .operations = ROUTE},
    [KEY_EXPERT_GROUPS] = {WHOLE(expert_groups, 1, SPEC_MAX_EXPERTS), .operations = ROUTE},
    [KEY_KEPT_GROUPS] = {WHOLE(kept_groups, 1, SPEC_MAX_EXPERTS), .operations = ROUTE},
    [KEY_SORT_BLOCK] = {WHOLE(sort_block, 1, SPEC_MAX_SORT_BLOCK), .operations = SORT},
    [KEY_SHARED] = {WHOLE(shared, 0, SPEC_MAX_TOP_K - 1), .operations = STAGES | SORT},
    [KEY_TP] = {WHOLE(tp, 1, SPEC_MAX_TP), .operations = GEMMS},
    [KEY_EP] = {WHOLE(ep, 1, SPEC_MAX_EP), .operations = STAGES | SORT},
    [KEY_RANK] = {WHOLE(rank, 0, (SPEC_MAX_TP * SPEC_MAX_EP) - 1), .operations = GEMMS | SORT},
    [KEY_REDUCE] = {CHOICE(reduce, REDUCE_NAMES), .operations = MOE},
    [KEY_ROUTING] = {CHOICE(routing, ROUTING_NAMES), .operations = GEMMS | SORT},
    [KEY_CALLS] = {FIELD(FIELD_CALLS, calls), .least = 0, .most = SPEC_MAX_TOKENS + EARLIER_CALL_EXCESS},
    [KEY_REPEATS] = {WHOLE(repeats, 1, SPEC_MAX_REPEATS)},
    [KEY_NAN_ROWS] = {WHOLE(nan_rows, 0, SPEC_MAX_TOKENS), .operations = NUMBERS | ROUTE},
    [KEY_NAN_ROWS_ZEROED] = {FIELD(FIELD_FLAG, nan_rows_zeroed), .operations = MOE},
    [KEY_EXPECT_DISPATCH] = {FIELD(FIELD_TEXT, expect_dispatch)},
    [KEY_CHECKPOINT] = {FIELD(FIELD_TEXT, checkpoint), .operations = GEMMS},
    [KEY_LAYER] = {WHOLE(layer, 0, SPEC_MAX_LAYER), .operations = GEMMS},
    [KEY_UNSUPPORTED] = {FIELD(FIELD_TEXT, unsupported)},
    [KEY_DATA] = {CHOICE(data, DATA_FAMILY_NAMES), .operations = NUMBERS | ROUTE},
    [KEY_SEED] = {FIELD(FIELD_SEED, seed)},
};

/* What other tools call a value. Plain "fp8" is not here: it could be any of several. */
static const char *usual_name(SpecKey key, const char *value) {
    static const struct {
        SpecKey key;
        const char *typed, *meant;
    } synonyms[] = {
        {KEY_WEIGHTS, "bfloat16", "bf16"},
        {KEY_WEIGHTS, "fp8_block128", "fp8_block"},
        {KEY_WEIGHTS, "fp8_per_tensor", "fp8_tensor"},
        {KEY_WEIGHTS, "fp8_per_channel", "fp8_channel"},
        {KEY_ACTIVATIONS, "bfloat16", "bf16"},
        {KEY_ACTIVATIONS, "fp8_block128", "fp8_block"},
        {KEY_ACTIVATIONS, "fp8_per_token", "fp8_token"},
        {KEY_WEIGHTS, "float16", "fp16"},
        {KEY_ACTIVATIONS, "float16", "fp16"},
        {KEY_DTYPE, "bfloat16", "bf16"},
        {KEY_DTYPE, "float16", "fp16"},
        {KEY_DTYPE, "f16", "fp16"},
        {KEY_DTYPE, "half", "fp16"},
        {KEY_DTYPE, "torch.float16", "fp16"},
        {KEY_DTYPE, "torch.bfloat16", "bf16"},
        {KEY_GLU, "silu", "swiglu"},
        {KEY_GLU, "gelu", "geglu"},
        {KEY_LIMIT, "none", "inf"},
        {KEY_LIMIT, "∞", "inf"},
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (synonyms[i].key == key && names_equal(synonyms[i].typed, value))
            return synonyms[i].meant;
    return value;
}

static bool set_calls(Spec *spec, const char *value, NumberStyle numbers, Error *error) {
    const Field *field = &FIELDS[KEY_CALLS];
    memset(spec->calls, 0, sizeof spec->calls);
    spec->call_count = 0;
    if (names_equal(value, "none"))
        return true;
    for (const char *rest = value; rest; spec->call_count++) {
        if (spec->call_count == SPEC_MAX_CALLS)
            return FAIL(error, "more than the limit of %d earlier calls", SPEC_MAX_CALLS);
        const char *plus = strchr(rest, '+');
        char count[128];
        snprintf(count, sizeof count, "%.*s", plus ? (int)(plus - rest) : (int)sizeof count - 1, rest);
        if (!parse_int(count, numbers, field->least, field->most, &spec->calls[spec->call_count], error))
            return FAIL(error, "%s; write token counts such as 64+5, or none", error->message);
        rest = plus ? plus + 1 : NULL;
    }
    return true;
}

static bool set_row(const Field *field, const char *value, const void **member, Error *error) {
    int index = 0;
    if (!names_choose(names_of_rows(field->rows, field->row_size).names, "value", value, &index, error))
        return false;
    *member = (const char *)field->rows + index * field->row_size;
    return true;
}

bool spec_key_set(Spec *spec, SpecKey key, const char *value, NumberStyle numbers, Error *error) {
    const Field *field = &FIELDS[key];
    void *member = (char *)spec + field->offset;
    value = usual_name(key, value);
    switch (field->type) {
    case FIELD_TEXT: *(const char **)member = value; return true;
    case FIELD_WHOLE: return parse_int(value, numbers, field->least, field->most, member, error);
    case FIELD_REAL: return parse_real(value, numbers, member, error);
    case FIELD_FLAG: return parse_bool(value, member, error);
    case FIELD_CHOICE: return names_choose(field->choices, "value", value, member, error);
    case FIELD_ROW: return set_row(field, value, (const void **)member, error);
    case FIELD_CALLS: return set_calls(spec, value, numbers, error);
    default: return parse_unsigned(value, numbers, member, error);
    }
}

bool spec_value_is_remark(int column, const char *cell) {
    return (column == KEY_DTYPE || column == KEY_OP) && !strpbrk(cell, "|*") &&
           !spec_key_set(&(Spec){0}, (SpecKey)column, cell, NUMBERS_POINT, &(Error){""});
}

bool spec_key_is_text(SpecKey key) {
    return FIELDS[key].type == FIELD_TEXT;
}

bool spec_key_matters(const Spec *spec, SpecKey key) {
    return !FIELDS[key].operations || FIELDS[key].operations >> spec->operation & 1;
}

void spec_set_operation(Spec *spec, Operation operation) {
    Spec plain = spec_with_defaults(1, 1, 1, 1, 1);
    plain.weights = WEIGHTS_BF16;
    plain.data = DATA_NORMAL;
    plain.rank = 0;
    spec->operation = operation;
    /* A quantiser's input, and a router's, is generated and held where m would be. */
    plain.intermediate = operation == OPERATION_QUANTIZE ? spec->hidden
                         : operation == OPERATION_ROUTE  ? spec->experts
                                                         : 1;
    for (SpecKey key = KEY_HIDDEN; key < KEY_COUNT; key++)
        if (!spec_key_matters(spec, key))
            memcpy((char *)spec + FIELDS[key].offset, (char *)&plain + FIELDS[key].offset, FIELDS[key].size);
}

static bool is_unset(const Spec *spec, SpecKey key) {
    if (!spec_key_matters(spec, key))
        return true;
    if (FIELDS[key].type == FIELD_TEXT)
        return !**(const char *const *)((const char *)spec + FIELDS[key].offset);
    switch (key) {
    case KEY_RANK: return spec->rank == RANK_DISTINCT;
    case KEY_LAYER: return !*spec->checkpoint;
    /* Stored rows pair by their text, so keys that the first release lacked are written only where they matter. */
    case KEY_OP: return spec->operation == OPERATION_MOE;
    case KEY_DTYPE: return spec->dtype == ELEMENT_BF16 && spec_usual_dtype(spec) == ELEMENT_BF16;
    case KEY_SMOOTH: return !spec->smooth;
    case KEY_NAN_ROWS_ZEROED: return !spec->nan_rows_zeroed || !spec->nan_rows;
    case KEY_GATE_CAP: return !spec->gate_cap;
    case KEY_UP_CAP: return !spec->up_cap;
    default: return false;
    }
}

bool spec_keys_in_range(const Spec *spec, Error *error) {
    if (spec->call_count < 0 || spec->call_count > SPEC_MAX_CALLS)
        return FAIL(error, "calls has more than the limit of %d earlier calls", SPEC_MAX_CALLS);
    for (SpecKey key = KEY_HIDDEN; key < KEY_COUNT; key++) {
        const Field *field = &FIELDS[key];
        int count = key == KEY_CALLS ? spec->call_count : field->type == FIELD_WHOLE && !is_unset(spec, key);
        for (int i = 0; i < count; i++) {
            int value = ((const int *)((const char *)spec + field->offset))[i];
            if (value < field->least || value > field->most)
                return FAIL(error, "%s is %d, but must be from %d to %d", SPEC_KEY_NAMES[key].name, value, field->least,
                            field->most);
        }
    }
    return true;
}

/* Everything but visible ASCII is escaped, and so is a space at either end, which reading would trim. */
void spec_append_escaped(Text *text, const char *value) {
    for (const char *at = value; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte > '~' || strchr("%,|", byte) || (byte == ' ' && (at == value || !at[1])))
            text_printf(text, "%%%02X", byte);
        else
            text_append(text, at, 1);
    }
}

void spec_unescape(char *value) {
    char *to = value;
    for (const char *from = value; *from; to++) {
        bool escape = *from == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);
        long byte = escape ? strtol((char[]){from[1], from[2], '\0'}, NULL, 16) : 0;
        *to = byte ? (char)byte : *from;
        from += byte ? 3 : 1;
    }
    *to = '\0';
}

static void append_value(Text *text, const Spec *spec, SpecKey key) {
    const Field *field = &FIELDS[key];
    const void *member = (const char *)spec + field->offset;
    switch (field->type) {
    case FIELD_TEXT: spec_append_escaped(text, *(const char *const *)member); break;
    case FIELD_WHOLE: text_printf(text, "%d", *(const int *)member); break;
    case FIELD_REAL: text_append_number(text, *(const double *)member + 0.0); break; /* −0 is written as 0 */
    case FIELD_FLAG: text_printf(text, "%d", *(const bool *)member); break;
    case FIELD_CHOICE: text_printf(text, "%s", field->choices[*(const int *)member]); break;
    case FIELD_ROW: text_printf(text, "%s", **(const char *const *const *)member); break;
    case FIELD_SEED: text_printf(text, "%" PRIu64, spec->seed); break;
    case FIELD_CALLS:
        for (int i = 0; i < spec->call_count; i++)
            text_printf(text, "%s%d", i ? "+" : "", spec->calls[i]);
        text_printf(text, "%s", spec->call_count ? "" : "none");
    }
}

void spec_format(const Spec *spec, Text *text) {
    size_t start = text->length;
    for (SpecKey key = KEY_OP; key < KEY_COUNT; key++) {
        for (int i = 0; key == KEY_EXPECT_DISPATCH && i < spec->option_count; i++) {
            text_printf(text, ",opt.%s=", spec->options[i].key);
            spec_append_escaped(text, spec->options[i].value);
        }
        if (is_unset(spec, key))
            continue;
        text_printf(text, "%s%s=", text->length == start ? "" : ",", SPEC_KEY_NAMES[key].name);
        append_value(text, spec, key);
    }
}
