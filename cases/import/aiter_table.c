#include "cases/import/aiter_table.h"

#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/import/aiter_row.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum {
    GFX,
    CU_NUM,
    TOKEN,
    MODEL_DIM,
    INTER_DIM,
    EXPERT,
    TOPK,
    ACT_TYPE,
    DTYPE,
    Q_DTYPE_A,
    Q_DTYPE_W,
    Q_TYPE,
    USE_G1U1,
    DOWEIGHT_STAGE1, /* the last of the look-up key */
    KERNEL1,
    KERNEL2,
    RUN_1STAGE,
    TAG,
    COLUMN_COUNT
};

const CsvSchema AITER_SCHEMA = {.columns = (const CsvColumn[COLUMN_COUNT + 1]){
                                    {.name = "gfx"},
                                    {.name = "cu_num"},
                                    {.name = "token", .required = true},
                                    {.name = "model_dim", .required = true},
                                    {.name = "inter_dim", .required = true},
                                    {.name = "expert", .required = true},
                                    {.name = "topk", .required = true},
                                    {.name = "act_type", .required = true},
                                    {.name = "dtype", .required = true},
                                    {.name = "q_dtype_a", .required = true},
                                    {.name = "q_dtype_w", .required = true},
                                    {.name = "q_type", .required = true},
                                    {.name = "use_g1u1", .required = true},
                                    {.name = "doweight_stage1", .required = true},
                                    {.name = "kernelName1"},
                                    {.name = "kernelName2"},
                                    {.name = "run_1stage"},
                                    {.name = "_tag"},
                                }};

bool aiter_table_recognise(const CsvTable *table) {
    return table->columns &&
           (csv_table_has(table, Q_TYPE) || csv_table_has(table, Q_DTYPE_A) || csv_table_has(table, Q_DTYPE_W));
}

/* A row's cells up to TAG, trimmed. Those of the key are in lower case and without "torch." and the like. */
typedef char Words[COLUMN_COUNT][512];

static void read_words(const CsvTable *table, size_t row, Words words) {
    for (int column = 0; column < COLUMN_COUNT; column++) {
        const char *text = csv_table_text(table, row, column), *dot = strrchr(text, '.');
        text = dot && column >= ACT_TYPE && column <= Q_TYPE ? dot + 1 : text;
        size_t length = strlen(text);
        text = parse_trim(text, &length);
        snprintf(words[column], sizeof words[column], "%.*s", (int)length, text);
        for (char *at = words[column]; column < KERNEL1 && *at; at++)
            *at = (char)tolower((unsigned char)*at);
    }
}

static bool set_formats(Spec *spec, Words words) {
    static const char FP8[] = "float8_e4m3fn", FP4[] = "float4_e2m1fn_x2", BF16[] = "bfloat16", FP16[] = "float16";
    static const struct {
        const char *q_type, *q_dtype_w, *q_dtype_a;
        const char *weights, *activations;
    } known[] = {
        {"no", BF16, BF16, "bf16", "bf16"},
        {"no", FP16, FP16, "fp16", "fp16"},
        {"per_tensor", FP8, FP8, "fp8_tensor", "fp8_tensor"},
        {"per_tensor", "int8", "int8", "int8_tensor", "int8_tensor"},
        {"per_token", FP8, FP8, "fp8_channel", "fp8_token"},
        {"per_token", "int8", "int8", "int8_channel", "int8_token"},
        {"per_token", "int4", FP8, "int4_channel", "fp8_token"},
        {"per_1x128", FP8, FP8, "fp8_block", "fp8_block"},
        {"per_128x128", FP8, FP8, "fp8_block", "fp8_block"},
        {"per_1x32", FP8, FP8, "mxfp8", "mxfp8"},
        {"per_1x32", FP4, BF16, "mxfp4", "bf16"},
        {"per_1x32", FP4, FP16, "mxfp4", "fp16"},
        {"per_1x32", FP4, FP8, "mxfp4", "mxfp8"},
        {"per_1x32", FP4, FP4, "mxfp4", "mxfp4"},
        {"per_1x32", "int4", BF16, "int4_g32", "bf16"},
    };
    /* Types are compared by their beginnings: float8_e4m3fnuz is the kernel's own business. */
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!strcmp(words[Q_TYPE], known[i].q_type) &&
            !strncmp(words[Q_DTYPE_W], known[i].q_dtype_w, strlen(known[i].q_dtype_w)) &&
            !strncmp(words[Q_DTYPE_A], known[i].q_dtype_a, strlen(known[i].q_dtype_a))) {
            spec->weights = format_find(WEIGHT_FORMATS, known[i].weights);
            spec->activations = format_find(ACTIVATION_FORMATS, known[i].activations);
            return true;
        }
    return false;
}

