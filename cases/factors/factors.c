#include "cases/factors/factors.h"

#include "base/numeric.h"
#include "base/paths.h"
#include "cases/spec/spec_keys.h"
#include "cases/spec/sweep.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *trimmed(char *text) {
    size_t length = strlen(text);
    char *start = (char *)parse_trim(text, &length);
    start[length] = '\0';
    return start;
}

/* So that two spellings of one key clash. */
static const char *usual_key(const char *key, Arena *arena) {
    const char *option = sweep_option_key(key);
    int known = csv_columns_find(SPEC_KEY_NAMES, key);
    return option ? arena_printf(arena, "opt.%s", option) : known < 0 ? key : SPEC_KEY_NAMES[known].name;
}

static bool parse_value(Value *value, Arena *arena, Error *error) {
    KeyValue *settings = NULL;
    char *rest = value->text ? arena_strdup(arena, value->text) : NULL;
    for (char *setting; (setting = strsep(&rest, ",")) && !parse_is_blank(setting);) {
        const char *key = trimmed(strsep(&setting, "="));
        if (!setting || strchr(setting, '|'))
            return FAIL(error, "'%.100s' is not KEY=VALUE, with one value", value->text);
        if (!(settings = arena_grow(arena, settings, (size_t)value->setting_count, sizeof *settings)))
            break;
        settings[value->setting_count++] = (KeyValue){usual_key(key, arena), trimmed(setting)};
    }
    value->settings = settings;
    return !arena->failed || FAIL_NO_MEMORY(error);
}

static const char *value_of(const Value *value, const char *key) {
    for (int i = 0; i < value->setting_count; i++)
        if (strcasecmp(value->settings[i].key, key) == 0)
            return value->settings[i].value;
    return NULL;
}

bool values_clash(const Value *a, const Value *b) {
    for (int i = 0; i < a->setting_count; i++)
        if (value_of(b, a->settings[i].key))
            return true;
    return a->factor != NO_FACTOR && a->factor == b->factor;
}

static bool add_value(Factors *factors, Value value, Error *error) {
    if (factors->value_count == MOST_VALUES)
        return FAIL(error, "the gate has room for %d values, options included", MOST_VALUES);
    factors->values[factors->value_count] = value;
    return parse_value(&factors->values[factors->value_count++], &factors->arena, error);
}

static bool add_factor(Factors *factors, char *values, Error *error) {
    Value value = {.factor = factors->factor_count++, .is_plain = true};
    for (char *text; (text = strsep(&values, "|")); value.is_plain = false) {
        value.text = trimmed(text);
        if (!add_value(factors, value, error))
            return false;
    }
    return true;
}

static int find_value(const Factors *factors, const char *text) {
    int value = 0;
    while (value < factors->value_count && strcmp(factors->values[value].text, text) != 0)
        value++;
    return value;
}

static bool add_named_row(Factors *factors, const char *name, char *values, Error *error) {
    Combination row = {.name = arena_strdup(&factors->arena, name), .option = NO_VALUE};
    for (char *text; (text = strsep(&values, "&"));) {
        if (strcmp(text = trimmed(text), "two options") == 0) {
            row.pairs_options = true;
            continue;
        }
        int value = find_value(factors, text);
        if (value == factors->value_count && !add_value(factors, (Value){.text = text, .factor = NO_FACTOR}, error))
            return false;
        row.values.has[value] = true;
    }
    factors->named_rows = arena_grow(&factors->arena, factors->named_rows, factors->named_row_count, sizeof row);
    if (factors->arena.failed)
        return FAIL_NO_MEMORY(error);
    factors->named_rows[factors->named_row_count++] = row;
    return true;
}

/* Whether the operation has a use for any, or all, of the keys that a cell of the table sets. */
static bool has_use_for(const Factors *factors, const char *cell, bool for_all, Arena *arena) {
    Spec spec = {.operation = factors->operation};
    for (char *rest = arena_strdup(arena, cell), *setting; (setting = strsep(&rest, ",|&"));) {
        int key = csv_columns_find(SPEC_KEY_NAMES, trimmed(strsep(&setting, "=")));
        if (key >= 0 && spec_key_matters(&spec, (SpecKey)key) != for_all)
            return !for_all;
    }
    return for_all;
}

