/* A case, with one value for each key. docs/cases.md defines the keys. Its strings belong to an arena. */
#pragma once

#include "base/text.h"
#include "cases/tensor_types.h"
#include "ref/layer/layer.h"
#include "ref/stage/router.h"

/* DATA_ALL stands for those before it. */
typedef enum { DATA_NORMAL, DATA_LATTICE, DATA_PROBE, DATA_EDGES, DATA_OUTLIERS, DATA_ALL, DATA_LOUD } DataFamily;
/* In the other families many values are equal, so their roundings add up to what would look like drift. */
static inline bool data_shows_drift(DataFamily data) {
    return data == DATA_NORMAL || data == DATA_OUTLIERS;
}
typedef enum {
    ROUTING_UNIFORM,
    ROUTING_SKEWED,
    ROUTING_SINGLE,
    ROUTING_EDGES,
    ROUTING_MASKED,
    ROUTING_REPEATED,
    ROUTING_ZEROED
} Routing;
typedef enum { REDUCE_NONE, REDUCE_FP, REDUCE_INT8, REDUCE_INT6, REDUCE_INT4, REDUCE_FP8 } Reduce;
/* In the enums' order; each ends with NULL. */
extern const char *const DATA_FAMILY_NAMES[], *const ROUTING_NAMES[], *const REDUCE_NAMES[];

/* hidden × intermediate and tokens × top_k fit an int. Other products of sizes need a size_t. */
enum {
    SPEC_MAX_SIZE = 1 << 17, /* hidden and intermediate */
    SPEC_MAX_EXPERTS = 1 << 16,
    SPEC_MAX_TOP_K = 64,
    SPEC_MAX_TOKENS = 1 << 22,
    SPEC_MAX_TP = 256,
    SPEC_MAX_EP = 1024,
    SPEC_MAX_SORT_BLOCK = 1024,
    SPEC_MAX_CALLS = 16,
    SPEC_MAX_REPEATS = 100000,
    SPEC_MAX_LAYER = 9999,
    SPEC_MAX_OPTIONS = 64,
    SPEC_MAX_TEXT = 4096,    /* bytes in a name, path or option */
    SPEC_MAX_CASES = 200000, /* that sweeps may bring a list to */
    SPEC_MAX_ROWS = 1000000,
};
enum { RANK_DISTINCT = -1, DEFAULT_TOKENS = 16 };

typedef struct {
    const char *name;  /* never NULL */
    const char *model; /* "" if none; not part of the canonical text, since the keys it fills are */
    Operation operation;
    int hidden, intermediate, experts, top_k, tokens;
    const Format *weights;
    const Format *activations;
    const Glu *glu;
    double alpha, limit, beta;
    double gate_cap, up_cap; /* 0 unless the GLU has them */
    bool bias, smooth;
    Element dtype;
    WeightAt weight_at;
    RouterScore scoring; /* these five as in Router, whose selection bias `bias` asks for */
    bool renormalize;
    double routed_scale;
    int expert_groups, kept_groups;
    int sort_block;
    int shared;
    int tp, ep, rank; /* rank may be RANK_DISTINCT */
    Reduce reduce;
    Routing routing;
    int calls[SPEC_MAX_CALLS], call_count, repeats;
    int nan_rows;
    bool nan_rows_zeroed;    /* they have weight 0, and must come out as zeros */
    const KeyValue *options; /* opt.KEY, without the prefix, sorted by key */
    int option_count;
    const char *expect_dispatch; /* "" if none */
    const char *checkpoint;      /* "" for generated weights */
    int layer;                   /* of the checkpoint */
    DataFamily data;
    uint64_t seed;
    const char *unsupported; /* "" or why moecheck itself cannot judge this imported row */
    /* Like `name`, these two are not part of the canonical text. */
    const char *kernel; /* "" or the one built-in kernel that the case is for */
    const char *expect; /* "", "pass" or the cause of the failure that the case shows; in lower case, unchecked */
} Spec;

typedef struct {
    Spec *specs;
    size_t count;
    Text notes; /* lines that the user should see, about input that was accepted but may be a mistake */
    Arena arena;
} SpecList;

/* A case with these sizes, an empty name and every other key at its default. It is not yet validated. */
Spec spec_with_defaults(int hidden, int intermediate, int experts, int top_k, int tokens);
/* Sets the GLU, with its own defaults for its other keys. */
void spec_set_glu(Spec *spec, const Glu *glu);
/* Sets the operation, and gives the keys that it has no use for their plainest values. */
void spec_set_operation(Spec *spec, Operation operation);
Router spec_router(const Spec *spec);
/* The `dtype` of a case that gives none. */
Element spec_usual_dtype(const Spec *spec);
/* The name that a case gets when it is given none. NULL if memory ran out. */
const char *spec_default_name(const Spec *spec, Arena *arena);

/* Appends every case that `text` sweeps over, with defaults filled in and sizes checked. */
bool spec_list_parse(SpecList *list, const char *text, uint64_t default_seed, Error *error);
/* Appends a copy that shares the strings of `spec`. */
bool spec_list_add(SpecList *list, const Spec *spec, Error *error);
/* Appends the rows of a case: one for each data family and non-empty rank. With `reduce`, only rank 0 is listed. */
bool spec_list_add_rows(SpecList *rows, const Spec *spec, Error *error);
void spec_list_note(SpecList *list, const char *format, ...) PRINTF_LIKE(2, 3);
void spec_list_free(SpecList *list);

/* Whether the values are within their limits and go together; the error names the key. */
bool spec_validate(const Spec *spec, Error *error);
/* opt.partial_gain, or 1: what multiplies the ranks' outputs before an all-reduce, to make a layer louder or quieter.
 */
bool spec_partial_gain(const Spec *spec, double *gain, Error *error);
/* The canonical text, which parses back to the same case. */
void spec_format(const Spec *spec, Text *text);
/* The layer's sizes and formats for the spec's rank (rank 0 for RANK_DISTINCT), with no source and no static scales.
 * False if that rank is empty. */
bool spec_layer_shape(const Spec *spec, Layer *layer);
