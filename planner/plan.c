#include "planner/plan.h"

#include "base/numeric.h"
#include "planner/choice.h"

#include <assert.h>

enum { LARGEST_CURE = 1024 };

typedef struct {
    Plan *plan;
    const Spec *spec;
    const Rule *rule;
    Arena *arena;
} Planner;

#define PHRASE(planner, ...) arena_printf((planner).arena, __VA_ARGS__)

static void add_finding(Planner planner, Cause cause, const char *message, const char *cure) {
    Plan *plan = planner.plan;
    assert(plan->finding_count < PLAN_MAX_FINDINGS);
    plan->findings[plan->finding_count++] = (Finding){cause, message, cure};
}

typedef struct {
    int experts, hidden, intermediate;
} Sizes;

/* In the order that loaders rearrange them. */
typedef enum { W13, W13_SCALE, W2, W2_SCALE, PART_COUNT } Part;
static const char *const PART_NAMES[] = {"w13", "w13_scale", "w2", "w2_scale"};

static bool is_scale(Part part) {
    return part == W13_SCALE || part == W2_SCALE;
}

static Layout part_layout(const Rule *rule, Part part) {
    return is_scale(part) ? rule->scale_layout.written : rule->weight_layout.written;
}

/* Only MX formats have scales of any size, and only theirs are ever rearranged. */
static LayoutShape part_shape(const Spec *spec, Sizes sizes, Part part) {
    bool gate_up = part == W13 || part == W13_SCALE;
    int k = gate_up ? sizes.hidden : sizes.intermediate;
    size_t scales = format_is_mx(spec->weights) ? (size_t)k / MX_BLOCK : 0;
    return (LayoutShape){.experts = (size_t)sizes.experts,
                         .rows = gate_up ? 2 * (size_t)sizes.intermediate : (size_t)sizes.hidden,
                         .columns = is_scale(part) ? scales : weight_row_bytes(spec->weights, k),
                         .gate_up = gate_up};
}

static LayoutOutcome check_part(Layout layout, LayoutShape shape) {
    size_t bytes = shape.experts * shape.rows * shape.columns;
    return layout == LAYOUT_PLAIN || bytes == 0 ? (LayoutOutcome){.bytes = bytes} : layout_check(layout, shape);
}

static bool is_sound(Fit fit) {
    return fit == FIT_EXACT || fit == FIT_PADDED;
}

static Sizes allocate(const Spec *spec, int experts, int round_hidden, int round_intermediate) {
    return (Sizes){experts, ROUND_UP(spec->hidden, round_hidden),
                   ROUND_UP(CEIL_DIV(spec->intermediate, spec->tp), round_intermediate)};
}

static bool holds_what_is_loaded(Planner planner, Sizes sizes) {
    return sizes.intermediate >= planner.plan->loaded_intermediate;
}

static bool all_parts_fit(Planner planner, Sizes sizes) {
    for (Part part = 0; part < PART_COUNT; part++)
        if (!is_sound(check_part(part_layout(planner.rule, part), part_shape(planner.spec, sizes, part)).fit))
            return false;
    return holds_what_is_loaded(planner, sizes);
}

/* The least rounding that works. Layouts need powers of two up to 256, so there is always one. */
static const char *rounding_cure(Planner planner) {
    int multiple = MX_BLOCK;
    while (multiple < LARGEST_CURE && !all_parts_fit(planner, allocate(planner.spec, 1, multiple, multiple)))
        multiple *= 2;
    Sizes cured = allocate(planner.spec, 1, multiple, multiple);
    return PHRASE(planner, "round hidden and intermediate up to multiples of %d, giving %dx%d", multiple, cured.hidden,
                  cured.intermediate);
}

static const char *describe_misfit(Planner planner, Part part, LayoutShape shape, const LayoutOutcome *outcome) {
    const char *damage = "";
    if (outcome->misplaced > 0)
        damage = PHRASE(planner, ", which misplaces %.1f%% of them", 100 * outcome->misplaced);
    return PHRASE(planner, "%s %s %s [%zu, %zu, %zu]: %s%s", layout_name(part_layout(planner.rule, part)),
                  outcome->fit == FIT_REFUSED ? "refuses" : "silently scrambles", PART_NAMES[part], shape.experts,
                  shape.rows, shape.columns, outcome->message, damage ? damage : "");
}

/* Reports the parts with this fit. Whether a reshape succeeds depends on the number of experts, of which the first
 * expert-parallel ranks may have one more than the last. */
