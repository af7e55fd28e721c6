/* A C subject for op=route: top 1 by sigmoid. With any argument it ignores the selection bias. */
#include <math.h>
#include <moecheck/subject.h>
#include <string.h>

static bool load(void *state, MoecheckRequest *request, const MoecheckLayer *layer) {
    (void)state;
    return (!strcmp(layer->op, "route") && layer->top_k == 1 &&
            !strcmp(moecheck_metadata(request, "scoring"), "sigmoid")) ||
           moecheck_decline(request, "it only routes to one expert, by sigmoid");
}

static bool run(void *ignores_bias, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch) {
    int32_t *ids = moecheck_output(request, "ids", "I32", batch->tokens, 1);
    float *weights = moecheck_output(request, "weights", "F32", batch->tokens, 1);
    for (int token = 0; ids && weights && token < batch->tokens; token++) {
        float best = -INFINITY;
        for (int expert = 0; expert < layer->experts; expert++) {
            float score = 1 / (1 + expf(-batch->logits[token * layer->experts + expert]));
            float merit = score + (batch->selection_bias && !ignores_bias ? batch->selection_bias[expert] : 0);
            if (merit > best) {
                best = merit;
                ids[token] = expert;
                weights[token] = score;
            }
        }
    }
    return ids && weights;
}

int main(int argc, char **argv) {
    return moecheck_serve(&(MoecheckSubject){.size = sizeof(MoecheckSubject),
                                             .name = "top1",
                                             .arch = "host",
                                             .state = argc > 1 ? argv : NULL,
                                             .load = load,
                                             .run = run,
                                             .features = "op=route"});
}
