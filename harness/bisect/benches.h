/* A LayerCache keeps the references of one layer, and a bisect comes back to each of its layers with every candidate.
 * So each layer gets a LayerCache of its own, as far as memory allows; the rest share one. Start from {0}. */
#pragma once

#include "harness/bisect/chase.h"
#include "harness/trial/trial.h"

enum { MOST_OWN_BENCHES = 64 };

typedef struct {
    struct {
        const Spec *layer;
        LayerCache *cache;
    } own[MOST_OWN_BENCHES];
    size_t count;
    LayerCache *shared;
} Benches;

/* Provides for the chase's layers, keeping what is known of them and dropping the others. Rows that share a layer must
 * be together, as select_rows leaves them: a bench does not see another bench load the subject. */
bool benches_plan(Benches *benches, const Chase *chase, Error *error);
LayerCache *benches_for(const Benches *benches, const Spec *row);
void benches_free(Benches *benches);