static bool read_table(Factors *factors, Error *error) {
    enum { NAME, ONE_OF, ALL_OF };
    static const CsvColumn columns[] = {{"name", NULL, true}, {"one_of", NULL, true}, {"all_of", NULL, true}, {0}};
    const char *path = paths_data(&factors->arena, "factors/gate.csv");
    CsvTable table = {0};
    bool ok = (path || FAIL_NO_MEMORY(error)) && csv_table_read(&table, path, &(CsvSchema){.columns = columns}, error);
    for (size_t row = 0; ok && row < table.rows; row++) {
        bool is_factor = *csv_table_text(&table, row, ONE_OF);
        char *values = arena_strdup(&factors->arena, csv_table_text(&table, row, is_factor ? ONE_OF : ALL_OF));
        /* The first factor is N, which every operation has. */
        if (values && row && !has_use_for(factors, values, !is_factor, &factors->arena))
            continue;
        ok = (values || FAIL_NO_MEMORY(error)) &&
             (is_factor ? add_factor(factors, values, error)
                        : add_named_row(factors, csv_table_text(&table, row, NAME), values, error));
    }
    csv_table_free(&table);
    return ok;
}

static bool makes_a_case(const Factors *factors, const ValueSet *values, Error *error) {
    SpecList list = {0};
    bool ok = factors_make_case(factors, &(Combination){.name = "", .values = *values}, &list, error);
    spec_list_free(&list);
    return ok;
}

static bool add_option(Factors *factors, const char *word, Error *error) {
    int added = factors->value_count;
    Value option = {.text = arena_printf(&factors->arena, "opt.%s", word), .factor = NO_FACTOR, .is_option = true};
    if (option.text && find_value(factors, option.text) < added)
        return true;
    if (!add_value(factors, option, error))
        return false;
    Value *value = &factors->values[added];
    for (int other = 0; other < added; other++)
        if (values_clash(value, &factors->values[other]))
            value->factor = factors->values[other].factor;
    value->factor = value->factor == NO_FACTOR ? factors->factor_count++ : value->factor;
    ValueSet alone = {0};
    alone.has[added] = true;
    return (value->setting_count == 1 || FAIL(error, "write a comma as %%2C")) && makes_a_case(factors, &alone, error);
}

bool factors_read(Factors *factors, Error *error) {
    factors->pinned = (Value){.text = factors->pins, .factor = NO_FACTOR};
    Operation operation = factors->operation;
    const char *formats =
        operation_has(operation, STEPS_GEMM)
            ? arena_printf(&factors->arena, "%s-%s-", factors->weights->name, factors->activations->name)
        : operation_has(operation, STEPS_QUANTIZE) ? arena_printf(&factors->arena, "%s-", factors->activations->name)
                                                   : "";
    factors->prefix = operation == OPERATION_MOE
                          ? formats
                          : arena_printf(&factors->arena, "%s-%s", OPERATION_NAMES[operation], formats);
    if (factors->arena.failed)
        return FAIL_NO_MEMORY(error);
    if (!read_table(factors, error))
        return false;
    if (!parse_value(&factors->pinned, &factors->arena, error) || !makes_a_case(factors, &(ValueSet){0}, error))
        return FAIL_WITHIN(error, "--pin");
    char *rest = arena_strdup(&factors->arena, factors->options ? factors->options : "");
    for (const char *word; (word = strsep(&rest, " "));)
        if (*word && !add_option(factors, word, error))
            return FAIL_WITHIN(error, "option '%.100s'", word);
    return !factors->arena.failed || FAIL_NO_MEMORY(error);
}

void factors_free(Factors *factors) {
    arena_free(&factors->arena);
}

void value_set_put(const Factors *factors, ValueSet *set, int value) {
    for (int other = 0; other < factors->value_count; other++)
        if (factors->values[other].factor != NO_FACTOR &&
            factors->values[other].factor == factors->values[value].factor)
            set->has[other] = false;
    set->has[value] = true;
}

ValueSet factors_plain(const Factors *factors) {
    ValueSet plain = {0};
    for (int value = 0; value < factors->value_count; value++)
        plain.has[value] = factors->values[value].is_plain;
    return plain;
}

/* Values, of which the first to set a key decides it. */
typedef struct {
    const Value *values[MOST_VALUES + 1];
    int count;
} Layers;

static Layers stack_values(const Factors *factors, const ValueSet *chosen) {
    Layers layers = {{&factors->pinned}, 1};
    ValueSet all = factors_plain(factors);
    for (int value = 0; value < factors->value_count; value++)
        if (chosen->has[value])
            value_set_put(factors, &all, value);
    for (int plain = 0; plain <= 1; plain++)
        for (int value = 0; value < factors->value_count; value++)
            if (all.has[value] && factors->values[value].is_plain == plain)
                layers.values[layers.count++] = &factors->values[value];
    return layers;
}