static void check_layouts(Planner planner, Fit fit) {
    const Spec *spec = planner.spec;
    for (Part part = 0; part < PART_COUNT; part++)
        for (int experts = CEIL_DIV(spec->experts, spec->ep); experts >= MAX(1, spec->experts / spec->ep); experts--) {
            Sizes sizes = {experts, planner.plan->padded_hidden, planner.plan->padded_intermediate};
            LayoutShape shape = part_shape(spec, sizes, part);
            LayoutOutcome outcome = check_part(part_layout(planner.rule, part), shape);
            if (outcome.fit != fit)
                continue;
            add_finding(planner, fit == FIT_REFUSED ? CAUSE_RESHAPE : CAUSE_PADDING,
                        describe_misfit(planner, part, shape, &outcome), rounding_cure(planner));
            break;
        }
}

static const char *split_cure(Planner planner, int multiple) {
    int intermediate = planner.spec->intermediate, tp = planner.spec->tp;
    while (tp > 1 && intermediate % (tp * multiple))
        tp--;
    if (intermediate % multiple)
        return PHRASE(planner, "pad the checkpoint's intermediate size to %d",
                      ROUND_UP(intermediate, planner.spec->tp * multiple));
    return PHRASE(planner, "use tp=%d, or split the experts with ep=%d", tp, planner.spec->tp * planner.spec->ep);
}

static void check_even_shards(Planner planner) {
    const Spec *spec = planner.spec;
    int share = spec->intermediate / spec->tp, multiple = planner.rule->even_shards, block = spec->weights->block;
    if (share % multiple)
        add_finding(planner, CAUSE_RESHAPE,
                    PHRASE(planner, "a rank's %d channels are not a multiple of %d, so they cut a block of scales",
                           share, multiple),
                    split_cure(planner, MAX(multiple, block)));
    else if (block && share % block)
        add_finding(planner, CAUSE_NONE,
                    PHRASE(planner, "a rank's %d channels cut the %d-wide blocks of scales; only %s takes finer ones",
                           share, block, planner.rule->backend),
                    split_cure(planner, block));
}

static void check_split(Planner planner) {
    const Spec *spec = planner.spec;
    if (spec->intermediate % spec->tp == 0 && planner.rule->even_shards)
        check_even_shards(planner);
    if (spec->intermediate % spec->tp != 0)
        add_finding(
            planner, CAUSE_ERROR,
            PHRASE(planner, "intermediate %d cannot be split evenly over %d ranks", spec->intermediate, spec->tp),
            "use a tp that divides it, or split the experts with ep");
}

static void check_allocation(Planner planner) {
    const Plan *plan = planner.plan;
    if (plan->padded_intermediate < plan->loaded_intermediate)
        add_finding(planner, CAUSE_PADDING,
                    PHRASE(planner, "a rank allocates %d channels, which cuts a scale block, but is to load %d",
                           plan->padded_intermediate, plan->loaded_intermediate),
                    rounding_cure(planner));
}

static void check_arch(Planner planner) {
    const char *backend = planner.rule->backend, *arch = planner.plan->arch;
    if (!arch_matches(planner.rule->runs_on, arch))
        add_finding(planner, CAUSE_CRASH,
                    PHRASE(planner, "%s is chosen on %s, but has no kernel for it", backend, arch),
                    PHRASE(planner, "do not choose %s on %s", backend, arch));
}

static const char *name_or_plain(Layout layout) {
    return layout == LAYOUT_PLAIN ? "plain" : layout_name(layout);
}

static void check_reading(Planner planner, LayoutUse use, const char *what) {
    bool either_plain = use.written == LAYOUT_PLAIN || use.read == LAYOUT_PLAIN;
    if (either_plain ? use.written == use.read : layout_same_order(use.written, use.read))
        return;
    add_finding(planner, CAUSE_MISMATCH,
                PHRASE(planner, "%s are stored as %s but read as %s", what, name_or_plain(use.written),
                       name_or_plain(use.read)),
                PHRASE(planner, "store the %s as %s", what, name_or_plain(use.read)));
}

/* How many loaded channels, over the tensor-parallel ranks, lie beyond the first `kept` of their rank. */
static int count_dropped_channels(const Spec *spec, int loaded, int kept) {
    int full_ranks = spec->intermediate / loaded, rest = spec->intermediate % loaded;
    return full_ranks * (loaded - kept) + MAX(0, rest - kept);
}

