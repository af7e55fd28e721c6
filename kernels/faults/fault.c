#include "kernels/faults/fault.h"

#include "base/names.h"
#include "base/parse.h"
#include "kernels/faults/classes.h"
#include "ref/recipe/recipe.h"

#include <limits.h>
#include <string.h>

// clang-format off
const FaultClass *const FAULT_CLASSES[] = {
    &GATE_UP_SWAP, &GATE_UP_INTERLEAVE, &WEIGHT_SHUFFLE_MISMATCH, &SCALE_SWIZZLE_MISMATCH, &BIAS_TILE_OFFSET,
    &ROUTED_SCALE_WRONG, &ROUTER_WEIGHT_TWICE, &REPLICATED_PER_RANK, &CLAMP_DROPPED,

    &K_TAIL_DROPPED, &SCALE_STRIDE_UNPADDED, &PAD_OVERSKIP, &BLOCK_M_MISMATCH, &TILE_ROWS_DROPPED, &EXPERT_CAP,
    &INDEX_WRAP_16, &OFFSET_WRAP_32, &EMPTY_EXPERT_STALE, &EP_MAP_CONFUSION, &NEGATIVE_ID_UNMASKED, &DUPLICATE_ID_LOST,

    &UNINIT_ACCUMULATOR, &DIRTY_PADDING, &NAN_ROW_LEAK, &STALE_WORKSPACE, &SCALE_RACE, &STRAY_WRITE,

    &SCALE_RULE, &TIES_AWAY_FROM_ZERO, &BF16_TRUNCATE, &BF16_ACCUMULATE, &FN_FNUZ, &NO_SATURATION, &ZERO_BLOCK_NAN,
    &TINY_SCALE_LOST, &ALLREDUCE_RANGE,

    &SHUFFLE_RUN_MISMATCH, &ROUTER_WEIGHT_MISPLACED, &EP_ROUTES_LOST, &FP16_OVERFLOW, NULL};
// clang-format on

static const char *const GEMM_NAMES[] = {"both", "1", "2", NULL};
static const char *const GEMM_PHRASES[] = {"both GEMMs", "GEMM 1", "GEMM 2"};
static const char *const ORDER_NAMES[] = {"halves", "pairs", "runs16", NULL};
static const char *const ORDER_PHRASES[] = {"separate halves", "interleaved pairs", "interleaved runs of 16"};
static const char *const PACKING_NAMES[] = {"plain", "pairs", "tiled", "ck", "gfx1250", NULL};
static const char *const PACKING_PHRASES[] = {"row-major", "row-major with gate and up in pairs", "16x16 tiles",
                                              "gfx950's a16w4 layout", "gfx1250's layout"};
static const char *const SWIZZLE_NAMES[] = {"plain", "cdna4", "n32k4", "n32k8", "n128k4", NULL};
static const char *const SCALED_NAMES[] = {"all", "routed", "shared", "output", NULL};
static const char *const SCALED_PHRASES[] = {"every routing weight", "each routed expert's weight",
                                             "each shared expert's weight", "the output"};

static const char *const WEIGHT_AT_PHRASES[] = {"each expert's output", "the GLU's result", "each expert's input",
                                                "GEMM 1's sums"};

enum { LARGEST = 1 << 24 };

typedef struct {
    const char *key;
    const char *const *names, *const *phrases; /* NULL for a number */
    double min, max;
    int step; /* 0 allows any number */
} KnobInfo;

