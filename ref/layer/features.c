#include "ref/layer/features.h"

static void add_feature(Text *list, bool needed, const char *key, const char *value) {
    if (needed)
        text_printf(list, "%s%s=%s", list->length ? " " : "", key, value);
}

void layer_features(const Layer *layer, Text *list) {
    add_feature(list, layer->operation != OPERATION_MOE, "op", OPERATION_NAMES[layer->operation]);
    add_feature(list, !layer->weights->is_basic, "weights", layer->weights->name);
    add_feature(list, !layer->activations->is_basic, "activations", layer->activations->name);
    add_feature(list, !layer->glu->is_basic, "glu", layer->glu->name);
    add_feature(list, layer->weight_at == WEIGHT_AT_GEMM1, "weight_at", WEIGHT_AT_NAMES[layer->weight_at]);
    add_feature(list, layer->dtype != ELEMENT_BF16, "dtype", HALF_NAMES[layer->dtype]);
    add_feature(list, layer->smooth, "smooth", "1");
}
