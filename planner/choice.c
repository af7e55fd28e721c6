#include "planner/choice.h"

#include <math.h>

/* In the order that they are tested. */
typedef enum {
    UNMET_WEIGHTS,
    UNMET_ARCH,
    UNMET_ACTIVATIONS,
    UNMET_GLU,
    UNMET_LIMIT,
    UNMET_BIAS,
    UNMET_TP,
    UNMET_EP,
    UNMET_WIDTH,
    UNMET_SIZE,
    ALL_MET
} Unmet;

static GluKind glu_kind(const Spec *spec) {
    if (!spec->glu->is_basic)
        return GLU_KIND_OTHER;
    if (spec->glu == GLU_GEGLU)
        return GLU_KIND_GELU;
    return spec->alpha != 1 || spec->beta != 0 ? GLU_KIND_SWIGLU_OAI : GLU_KIND_SILU;
}

static bool meets(Need need, bool present) {
    return need == NEED_EITHER || present == (need == NEED_PRESENT);
}

static Unmet first_unmet(const Rule *rule, const Spec *spec, const char *arch) {
    if (!(rule->weights >> (spec->weights - WEIGHT_FORMATS) & 1))
        return UNMET_WEIGHTS;
    if (!arch_matches(rule->archs, arch))
        return UNMET_ARCH;
    if (spec->activations != ACTIVATIONS_AUTO && !(rule->activations >> (spec->activations - ACTIVATION_FORMATS) & 1))
        return UNMET_ACTIVATIONS;
    if (!(rule->glus >> glu_kind(spec) & 1))
        return UNMET_GLU;
    if (!meets(rule->limit, isfinite(spec->limit)))
        return UNMET_LIMIT;
    if (!meets(rule->bias, spec->bias))
        return UNMET_BIAS;
    if (spec->tp < rule->min_tp || spec->tp > rule->max_tp)
        return UNMET_TP;
    if (spec->ep > rule->max_ep)
        return UNMET_EP;
    if (spec->intermediate / spec->tp > rule->max_channels)
        return UNMET_WIDTH;
    return spec->intermediate / spec->tp % rule->needs_multiple != 0 ? UNMET_SIZE : ALL_MET;
}

const Rule *choose_rule(const RuleSet *set, const Spec *spec, const char *arch, const char *forced) {
    for (const Rule *rule = set->rules; rule < set->rules + set->count; rule++)
        if ((!forced || rule->backend == forced) && first_unmet(rule, spec, arch) == ALL_MET)
            return rule;
    return NULL;
}

static void explain_unmet(const Rule *rule, const Spec *spec, const char *arch, Text *text) {
    switch (first_unmet(rule, spec, arch)) {
    case UNMET_WEIGHTS: text_printf(text, "not for %s weights", spec->weights->name); break;
    case UNMET_ARCH: text_printf(text, "not on %s", arch); break;
    case UNMET_ACTIVATIONS: text_printf(text, "not for %s activations", spec->activations->name); break;
    case UNMET_GLU:
        text_printf(text, "not for %s", spec->glu->is_basic ? GLU_KIND_NAMES[glu_kind(spec)] : spec->glu->name);
        break;
    case UNMET_LIMIT: text_printf(text, "not with%s a limit", isfinite(spec->limit) ? "" : "out"); break;
    case UNMET_BIAS: text_printf(text, "not with%s a bias", spec->bias ? "" : "out"); break;
    case UNMET_WIDTH: text_printf(text, "not above %d channels on a rank", rule->max_channels); break;
    case UNMET_TP: text_printf(text, "not at tp=%d", spec->tp); break;
    case UNMET_EP: text_printf(text, "not at ep=%d", spec->ep); break;
    default:
        text_printf(text, "a rank's %d channels are not a multiple of %d", spec->intermediate / spec->tp,
                    rule->needs_multiple);
    }
}

/* Of a backend's rules, the one that comes nearest to applying gives the most telling reason. */
static const Rule *nearest_rule(const RuleSet *set, const char *backend, const Spec *spec, const char *arch) {
    const Rule *nearest = NULL;
    for (const Rule *rule = set->rules; rule < set->rules + set->count; rule++)
        if (rule->backend == backend && (!nearest || first_unmet(rule, spec, arch) > first_unmet(nearest, spec, arch)))
            nearest = rule;
    return nearest;
}

void explain_choice(const RuleSet *set, const Spec *spec, const char *arch, const char *forced, const Rule *chosen,
                    Text *text) {
    const char *separator = "";
    for (const char **backend = set->backends; *backend; backend++) {
        const Rule *rule = nearest_rule(set, *backend, spec, arch);
        if (!rule || (chosen && (chosen->backend == *backend || first_unmet(rule, spec, arch) == UNMET_WEIGHTS)))
            continue;
        text_printf(text, "%s%s: ", separator, *backend);
        separator = "; ";
        if (first_unmet(rule, spec, arch) != ALL_MET)
            explain_unmet(rule, spec, arch, text);
        else if (forced)
            text_printf(text, "would do, but %s was asked for", forced);
        else if (chosen)
            text_printf(text, "would do, but %s comes first", chosen->backend);
    }
}
