#include "planner/rules.h"

#include "base/csv/csv_table.h"
#include "base/files.h"
#include "base/names.h"
#include "base/paths.h"
#include "ref/layer/layer.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

const char *const GLU_KIND_NAMES[] = {"silu", "gelu", "swiglu_oai", "other", NULL};
static const char *const PADS_NAMES[] = {"unused", "loaded", "even", "lost", "hidden", NULL};
static const char *const SEVERITY_NAMES[] = {"fail", "warn", NULL};
static const char NO_BREAK_SPACE[] = "\xC2\xA0";

enum { MAX_RULES = 1000, MAX_MULTIPLE = 1 << 16, MAX_PAD_FACTOR = 16 };

enum {
    BACKEND,
    ARCHS,
    WEIGHTS,
    ACTIVATIONS,
    GLU,
    MIN_TP,
    MAX_TP,
    MAX_EP,
    NEEDS_MULTIPLE,
    MAX_CHANNELS,
    BIAS,
    LIMIT,
    RUNS_ON,
    EVEN_SHARDS,
    ROUND_HIDDEN,
    ROUND_INTERMEDIATE,
    WEIGHT_LAYOUT,
    SCALE_LAYOUT,
    KERNEL_WEIGHT_LAYOUT,
    KERNEL_SCALE_LAYOUT,
    PADS,
    HIDDEN_PAD_STEP,
    INTERMEDIATE_PAD_STEP,
    INTERMEDIATE_PAD_FACTOR,
    PAD_FINDINGS,
    DESCRIPTION,
    COLUMN_COUNT
};

static const CsvColumn COLUMNS[COLUMN_COUNT + 1] = {
    [BACKEND] = {.name = "backend", .required = true},
    [ARCHS] = {.name = "archs", .aliases = "arch gpu gpus", .required = true},
    [WEIGHTS] = {.name = "weights"},
    [ACTIVATIONS] = {.name = "activations"},
    [GLU] = {.name = "glu"},
    [MIN_TP] = {.name = "min_tp"},
    [MAX_TP] = {.name = "max_tp"},
    [MAX_EP] = {.name = "max_ep"},
    [NEEDS_MULTIPLE] = {.name = "needs_multiple"},
    [MAX_CHANNELS] = {.name = "max_channels"},
    [BIAS] = {.name = "has_bias"},
    [LIMIT] = {.name = "has_limit"},
    [RUNS_ON] = {.name = "runs_on"},
    [EVEN_SHARDS] = {.name = "even_shards"},
    [ROUND_HIDDEN] = {.name = "round_hidden"},
    [ROUND_INTERMEDIATE] = {.name = "round_intermediate"},
    [WEIGHT_LAYOUT] = {.name = "weight_layout"},
    [SCALE_LAYOUT] = {.name = "scale_layout"},
    [KERNEL_WEIGHT_LAYOUT] = {.name = "kernel_weight_layout"},
    [KERNEL_SCALE_LAYOUT] = {.name = "kernel_scale_layout"},
    [PADS] = {.name = "pads"},
    [HIDDEN_PAD_STEP] = {.name = "hidden_pad_step"},
    [INTERMEDIATE_PAD_STEP] = {.name = "intermediate_pad_step"},
    [INTERMEDIATE_PAD_FACTOR] = {.name = "intermediate_pad_factor"},
    [PAD_FINDINGS] = {.name = "pad_findings"},
    [DESCRIPTION] = {.name = "description", .aliases = "note notes comment"},
};

typedef struct {
    const CsvTable *table;
    size_t row;
    Arena *arena;
    Error *error;
} RowReader;

static const char *cell(RowReader reader, int column) {
    return csv_table_text(reader.table, reader.row, column);
}

static bool fail_in(RowReader reader, int column) {
    return CSV_FAIL_WITHIN(reader.table, reader.row, column, reader.error);
}

static bool means_any(const char *text) {
    return parse_is_blank(text) || names_equal(text, "any") || names_equal(text, "all");
}

typedef bool AddItem(void *list, const char *item, Error *error);

