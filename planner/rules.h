/* A serving stack's choice of MoE backend, as a table: the first rule whose conditions hold is used, and says how the
 * weights are padded and laid out. A backend may have several rules. docs/plan.md defines the columns. */
#pragma once

#include "kernels/layouts/layout.h"
#include "planner/arch.h"

#define DEFAULT_RULES "vllm-0.35"
#define LAYOUT_PLAIN LAYOUT_COUNT

/* GLUs as backends tell them apart. */
typedef enum { GLU_KIND_SILU, GLU_KIND_GELU, GLU_KIND_SWIGLU_OAI, GLU_KIND_OTHER } GluKind;
extern const char *const GLU_KIND_NAMES[];

/* What the kernel is told about padding. */
typedef enum {
    PADS_UNUSED, /* it needs nothing */
    PADS_LOADED, /* the allocated size less what the largest rank loads */
    PADS_EVEN,   /* the allocated size less intermediate / tp */
    PADS_LOST,   /* it needs the pads, and gets 0 */
    PADS_HIDDEN  /* only the hidden size's; it is told that all channels are live */
} Pads;

typedef enum { NEED_EITHER, NEED_ABSENT, NEED_PRESENT } Need;

typedef struct {
    Layout written, read; /* by the loader and by the kernel; either may be LAYOUT_PLAIN */
} LayoutUse;

typedef struct {
    const char *backend, *description;
    /* Conditions. The three sets have a bit for each member of their enum. */
    ArchPatterns archs;
    unsigned weights, activations, glus;
    int min_tp, max_tp, max_ep, needs_multiple, max_channels;
    Need bias, limit;
    /* Consequences. */
    ArchPatterns runs_on;
    int round_hidden, round_intermediate;
    int even_shards; /* 0: ranks load whole scale blocks. Else equal shares, which must be multiples of this */
    LayoutUse weight_layout, scale_layout;
    Pads pads;
    int hidden_pad_step, intermediate_pad_step, intermediate_pad_factor;
    bool pads_only_warn;
} Rule;

typedef struct {
    const char *name;
    Rule *rules;
    size_t count;
    const char **backends; /* each once, in the order that they are tried; ends with NULL */
    Arena arena;
} RuleSet;

/* Reads a shipped rule set by its name, or a file. Free the set in either case. */
bool rules_load(RuleSet *set, const char *name_or_path, Error *error);
void rules_free(RuleSet *set);

/* The gfx name for what a user typed, which may be an arch that only this set knows. */
bool rules_choose_arch(RuleSet *set, const char *typed, const char **arch, Error *error);
/* Calls `show` for each backend of the default rules. */
bool rules_list_backends(void (*show)(const char *name, const char *description), Error *error);
