/* A case, with one value for each key. docs/reference.md defines the keys. Its strings belong to an arena. */
#pragma once

#include "base/message.h"
#include "base/text.h"
#include "ref/layer.h"

typedef enum { DATA_NORMAL, DATA_LATTICE, DATA_PROBE, DATA_EDGES, DATA_OUTLIERS, DATA_ALL } DataFamily;
typedef enum {
    ROUTING_UNIFORM,
    ROUTING_SKEWED,
    ROUTING_SINGLE,
    ROUTING_EDGES,
    ROUTING_MASKED,
    ROUTING_REPEATED
} Routing;
typedef enum { REDUCE_NONE, REDUCE_FP, REDUCE_INT8, REDUCE_INT6, REDUCE_INT4, REDUCE_FP8 } Reduce;
/* In the enums' order; each ends with NULL. */
extern const char *const DATA_FAMILY_NAMES[], *const ROUTING_NAMES[], *const REDUCE_NAMES[];

enum { SPEC_MAX_CALLS = 16, SPEC_MAX_TOP_K = 64, RANK_DISTINCT = -1 };

typedef struct {
    const char *name;  /* never NULL */
    const char *model; /* "" if none; not part of the canonical text, since the keys it fills are */
    int hidden, intermediate, experts, top_k, tokens;
    WeightFormat weights;
    ActivationFormat activations;
    Glu glu;
    double alpha, limit, beta;
    bool bias;
    WeightAt weight_at;
    int shared;
    int tp, ep, rank; /* rank may be RANK_DISTINCT */
    Reduce reduce;
    Routing routing;
    int calls[SPEC_MAX_CALLS], call_count, repeats;
    int nan_rows;
    const KeyValue *options; /* opt.KEY, without the prefix, sorted by key */
    int option_count;
    const char *expect_dispatch; /* "" if none */
    const char *checkpoint;      /* "" for generated weights */
    int layer;                   /* of the checkpoint */
    DataFamily data;
    uint64_t seed;
    const char *unsupported; /* "" or why moecheck itself cannot judge this imported row */
} Spec;

typedef struct {
    Spec *specs;
    size_t count;
    Arena arena;
} SpecList;

/* Appends every case that `text` sweeps over, with defaults filled in and sizes checked. */
bool spec_list_parse(SpecList *list, const char *text, uint64_t default_seed, Error *error);
/* Appends a copy that shares the strings of `spec`. */
bool spec_list_add(SpecList *list, const Spec *spec, Error *error);
/* Appends the rows of a case: one for each data family and non-empty rank. With `reduce`, only rank 0 is listed. */
bool spec_list_add_rows(SpecList *rows, const Spec *spec, Error *error);
void spec_list_free(SpecList *list);

/* Whether the values go together; the error names the key. */
bool spec_validate(const Spec *spec, Error *error);
/* The canonical text, which parses back to the same case. */
void spec_format(const Spec *spec, Text *text);
/* The layer's sizes and formats for the spec's rank (rank 0 for RANK_DISTINCT), with no source and no static scales.
 * False if that rank is empty. */
bool spec_layer_shape(const Spec *spec, Layer *layer);