static const char *decided(const Layers *layers, const char *key, const char *otherwise) {
    for (int i = 0; i < layers->count; i++)
        if (value_of(layers->values[i], key))
            return value_of(layers->values[i], key);
    return otherwise;
}

static long decided_number(const Layers *layers, const char *key, const char *otherwise) {
    return strtol(decided(layers, key, otherwise), NULL, 10);
}

static void append_setting(const Layers *layers, KeyValue setting, Text *text) {
    static const char *const own_keys[] = {"N", "tp_rank", "ep_rank"};
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        if (strcmp(setting.key, own_keys[i]) == 0)
            return;
    const char *size = setting.value && strcmp(setting.key, "calls") == 0 ? strchr(setting.value, 'N') : NULL;
    if (size)
        text_printf(text, ",calls=%.*s%s%s", (int)(size - setting.value), setting.value, decided(layers, "N", ""),
                    size + 1);
    else
        text_printf(text, ",%s=%s", setting.key, setting.value);
}

/* Each row has data of its own, so that no two come to the same case when values are left out of them. */
static uint64_t seed_of(const Factors *factors, const char *name) {
    enum { SEEDS = 1000003 };
    uint64_t number = 0;
    for (; *name; name++)
        number = (number * 131 + (unsigned char)*name) % SEEDS;
    return factors->seed + number;
}

bool factors_make_case(const Factors *factors, const Combination *row, SpecList *list, Error *error) {
    Layers layers = stack_values(factors, &row->values);
    char rank[24];
    snprintf(rank, sizeof rank, "%ld",
             decided_number(&layers, "ep_rank", "0") * decided_number(&layers, "tp", "1") +
                 decided_number(&layers, "tp_rank", "0"));
    const KeyValue defaults[] = {{"op", OPERATION_NAMES[factors->operation]},
                                 {"weights", factors->weights->name},
                                 {"activations", factors->activations->name},
                                 {"rank", rank},
                                 {"repeats", "1"}};
    layers.values[layers.count++] = &(Value){.settings = defaults, .setting_count = COUNT_OF(defaults)};
    Text text = {0};
    for (int i = 0; i < layers.count; i++)
        for (const KeyValue *setting = layers.values[i]->settings;
             setting && setting < layers.values[i]->settings + layers.values[i]->setting_count; setting++)
            if (decided(&layers, setting->key, NULL) == setting->value)
                append_setting(&layers, *setting, &text);
    bool ok = (!text.failed || FAIL_NO_MEMORY(error)) &&
              spec_list_parse(list, text_string(&text), seed_of(factors, row->name), error);
    text_free(&text);
    if (!ok)
        return false;
    Spec *spec = &list->specs[list->count - 1];
    spec->name = arena_printf(&list->arena, "%s%s", factors->prefix, row->name);
    if (spec->operation != factors->operation)
        return FAIL(error, "choose the operation with --op");
    if (spec->weights != factors->weights || spec->activations != factors->activations)
        return FAIL(error, "choose the formats with --weights and --activations");
    if (spec->data == DATA_ALL || spec->reduce != REDUCE_NONE)
        return FAIL(error, "a generated row is one layer with one family of data");
    return spec->name || FAIL_NO_MEMORY(error);
}

double factors_cost(const Factors *factors, const ValueSet *values) {
    /* As multiplications: making and storing a weight, judging an output, and clearing and adding a route's. */
    enum { WEIGHT = 32, OUTPUT = 64, ROUTE_OUTPUT = 8 };
    SpecList list = {0};
    Error invalid;
    Layer layer;
    double cost = INFINITY;
    if (factors_make_case(factors, &(Combination){.name = "", .values = *values}, &list, &invalid) &&
        spec_layer_shape(list.specs, &layer)) {
        double tokens = list.specs->tokens;
        for (int call = 0; call < list.specs->call_count; call++)
            tokens += list.specs->calls[call];
        double matrices = 2 * layer_has(&layer, STEP_FIRST_GEMM) + layer_has(&layer, STEP_SECOND_GEMM);
        double expert = matrices * layer.hidden * layer.intermediate, routes = tokens * layer.top_k;
        cost = expert * (routes / layer.ep + WEIGHT * layer.experts) +
               layer_output_width(&layer) * (OUTPUT * tokens + ROUTE_OUTPUT * routes) +
               (layer.operation == OPERATION_MOE ? 0 : OUTPUT * tokens * (double)layer_input_width(&layer));
    }
    spec_list_free(&list);
    return cost;
}
