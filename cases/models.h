/* The MoE layers of well-known models, by name or from a Hugging Face config.json. A new model is one table row. */
#pragma once

#include "cases/spec/spec_keys.h"
#include "ref/stage/router.h"

typedef struct {
    const Glu *glu;
    double alpha, limit, beta;
    double gate_cap, up_cap; /* 0 unless the GLU has them */
} Gating;

typedef struct {
    const char *name;
    const char *aliases; /* separated by spaces; may be NULL */
    int hidden, intermediate;
    Router router; /* with the numbers of routed experts */
    Gating gating;
    int shared; /* experts, of the same size, that get every token */
    const Format *weights;
    const Format *activations;     /* what those weights are served with */
    const char *doubts[KEY_COUNT]; /* for each key that the config leaves open, why; a case must then give it */
    Element dtype;
    bool bias;
    bool router_is_unknown; /* only its `experts` and `top_k` hold, and `weights_input` */
    /* How its checkpoints are stored. */
    bool interleaved;     /* gate and up rows alternate */
    bool zeros_are_exact; /* GPTQ's zero points are otherwise one too small */
} Model;

/* Ends with a model that has no name. */
extern const Model MODELS[];

/* Ignores letter case, separators and an owner such as "openai/". NULL if there is none. */
const Model *model_find(const char *name);
/* A model of the table, or the one that a config.json, or a folder that holds one, describes. */
bool model_load(Model *model, const char *name_or_path, Arena *arena, Error *error);

/* The model's whole layer, with every other key at its default. */
Spec model_spec(const Model *model);
/* One line for `list models`. */
void model_describe(const Model *model, Text *text);