/* The assembly kernels' GELU is the tanh form. */
static bool set_glu(Spec *spec, const char *act_type, bool gated, bool in_assembly) {
    static const struct {
        const char *act_type, *gated, *alone;
    } known[] = {{"silu", "swiglu", "silu_no_gate"},
                 {"gelu", "geglu", "gelu_no_gate"},
                 {"gelu_tanh", "geglu_tanh", "gelu_tanh_no_gate"},
                 {"swiglu", "swiglu", ""},
                 {"situv2", "situv2", ""},
                 {0}};
    int row = names_find(NAMES_OF(known), in_assembly && !strcmp(act_type, "gelu") ? "gelu_tanh" : act_type);
    const Glu *glu = row < 0 ? NULL : glu_find(gated ? known[row].gated : known[row].alone);
    if (glu)
        spec_set_glu(spec, glu);
    if (glu && !strcmp(act_type, "swiglu"))
        spec->alpha = 1.702, spec->limit = 7, spec->beta = 1;
    return glu;
}

/* Under expert parallelism aiter looks up a topk of -1, and the rank's own experts. Any top_k and ranks would do. */
static void split_experts(Spec *spec) {
    enum { RANKS = 2, USUAL_TOP_K = 8 };
    spec->experts *= RANKS;
    spec->top_k = MIN(USUAL_TOP_K, spec->experts);
    spec->ep = RANKS;
    spec->rank = RANKS - 1;
}

/* "" if moecheck can judge the row. */
static const char *set_arithmetic(Spec *spec, Words words, bool gated, int top_k, Arena *arena) {
    if (!set_formats(spec, words))
        return arena_printf(arena, "moecheck has no %s format with %s weights and %s activations", words[Q_TYPE],
                            words[Q_DTYPE_W], words[Q_DTYPE_A]);
    if (!set_glu(spec, words[ACT_TYPE], gated, strstr(words[KERNEL1], "fmoe_")))
        return arena_printf(arena, "moecheck has no %s activation%s", words[ACT_TYPE], gated ? "" : " without a gate");
    if (!strcmp(words[DTYPE], "float16"))
        spec->dtype = ELEMENT_FP16;
    else if (strcmp(words[DTYPE], "bfloat16") != 0)
        return arena_printf(arena, "moecheck has no %s inputs and outputs", words[DTYPE]);
    if (top_k == -1)
        split_experts(spec);
    else if (top_k != spec->top_k)
        return arena_printf(arena, "moecheck has no topk of %d with %d experts", top_k, spec->experts);
    return "";
}

