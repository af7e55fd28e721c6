/* What a model_type implies where its config is silent or misleading. A type needs no row to be read. */
#pragma once

#include "ref/stage/router.h"

typedef struct {
    const char *types; /* separated by spaces, without the ending "_text" */

    bool has_router; /* the next three describe it; other routers are known only if the config spells them out */
    RouterScore score;
    bool normalise; /* unless the config says otherwise */
    bool groups_by_best;

    bool weights_input;
    bool has_shared; /* one shared expert, which has no key */
    bool swiglu_oai, bias;
    bool interleaved;   /* its checkpoints alternate gate and up rows */
    const char *glu;    /* where `hidden_act` is absent or is not the whole truth */
    const char *unlike; /* why no key gives its experts' width */
} Family;

/* A type that has no row gets one with no `types`. */
const Family *family_find(const char *type);