/* Items are separated by | , ; or spaces, but a name that is written with spaces ("FP8 static") stays whole. */
static bool read_items(RowReader reader, int column, AddItem *add, void *list) {
    char *rest = arena_strdup(reader.arena, cell(reader, column));
    if (!rest)
        return FAIL_NO_MEMORY(reader.error);
    for (char *space = rest; (space = strstr(space, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    for (char *piece; (piece = strsep(&rest, "|,;"));) {
        if (parse_is_blank(piece) || add(list, piece + strspn(piece, " "), reader.error))
            continue;
        for (char *word; (word = strsep(&piece, " \t\r\n"));)
            if (*word && !add(list, word, reader.error))
                return fail_in(reader, column);
    }
    return true;
}

typedef struct {
    const char *const *names;
    unsigned members;
} NameSet;

static bool add_name(void *list, const char *item, Error *error) {
    NameSet *set = list;
    int index;
    if (!names_choose(set->names, "value", item, &index, error))
        return false;
    set->members |= 1U << index;
    return true;
}

static bool read_set(RowReader reader, int column, const char *const *names, unsigned *members) {
    NameSet set = {names, 0};
    if (!means_any(cell(reader, column)) && !read_items(reader, column, add_name, &set))
        return false;
    *members = set.members ? set.members : UINT_MAX;
    return true;
}

typedef struct {
    Arena *arena;
    const char **patterns;
    size_t count;
} PatternList;

static bool add_pattern(void *list, const char *item, Error *error) {
    PatternList *patterns = list;
    return arch_choose_pattern(item, &patterns->patterns[patterns->count], patterns->arena, error) && ++patterns->count;
}

static bool read_archs(RowReader reader, int column, ArchPatterns *archs) {
    if (means_any(cell(reader, column)))
        return true;
    PatternList list = {reader.arena, ARENA_NEW(reader.arena, const char *, strlen(cell(reader, column)) + 1), 0};
    if (!list.patterns)
        return FAIL_NO_MEMORY(reader.error);
    if (!read_items(reader, column, add_pattern, &list))
        return false;
    *archs = list.count ? list.patterns : NULL;
    return true;
}

static bool read_layout(RowReader reader, int column, bool for_scales, Layout *layout) {
    const char *text = cell(reader, column);
    if (parse_is_blank(text))
        return true;
    if (names_equal(text, "plain") || names_equal(text, "none")) {
        *layout = LAYOUT_PLAIN;
        return true;
    }
    if (!layout_choose(text, layout, reader.error))
        return fail_in(reader, column);
    return layout_is_for_scales(*layout) == for_scales ||
           CSV_FAIL(reader.table, reader.row, column, reader.error, "expected a layout for %s, which %s is not",
                    for_scales ? "scales" : "weights", layout_name(*layout));
}

static bool read_layout_use(RowReader reader, int written, int read, LayoutUse *use) {
    use->written = LAYOUT_PLAIN;
    if (!read_layout(reader, written, written == SCALE_LAYOUT, &use->written))
        return false;
    use->read = use->written;
    return read_layout(reader, read, written == SCALE_LAYOUT, &use->read);
}

static bool read_count(RowReader reader, int column, int blank, int most, int *value) {
    *value = blank;
    return csv_table_int(reader.table, reader.row, column, 1, most, value, reader.error);
}

static bool read_need(RowReader reader, int column, Need *need) {
    bool present = false;
    if (means_any(cell(reader, column)))
        return true;
    bool ok = csv_table_bool(reader.table, reader.row, column, &present, reader.error);
    *need = present ? NEED_PRESENT : NEED_ABSENT;
    return ok;
}

static bool read_conditions(RowReader reader, Rule *rule) {
    /* Otherwise a stray line, such as "Total", would be a backend that takes everything. */
    if (parse_is_blank(cell(reader, ARCHS)))
        return CSV_FAIL(reader.table, reader.row, ARCHS, reader.error, "expected the rule's archs, or 'any'");
    return read_archs(reader, ARCHS, &rule->archs) &&
           read_set(reader, WEIGHTS, NAMES_OF(WEIGHT_FORMATS), &rule->weights) &&
           read_set(reader, ACTIVATIONS, NAMES_OF(ACTIVATION_FORMATS), &rule->activations) &&
           read_set(reader, GLU, GLU_KIND_NAMES, &rule->glus) &&
           read_count(reader, MIN_TP, 1, INT_MAX, &rule->min_tp) &&
           read_count(reader, MAX_TP, INT_MAX, INT_MAX, &rule->max_tp) &&
           read_count(reader, MAX_EP, INT_MAX, INT_MAX, &rule->max_ep) &&
           read_count(reader, NEEDS_MULTIPLE, 1, MAX_MULTIPLE, &rule->needs_multiple) &&
           read_count(reader, MAX_CHANNELS, INT_MAX, INT_MAX, &rule->max_channels) &&
           read_need(reader, BIAS, &rule->bias) && read_need(reader, LIMIT, &rule->limit) &&
           (rule->min_tp <= rule->max_tp ||
            CSV_FAIL(reader.table, reader.row, MAX_TP, reader.error, "expected at least min_tp, %d", rule->min_tp));
}

static bool read_consequences(RowReader reader, Rule *rule) {
    int pads = PADS_UNUSED, severity = 0;
    bool ok = read_archs(reader, RUNS_ON, &rule->runs_on) &&
              read_count(reader, EVEN_SHARDS, 0, MAX_MULTIPLE, &rule->even_shards) &&
              read_count(reader, ROUND_HIDDEN, 1, MAX_MULTIPLE, &rule->round_hidden) &&
              read_count(reader, ROUND_INTERMEDIATE, 1, MAX_MULTIPLE, &rule->round_intermediate) &&
              read_layout_use(reader, WEIGHT_LAYOUT, KERNEL_WEIGHT_LAYOUT, &rule->weight_layout) &&
              read_layout_use(reader, SCALE_LAYOUT, KERNEL_SCALE_LAYOUT, &rule->scale_layout) &&
              csv_table_choice(reader.table, reader.row, PADS, PADS_NAMES, &pads, reader.error) &&
              read_count(reader, HIDDEN_PAD_STEP, 1, MAX_MULTIPLE, &rule->hidden_pad_step) &&
              read_count(reader, INTERMEDIATE_PAD_STEP, 1, MAX_MULTIPLE, &rule->intermediate_pad_step) &&
              read_count(reader, INTERMEDIATE_PAD_FACTOR, 1, MAX_PAD_FACTOR, &rule->intermediate_pad_factor) &&
              csv_table_choice(reader.table, reader.row, PAD_FINDINGS, SEVERITY_NAMES, &severity, reader.error);
    rule->pads = (Pads)pads;
    rule->pads_only_warn = severity != 0;
    return ok;
}

/* Rules of one backend share one string, in lower case. */
static bool read_backend(RowReader reader, RuleSet *set, Rule *rule) {
    if (!csv_table_require(reader.table, reader.row, BACKEND, reader.error))
        return false;
    size_t length = strlen(cell(reader, BACKEND)), index = 0;
    const char *start = parse_trim(cell(reader, BACKEND), &length);
    char *name = arena_printf(reader.arena, "%.*s", (int)length, start);
    rule->description = arena_strdup(reader.arena, cell(reader, DESCRIPTION));
    if (!name || !rule->description)
        return FAIL_NO_MEMORY(reader.error);
    make_printable(name);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    while (set->backends[index] && !names_equal(set->backends[index], name))
        index++;
    if (!set->backends[index])
        set->backends[index] = name;
    rule->backend = set->backends[index];
    return true;
}

static bool read_rules(RuleSet *set, const CsvTable *table, Error *error) {
    if (table->rows == 0 || table->rows > MAX_RULES)
        return FAIL(error, "%s: expected 1 to %d rules, found %zu", table->path, MAX_RULES, table->rows);
    set->rules = ARENA_NEW(&set->arena, Rule, table->rows);
    set->backends = ARENA_NEW(&set->arena, const char *, table->rows + 1);
    if (!set->rules || !set->backends)
        return FAIL_NO_MEMORY(error);
    for (; set->count < table->rows; set->count++) {
        RowReader reader = {table, set->count, &set->arena, error};
        Rule *rule = &set->rules[set->count];
        if (!read_backend(reader, set, rule) || !read_conditions(reader, rule) || !read_consequences(reader, rule))
            return false;
    }
    return true;
}

/* A shipped name wins, so that a stray file cannot change what "vllm" means. */
static const char *find_rules(RuleSet *set, const char *typed, Error *error) {
    set->name = typed;
    if (strchr(typed, '/'))
        return typed;
    const char *folder = paths_data(&set->arena, "rules");
    const char **names = folder ? folder_list(&set->arena, folder, ".csv", error) : NULL;
    int index;
    if (!names || !names_choose(names, "rule set", typed, &index, error))
        return path_exists(typed) || strcasestr(typed, ".csv") ? typed : NULL;
    set->name = names[index];
    return arena_printf(&set->arena, "%s/%s.csv", folder, set->name);
}

bool rules_load(RuleSet *set, const char *name_or_path, Error *error) {
    *set = (RuleSet){0};
    const char *path = find_rules(set, name_or_path, error);
    if (!path)
        return set->arena.failed ? FAIL_NO_MEMORY(error) : false;
    CsvTable table;
    bool ok = csv_table_read(&table, path, &(CsvSchema){.columns = COLUMNS}, error) && read_rules(set, &table, error);
    csv_table_free(&table);
    return ok;
}

void rules_free(RuleSet *set) {
    arena_free(&set->arena);
}

bool rules_choose_arch(RuleSet *set, const char *typed, const char **arch, Error *error) {
    if (arch_choose(typed, arch, error))
        return true;
    for (size_t i = 0; i < set->count; i++)
        if ((*arch = arch_named_by(set->rules[i].archs, typed, &set->arena)))
            return true;
    return false;
}

bool rules_list_backends(void (*show)(const char *name, const char *description), Error *error) {
    RuleSet set;
    bool ok = rules_load(&set, DEFAULT_RULES, error);
    for (size_t i = 0, shown = 0; ok && i < set.count; i++)
        if (set.rules[i].backend == set.backends[shown])
            show(set.backends[shown++], set.rules[i].description);
    rules_free(&set);
    return ok;
}