static const KnobInfo KNOBS[KNOB_COUNT] = {
    [KNOB_GEMM] = {"gemm", GEMM_NAMES, GEMM_PHRASES, 0, 0, 0},
    [KNOB_TILE] = {"tile", NULL, NULL, 2, LARGEST, 2},
    [KNOB_KEEP] = {"keep", NULL, NULL, 0, LARGEST, 2},
    [KNOB_ALIGN] = {"align", NULL, NULL, 32, 4096, 32},
    [KNOB_ORDER] = {"order", ORDER_NAMES, ORDER_PHRASES, 0, 0, 0},
    [KNOB_READ_ORDER] = {"read_order", ORDER_NAMES, ORDER_PHRASES, 0, 0, 0},
    [KNOB_PACKING] = {"packing", PACKING_NAMES, PACKING_PHRASES, 0, 0, 0},
    [KNOB_READ_PACKING] = {"read_packing", PACKING_NAMES, PACKING_PHRASES, 0, 0, 0},
    [KNOB_SWIZZLE] = {"swizzle", SWIZZLE_NAMES, NULL, 0, 0, 0},
    [KNOB_READ_SWIZZLE] = {"read_swizzle", SWIZZLE_NAMES, NULL, 0, 0, 0},
    [KNOB_SCALES] = {"scales", NULL, NULL, 0, 1, 1},
    [KNOB_BIAS] = {"bias", NULL, NULL, 0, 1, 1},
    [KNOB_FILL] = {"fill", NULL, NULL, 0, 160, 1},
    [KNOB_FACTOR] = {"factor", NULL, NULL, -LARGEST, LARGEST, 0},
    [KNOB_SCALED] = {"scaled", SCALED_NAMES, SCALED_PHRASES, 0, 0, 0},
    [KNOB_INPUT] = {"input", NULL, NULL, 0, 1, 1},
    [KNOB_CAP] = {"cap", NULL, NULL, 1, LARGEST, 1},
    [KNOB_SHARED] = {"shared", NULL, NULL, 0, 1, 1},
    [KNOB_BITS] = {"bits", NULL, NULL, 1, 32, 1},
    [KNOB_MASK] = {"mask", NULL, NULL, 0, 1, 1},
    [KNOB_ONE_IN] = {"one_in", NULL, NULL, 1, LARGEST, 1},
    [KNOB_EXPERT] = {"expert", NULL, NULL, -1, LARGEST, 1},
    [KNOB_COLUMN] = {"column", NULL, NULL, 0, LARGEST, 1},
    [KNOB_RULE] = {"rule", SCALE_RULE_NAMES, NULL, 0, 0, 0},
    [KNOB_FLOOR] = {"floor", NULL, NULL, 1e-30, 1, 0},
    [KNOB_NAN] = {"nan", NULL, NULL, 0, 1, 1},
    [KNOB_AT] = {"at", WEIGHT_AT_NAMES, WEIGHT_AT_PHRASES, 0, 0, 0},
    [KNOB_RUN] = {"run", NULL, NULL, 2, 256, 2},
    [KNOB_READ_RUN] = {"read_run", NULL, NULL, 2, 256, 2},
};

int fault_setting_count(const FaultClass *kind) {
    int count = 0;
    while (count < FAULT_MAX_SETTINGS && kind->settings[count].knob)
        count++;
    return count;
}

int fault_combinations(const FaultClass *kind) {
    int combinations = 1;
    for (int i = 0; i < fault_setting_count(kind); i++)
        combinations *= kind->settings[i].count;
    return combinations;
}

Fault fault_default(const FaultClass *kind) {
    Fault fault = {.kind = kind, .max_tokens = INT_MAX};
    for (int i = 0; i < fault_setting_count(kind); i++)
        fault.knobs[kind->settings[i].knob] = kind->settings[i].values[0];
    return fault;
}

/* N, LOW-HIGH, or LOW- for no upper end. */
static bool parse_token_range(Fault *fault, char *text, Error *error) {
    char *end = text, *start = strsep(&end, "-");
    if (!parse_int(start, NUMBERS_POINT, 0, INT_MAX, &fault->min_tokens, error))
        return false;
    fault->max_tokens = end ? INT_MAX : fault->min_tokens;
    return !end || !*end || parse_int(end, NUMBERS_POINT, fault->min_tokens, INT_MAX, &fault->max_tokens, error);
}

static bool parse_knob(Fault *fault, Knob knob, const char *text, Error *error) {
    const KnobInfo *info = &KNOBS[knob];
    double *value = &fault->knobs[knob];
    if (!info->names && !info->step)
        return parse_real(text, NUMBERS_POINT, value, error) &&
               ((*value >= info->min && *value <= info->max) ||
                FAIL(error, "%g is not from %g to %g", *value, info->min, info->max));
    int whole;
    if (info->names ? !names_choose(info->names, "value", text, &whole, error)
                    : !parse_int(text, NUMBERS_POINT, (int)info->min, (int)info->max, &whole, error))
        return false;
    *value = whole;
    if (knob == KNOB_RULE && whole == RULE_ANY)
        return FAIL(error, "a kernel follows one rule, not any");
    return info->names || whole % info->step == 0 || FAIL(error, "%d is not a multiple of %d", whole, info->step);
}

