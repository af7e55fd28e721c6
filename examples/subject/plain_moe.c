/* A whole subject: an MoE layer with bf16 weights, in plain loops. Put your own kernel in place of run_expert.
 *
 *     cc -O2 plain_moe.c $(pkg-config --cflags --libs moecheck-subject) -lm -o plain_moe
 *     moecheck run --subject ./plain_moe --case hidden=96,intermediate=64,experts=4,top_k=2,weights=bf16
 */
#include <math.h>
#include <moecheck/subject.h>
#include <string.h>

typedef struct {
    const uint16_t *w1, *w2;
} Weights;

static float from_bf16(uint16_t code) {
    uint32_t bits = (uint32_t)code << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint16_t to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static float dot(const uint16_t *a, const uint16_t *b, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += from_bf16(a[i]) * from_bf16(b[i]);
    return sum;
}

/* Adds weight × expert(x) to `sums`. */
static void run_expert(const Weights *weights, const MoecheckLayer *layer, size_t expert, const uint16_t *x,
                       float weight, uint16_t *mid, float *sums) {
    size_t hidden = layer->hidden, channels = layer->intermediate;
    const uint16_t *gates = weights->w1 + 2 * expert * channels * hidden, *ups = gates + channels * hidden;
    float limit = (float)layer->limit;
    for (size_t i = 0; i < channels; i++) {
        float gate = fminf(dot(gates + i * hidden, x, hidden), limit);
        float up = fmaxf(fminf(dot(ups + i * hidden, x, hidden), limit), -limit);
        mid[i] = to_bf16(gate / (1 + expf(-(float)layer->alpha * gate)) * (up + (float)layer->beta));
    }
    for (size_t i = 0; i < hidden; i++)
        sums[i] += weight * dot(weights->w2 + (expert * hidden + i) * channels, mid, channels);
}

static bool load(void *state, MoecheckRequest *request, const MoecheckLayer *layer) {
    if (strcmp(layer->weights, "bf16") != 0 || strcmp(layer->activations, "bf16") != 0)
        return moecheck_decline(request, "only bf16 weights and activations");
    if (layer->b1 || strcmp(layer->glu, "swiglu") != 0 || strcmp(layer->weight_at, "output") != 0)
        return moecheck_decline(request, "only swiglu without a bias, weighted at the output");
    Weights *weights = state;
    weights->w1 = moecheck_upload(request, "w1", layer->w1->data, layer->w1->bytes);
    weights->w2 = moecheck_upload(request, "w2", layer->w2->data, layer->w2->bytes);
    moecheck_reply(request, "recipe", "gemm1=f32,glu=f32,gemm2=f32,weighted=f32,combine=f32,repeatable=1");
    return weights->w1 && weights->w2;
}

static bool run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch) {
    size_t hidden = layer->hidden, top_k = layer->top_k;
    uint16_t *mid = moecheck_allocate(request, "mid", layer->intermediate * sizeof *mid);
    float *sums = moecheck_allocate(request, "sums", hidden * sizeof *sums);
    if (!mid || !sums)
        return false;
    for (size_t token = 0; token < (size_t)batch->tokens; token++) {
        memset(sums, 0, hidden * sizeof *sums);
        for (size_t slot = token * top_k; slot < (token + 1) * top_k; slot++) {
            int expert = batch->topk_ids[slot] - layer->expert_offset;
            if (expert >= 0 && expert < layer->experts)
                run_expert(state, layer, expert, batch->x + token * hidden, batch->topk_weights[slot], mid, sums);
        }
        for (size_t i = 0; i < hidden; i++)
            batch->y[token * hidden + i] = to_bf16(sums[i]);
    }
    return true;
}

int main(void) {
    Weights weights = {0};
    MoecheckSubject subject = {
        .size = sizeof subject, .name = "plain-moe", .arch = "host", .state = &weights, .load = load, .run = run};
    return moecheck_serve(&subject);
}