/* As the adapters report it: the kernels' names with a space between. gfx1250's grouped kernels have one name. */
static const char *expected_dispatch(Words words, bool one_stage, Arena *arena) {
    if (!strncmp(words[KERNEL1], "grouped_gemm", strlen("grouped_gemm")))
        return "grouped_gemm";
    bool has_second = !one_stage && *words[KERNEL1] && *words[KERNEL2] && !names_equal(words[KERNEL2], "null");
    return arena_printf(arena, "%s%s%s", words[KERNEL1], has_second ? " " : "", has_second ? words[KERNEL2] : "");
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Column order does not matter, and a column that is absent is the same as one that is blank or 0. */
static const char *read_decision(const CsvTable *table, size_t row, Arena *arena) {
    static const char *const measured[] = {"us", "us1", "us2", "err1", "err2", "tflops", "bw", "tag", NULL};
    const char *parts[CSV_MAX_COLUMNS];
    size_t count = 0;
    for (int column = KERNEL1; column < table->columns; column++) {
        const char *text = csv_table_text(table, row, column), *name = table->names[column];
        double number = 0;
        Error not_a_number;
        if (parse_is_blank(text) || names_find(measured, name) >= 0)
            continue;
        if (!parse_real(text, table->numbers, &number, &not_a_number))
            parts[count++] = arena_printf(arena, "%s=%s", name, text);
        else if (number != 0)
            parts[count++] = arena_printf(arena, "%s=%.17g", name, number);
    }
    if (arena->failed)
        return NULL;
    qsort(parts, count, sizeof *parts, compare_texts);
    Text joined = {0};
    for (size_t i = 0; i < count; i++)
        text_printf(&joined, "%s\n", parts[i]);
    const char *decision = joined.failed ? NULL : arena_strdup(arena, text_string(&joined));
    text_free(&joined);
    return decision;
}

static bool read_row(AiterRow *out, const CsvTable *table, size_t row, Words words, Arena *arena, Error *error) {
    int units = 0, tokens = 0, hidden = 0, intermediate = 0, experts = 0, top_k = 0;
    bool gated = true, weight_first = false, one_stage = false;
    for (int column = TOKEN; column <= DOWEIGHT_STAGE1; column++)
        if (!csv_table_require(table, row, column, error))
            return false;
    if (!csv_table_int(table, row, CU_NUM, 0, 1 << 16, &units, error) ||
        !csv_table_int(table, row, TOKEN, 1, SPEC_MAX_TOKENS, &tokens, error) ||
        !csv_table_int(table, row, MODEL_DIM, 1, SPEC_MAX_SIZE, &hidden, error) ||
        !csv_table_int(table, row, INTER_DIM, 1, SPEC_MAX_SIZE, &intermediate, error) ||
        !csv_table_int(table, row, EXPERT, 1, SPEC_MAX_EXPERTS, &experts, error) ||
        !csv_table_int(table, row, TOPK, -1, SPEC_MAX_TOP_K, &top_k, error) ||
        !csv_table_bool(table, row, USE_G1U1, &gated, error) ||
        !csv_table_bool(table, row, DOWEIGHT_STAGE1, &weight_first, error) ||
        !csv_table_bool(table, row, RUN_1STAGE, &one_stage, error))
        return false;
    /* Older files have no gfx column, and aiter infers it from the compute units. */
    const char *gfx = !strncmp(words[GFX], "gfx", 3) ? words[GFX] : units == 256 ? "gfx950" : "gfx942";
    out->name =
        units ? arena_printf(arena, "%s:%d %s/%dcu", path_name(table->path), csv_table_line(table, row), gfx, units)
              : arena_printf(arena, "%s:%d", path_name(table->path), csv_table_line(table, row));
    out->key = arena_printf(arena, "%s %d %d %d %d %d %d %s %s %s %s %s %d %d", gfx, units, tokens, hidden,
                            intermediate, experts, top_k, words[ACT_TYPE], words[DTYPE], words[Q_DTYPE_A],
                            words[Q_DTYPE_W], words[Q_TYPE], gated, weight_first);
    out->decision = read_decision(table, row, arena);
    out->spec = spec_with_defaults(hidden, intermediate, experts, MAX(1, MIN(top_k, experts)), tokens);
    out->spec.weight_at = weight_first ? WEIGHT_AT_GEMM1 : WEIGHT_AT_OUTPUT;
    out->spec.unsupported = set_arithmetic(&out->spec, words, gated, top_k, arena);
    out->spec.expect_dispatch = expected_dispatch(words, one_stage, arena);
    return (out->decision && !arena->failed) || FAIL_NO_MEMORY(error);
}

/* The rows that aiter would use. */
typedef struct {
    const CsvTable *table;
    AiterRow *rows; /* one for each of the table's; `key` is NULL in those that aiter drops */
    json_t *by_key;
} LiveRows;

static bool read_rows(LiveRows *live, Arena *arena, Error *error) {
    const CsvTable *table = live->table;
    if (!(live->rows = ARENA_NEW(arena, AiterRow, table->rows)))
        return FAIL_NO_MEMORY(error);
    for (size_t row = 0; row < table->rows; row++) {
        Words words;
        read_words(table, row, words);
        AiterRow *read = &live->rows[row];
        if (!strcmp(words[TAG], "flydsl_fallback"))
            continue;
        if (!read_row(read, table, row, words, arena, error))
            return false;
        if (json_object_get(live->by_key, read->key))
            read->key = NULL;
        else if (json_object_set_new_nocheck(live->by_key, read->key, json_integer((json_int_t)row)))
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

/* A removed row leaves aiter to its default kernels, which are what must now be right. */
static bool add_rows(SpecList *list, const LiveRows *live, const LiveRows *other, bool removed, uint64_t seed,
                     Error *error) {
    const CsvTable *table = live->table;
    for (size_t row = 0; table && row < table->rows; row++) {
        AiterRow *added = &live->rows[row];
        const json_t *twin = added->key && other->rows ? json_object_get(other->by_key, added->key) : NULL;
        if (!added->key ||
            (twin && (removed || !strcmp(added->decision, other->rows[json_integer_value(twin)].decision))))
            continue;
        added->spec.seed = seed;
        if (removed)
            added->spec.expect_dispatch = "";
        if (*added->spec.expect_dispatch && !aiter_is_bucket(added->spec.tokens))
            spec_list_note(list, "%s:%d: aiter never looks up a token count of %d, so this row will not be used",
                           table->path, csv_table_line(table, row), added->spec.tokens);
        if (!aiter_row_expand(list, added, error))
            return CSV_FAIL_WITHIN(table, row, -1, error);
    }
    return true;
}

bool aiter_table_add(SpecList *list, const CsvTable *table, const CsvTable *before, uint64_t seed, Error *error) {
    if (MAX(table->rows, before ? before->rows : 0) > SPEC_MAX_CASES)
        return FAIL(error, "%s: more than the limit of %d rows", table->path, SPEC_MAX_CASES);
    LiveRows now = {.table = table, .by_key = json_object()}, then = {.table = before, .by_key = json_object()};
    bool ok = read_rows(&now, &list->arena, error) && (!before || read_rows(&then, &list->arena, error)) &&
              add_rows(list, &now, &then, false, seed, error) && add_rows(list, &then, &now, true, seed, error);
    json_decref(now.by_key);
    json_decref(then.by_key);
    return ok;
}