static bool parse_parameter(Fault *fault, char *text, Error *error) {
    enum { KEY_TOKENS, KEY_EXPERT_TOKENS, KEY_FIRST_KNOB };
    const Setting *settings = fault->kind->settings;
    const char *keys[KEY_FIRST_KNOB + FAULT_MAX_SETTINGS + 1] = {"tokens", "expert_tokens"};
    for (int i = 0; i < FAULT_MAX_SETTINGS; i++)
        keys[KEY_FIRST_KNOB + i] = KNOBS[settings[i].knob].key;

    char *value = strchr(text, '=');
    if (!value)
        return FAIL(error, "'%.40s' is not KEY=VALUE", text);
    *value++ = '\0';
    int key;
    if (!names_choose(keys, "key", text, &key, error))
        return false;
    bool ok = key == KEY_TOKENS          ? parse_token_range(fault, value, error)
              : key == KEY_EXPERT_TOKENS ? parse_int(value, NUMBERS_POINT, 1, INT_MAX, &fault->expert_tokens, error)
                                         : parse_knob(fault, settings[key - KEY_FIRST_KNOB].knob, value, error);
    return ok || FAIL_WITHIN(error, "%s", keys[key]);
}

bool fault_parse(Fault *fault, const char *text, Error *error) {
    const char *names[FAULT_CLASS_COUNT + 1] = {0};
    for (int i = 0; i < FAULT_CLASS_COUNT; i++)
        names[i] = FAULT_CLASSES[i]->name;
    char copy[512], *rest = copy;
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return FAIL(error, "fault '%.40s...' is too long", text);
    int index;
    if (!names_choose(names, "fault", strsep(&rest, ":"), &index, error))
        return false;
    *fault = fault_default(FAULT_CLASSES[index]);
    fault->min_tokens = fault->kind->min_tokens;
    while (rest)
        if (!parse_parameter(fault, strsep(&rest, ":"), error))
            return FAIL_WITHIN(error, "fault %s", names[index]);
    return true;
}

static void append_value(const Fault *fault, Knob knob, Text *text) {
    if (KNOBS[knob].names)
        text_printf(text, "%s", KNOBS[knob].names[fault_knob(fault, knob)]);
    else
        text_printf(text, "%.10g", fault->knobs[knob]);
}

void fault_format(const Fault *fault, Text *text) {
    text_printf(text, "%s", fault->kind->name);
    for (int i = 0; i < fault_setting_count(fault->kind); i++) {
        const Setting *setting = &fault->kind->settings[i];
        if (fault->knobs[setting->knob] == setting->values[0])
            continue;
        text_printf(text, ":%s=", KNOBS[setting->knob].key);
        append_value(fault, setting->knob, text);
    }
}

void fault_list_keys(const FaultClass *kind, Text *text) {
    for (const Setting *setting = kind->settings; setting < kind->settings + fault_setting_count(kind); setting++) {
        text_printf(text, "%s%s", setting == kind->settings ? "; keys: " : " ", KNOBS[setting->knob].key);
        for (int i = 0; i < setting->count; i++) {
            Fault fault = {0};
            fault.knobs[setting->knob] = setting->values[i];
            text_printf(text, i ? "|" : "=");
            append_value(&fault, setting->knob, text);
        }
    }
}

static void append_phrase(const Fault *fault, const char *key, size_t length, Text *text) {
    for (Knob knob = KNOB_NONE + 1; knob < KNOB_COUNT; knob++) {
        if (strlen(KNOBS[knob].key) != length || strncmp(KNOBS[knob].key, key, length) != 0)
            continue;
        if (KNOBS[knob].phrases)
            text_printf(text, "%s", KNOBS[knob].phrases[fault_knob(fault, knob)]);
        else
            append_value(fault, knob, text);
    }
}

void fault_explain(const Fault *fault, const FaultCall *call, Text *text) {
    if (fault->kind->explain) {
        fault->kind->explain(fault, call, text);
        return;
    }
    const char *rest = fault->kind->explanation ? fault->kind->explanation : fault->kind->description;
    for (const char *open; (open = strchr(rest, '{')); rest = strchr(open, '}') + 1) {
        text_append(text, rest, (size_t)(open - rest));
        append_phrase(fault, open + 1, strcspn(open + 1, "}"), text);
    }
    text_printf(text, "%s", rest);
}
