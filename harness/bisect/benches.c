#include "harness/bisect/benches.h"

#include "base/numeric.h"

static const double MOST_KEPT_BYTES = 400e6;
enum { ENVELOPE_ELEMENT_BYTES = sizeof(double) + 2 * sizeof(float) };

static double reference_bytes(const Spec *row) {
    double tokens = 0;
    for (int call = 0; call <= row->call_count; call++)
        tokens += workload_call_tokens(row, call);
    return MIN(tokens, POOL_CAPACITY) * row->hidden * ENVELOPE_ELEMENT_BYTES;
}

static size_t find_layer(const Benches *benches, const Spec *row) {
    size_t position = 0;
    while (position < benches->count && !workload_same_layer(benches->own[position].layer, row))
        position++;
    return position;
}

bool benches_plan(Benches *benches, const Chase *chase, Error *error) {
    Benches earlier = *benches;
    *benches = (Benches){.shared = earlier.shared ? earlier.shared : layer_cache_create(error)};
    earlier.shared = NULL;
    bool ok = benches->shared;
    double bytes = 0;
    for (size_t i = 0; ok && i < chase->count && benches->count < MOST_OWN_BENCHES; i++) {
        const Spec *row = chase->targets[i].spec;
        bytes += reference_bytes(row);
        if (bytes > MOST_KEPT_BYTES)
            break;
        if (find_layer(benches, row) < benches->count)
            continue;
        size_t known = find_layer(&earlier, row);
        LayerCache *cache = known < earlier.count ? earlier.own[known].cache : layer_cache_create(error);
        if (known < earlier.count)
            earlier.own[known].cache = NULL;
        benches->own[benches->count].layer = row;
        benches->own[benches->count++].cache = cache;
        ok = cache;
    }
    benches_free(&earlier);
    return ok;
}

LayerCache *benches_for(const Benches *benches, const Spec *row) {
    size_t position = find_layer(benches, row);
    return position < benches->count ? benches->own[position].cache : benches->shared;
}

void benches_free(Benches *benches) {
    for (size_t i = 0; i < benches->count; i++)
        layer_cache_destroy(benches->own[i].cache);
    layer_cache_destroy(benches->shared);
    *benches = (Benches){0};
}
