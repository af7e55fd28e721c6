/* One call that returned an output, as it was judged. */
#pragma once

#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"
#include "reports/store/row.h"

typedef struct {
    int number;   /* from 0, repeats included */
    bool further; /* the case does not list it */
    Layer layer;  /* with the activation format that this call used */
    Batch batch;
    Recipe recipe;      /* as found or declared; if none fits, the nearest */
    Recipe declared;    /* with its `any` keys */
    const int *outside; /* [tokens]: elements outside their envelope or not finite */
    const uint16_t *y;
    Cause cause; /* CAUSE_NONE if it passed */
} CallRecord;
