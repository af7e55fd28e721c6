#include "cases/import/aiter_row.h"

#include "base/numeric.h"
#include "cases/models.h"

/* get_padded_M in aiter/fused_moe.py rounds up to a power of two below the first tier, and down to a tier from there.
 */
enum { FIRST_TIER = 32768, LAST_TIER = 131072 };
/* What MX weights are padded to before they reach fused_moe. */
enum { MX_PADDING = 256, LARGEST_TP = 8 };

bool aiter_is_bucket(int tokens) {
    return tokens == LAST_TIER || (tokens <= FIRST_TIER && !(tokens & (tokens - 1)));
}

static bool add_bucket_ends(SpecList *list, Spec spec, const char *name, Error *error) {
    int bucket = spec.tokens;
    bool is_range = aiter_is_bucket(bucket) && bucket != LAST_TIER;
    int ends[] = {is_range ? bucket / 2 + 1 : bucket, bucket == FIRST_TIER ? LAST_TIER - 1 : bucket};
    /* The earlier call stays in the bucket, so that every call should get the row's kernels. */
    spec.calls[0] = bucket;
    for (int i = ends[0] == ends[1]; i < 2; i++) {
        spec.tokens = ends[i];
        const char *sizes = spec_default_name(&spec, &list->arena);
        if (!sizes || !(spec.name = arena_printf(&list->arena, "%s %s", name, sizes)))
            return FAIL_NO_MEMORY(error);
        if (!spec_validate(&spec, error) || !spec_list_add(list, &spec, error))
            return false;
    }
    return true;
}

static bool pads_to(int size, int padded, const Spec *row) {
    return size == padded || (format_is_mx(row->weights) && !row->option_count && ROUND_UP(size, MX_PADDING) == padded);
}

/* Makes `unpadded` the row's case at the model's own sizes, if its first rank comes to the row's. */
static bool matches(const Spec *row, const Model *model, Spec *unpadded, Layer *rank) {
    int shared = row->experts - model->router.experts;
    if (row->ep > 1 || (shared && shared != model->shared) || row->top_k != model->router.top_k + shared ||
        row->glu != model->gating.glu || row->beta != model->gating.beta || !pads_to(model->hidden, row->hidden, row))
        return false;
    *unpadded = *row;
    unpadded->model = model->name;
    unpadded->hidden = model->hidden;
    unpadded->intermediate = model->intermediate;
    unpadded->shared = shared;
    unpadded->limit = model->gating.limit;
    unpadded->bias = model->bias;
    unpadded->rank = 0;
    for (; unpadded->tp <= LARGEST_TP; unpadded->tp *= 2)
        if (spec_layer_shape(unpadded, rank) && pads_to(rank->intermediate, row->intermediate, row))
            return true;
    return false;
}

/* An adapter that padded the row's sizes any further would miss the row. */
static void limit_padding(Spec *spec) {
    static const KeyValue finer[] = {{"pad", "32"}, {"pad", "128"}};
    int sizes = spec->hidden | spec->intermediate;
    if (!*spec->unsupported && format_is_mx(spec->weights) && sizes % MX_PADDING) {
        spec->options = &finer[sizes % 128 == 0];
        spec->option_count = 1;
    }
}

bool aiter_row_expand(SpecList *list, const AiterRow *row, Error *error) {
    Spec written = row->spec, unpadded;
    limit_padding(&written);
    Layer rank;
    const Model *model = MODELS;
    while (model->name && (*written.unsupported || !matches(&written, model, &unpadded, &rank)))
        model++;
    if (!model->name)
        return add_bucket_ends(list, written, row->name, error);
    written.shared = unpadded.shared;
    written.limit = unpadded.limit;
    written.bias = unpadded.bias;
    bool is_padded = rank.hidden != written.hidden || rank.intermediate != written.intermediate;
    return add_bucket_ends(list, written, row->name, error) &&
           (!is_padded || add_bucket_ends(list, unpadded, row->name, error));
}