static void check_pads(Planner planner) {
    Plan *plan = planner.plan;
    const Rule *rule = planner.rule;
    const Spec *spec = planner.spec;
    int loaded = plan->loaded_intermediate, allocated = plan->padded_intermediate;
    int step = rule->intermediate_pad_step;
    int hidden_pad = (plan->padded_hidden - spec->hidden) / rule->hidden_pad_step * rule->hidden_pad_step;
    int right_pad = (allocated - loaded) / step * step;
    Cause cause = rule->pads_only_warn ? CAUSE_NONE : CAUSE_PADDING;
    if (rule->pads == PADS_LOST) {
        if (hidden_pad > 0 || right_pad > 0)
            add_finding(planner, cause,
                        PHRASE(planner,
                               "the pad arguments are lost, so the kernel takes all of %dx%d for data, not %dx%d",
                               plan->padded_hidden, allocated, spec->hidden, loaded),
                        PHRASE(planner, "pass hidden_pad=%d and intermediate_pad=%d", hidden_pad, right_pad));
        return;
    }
    int unpadded = rule->pads == PADS_EVEN     ? spec->intermediate / spec->tp
                   : rule->pads == PADS_HIDDEN ? allocated
                                               : loaded;
    plan->hidden_pad = hidden_pad;
    plan->intermediate_pad = (allocated - unpadded) / step * step * rule->intermediate_pad_factor;
    int kept = MAX(0, allocated - plan->intermediate_pad);
    if (kept < loaded)
        add_finding(planner, cause,
                    PHRASE(planner,
                           "live channels are counted as padding: a rank loads %d, but the kernel is told of %d, so %d "
                           "of %d may be ignored",
                           loaded, kept, count_dropped_channels(spec, loaded, kept), spec->intermediate),
                    PHRASE(planner, "tell the kernel of all %d loaded channels: intermediate_pad=%d, not %d", loaded,
                           right_pad, plan->intermediate_pad));
}

static void count_bytes(Planner planner) {
    Plan *plan = planner.plan;
    const Spec *spec = planner.spec;
    Sizes whole = {spec->experts, spec->hidden, spec->intermediate};
    Sizes padded = {spec->experts, plan->padded_hidden, plan->padded_intermediate};
    size_t live = 0, stored = 0;
    for (Part part = 0; part < PART_COUNT; part++) {
        LayoutShape shape = part_shape(spec, padded, part);
        live += check_part(LAYOUT_PLAIN, part_shape(spec, whole, part)).bytes;
        size_t arranged = check_part(part_layout(planner.rule, part), shape).bytes;
        stored += (arranged ? arranged : check_part(LAYOUT_PLAIN, shape).bytes) * (size_t)spec->tp;
    }
    plan->weight_bytes = (int64_t)stored;
    plan->padding_bytes = stored > live ? (int64_t)(stored - live) : 0;
}

static void follow_rule(Planner planner) {
    Plan *plan = planner.plan;
    const Rule *rule = planner.rule;
    Spec first_rank = *planner.spec;
    Layer layer;
    first_rank.rank = 0;
    spec_layer_shape(&first_rank, &layer);
    Sizes sizes = allocate(planner.spec, 1, rule->round_hidden, rule->round_intermediate);
    plan->backend = rule->backend;
    plan->loaded_intermediate =
        rule->even_shards ? CEIL_DIV(first_rank.intermediate, first_rank.tp) : layer.intermediate;
    plan->padded_hidden = sizes.hidden;
    plan->padded_intermediate = sizes.intermediate;
    plan->takes_pads = rule->pads != PADS_UNUSED;
    count_bytes(planner);

    check_split(planner);
    check_layouts(planner, FIT_REFUSED);
    check_arch(planner);
    check_allocation(planner);
    check_layouts(planner, FIT_SILENT);
    if (plan->takes_pads && holds_what_is_loaded(planner, sizes))
        check_pads(planner);
    check_reading(planner, rule->weight_layout, "weights");
    check_reading(planner, rule->scale_layout, "scales");

    for (int i = 0; i < plan->finding_count && plan->cause == CAUSE_NONE; i++)
        plan->cause = plan->findings[i].cause;
    plan->verdict = plan->cause == CAUSE_NONE ? VERDICT_PASS : VERDICT_FAIL;
}

bool plan_make(Plan *plan, const RuleSet *set, const Spec *spec, const char *arch, const char *forced, Arena *arena,
               Error *error) {
    *plan = (Plan){.spec = spec, .arch = arch, .backend = "", .verdict = VERDICT_UNSUPPORTED};
    if (*spec->unsupported) {
        plan->rejected = spec->unsupported;
        return true;
    }
    const Rule *rule = choose_rule(set, spec, arch, forced);
    Text rejected = {0};
    explain_choice(set, spec, arch, forced, rule, &rejected);
    plan->rejected = rejected.failed ? NULL : arena_strdup(arena, text_string(&rejected));
    text_free(&rejected);
    if (rule)
        follow_rule((Planner){plan, spec, rule, arena});
    return (plan->rejected && !arena->failed) || FAIL_NO_MEMORY(error);
}
