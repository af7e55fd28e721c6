/* The loaders of the kernels that read upstream's layouts. As upstream, they pad, shuffle, and tell the kernel apart
 * what it will find; the defects make the two disagree. */
#include "base/arena.h"
#include "base/numeric.h"
#include "kernels/hip/built_in.h"
#include "kernels/layouts/layout.h"

#include <string.h>

#define NOT_SHUFFLED LAYOUT_COUNT

typedef struct {
    int pad_to;
    Layout codes, scales;
    bool interleaves_first; /* gate and up rows alternate before the shuffle, which then knows nothing of them */
    Weights reading;        /* the layout that the kernel expects */
} Arrangement;

static Arrangement choose_arrangement(const BuiltIn *self, const MoecheckLayer *layer) {
    Defect defect = self->options.defect;
    if (self->kernel->storage == STORAGE_CK)
        return (Arrangement){defect == DEFECT_PAD_128 ? 128 : 256,
                             LAYOUT_A16W4_WEIGHT,
                             LAYOUT_A16W4_SCALE,
                             false,
                             {.gate_up_run = 16, .tiled_codes = true, .scale_tiling = SCALES_S950}};
    if (self->kernel->storage == STORAGE_GFX1250)
        return (Arrangement){256,
                             defect == DEFECT_WRONG_SHUFFLE ? NOT_SHUFFLED : LAYOUT_GFX1250_WEIGHT,
                             LAYOUT_GFX1250_SCALE_N32K4,
                             true,
                             {.gate_up_run = 1, .tiled_codes = true, .scale_tiling = SCALES_S1250}};
    bool swizzles = self->options.swizzle < 0 ? layer->tp <= 2 : self->options.swizzle;
    bool misread = defect == DEFECT_SWIZZLE_READ_PLAIN;
    return (Arrangement){defect == DEFECT_NO_PADDING ? SLICE : 256,
                         NOT_SHUFFLED,
                         swizzles || misread ? LAYOUT_CDNA4_SCALE : NOT_SHUFFLED,
                         true,
                         {.gate_up_run = 1, .scale_tiling = swizzles && !misread ? SCALES_S950 : SCALES_PLAIN}};
}

Extent ck_extent(const Weights *weights, int hidden_pad, int intermediate_pad) {
    int channel_pad = weights->parts == 2 ? intermediate_pad : hidden_pad;
    int column_pad = weights->parts == 2 ? hidden_pad : intermediate_pad;
    return (Extent){MAX(weights->channels - channel_pad / 64 * 64, SLICE),
                    MAX(weights->columns - column_pad / 128 * 128, SLICE)};
}

/* One of a matrix's three tensors, in bytes. */
typedef struct {
    const char *name;
    const MoecheckTensor *plain;
    int experts, parts;
    Extent live, owned, padded;
    Layout layout;
    bool interleaves_first;
} Job;

static void pad_expert(const Job *job, int expert, uint8_t *padded) {
    size_t width = job->padded.columns;
    memset(padded, 0xFF, width * job->parts * job->padded.channels);
    for (int part = 0; part < job->parts; part++)
        for (int channel = 0; channel < job->owned.channels; channel++) {
            size_t from = ((size_t)expert * job->parts + part) * job->live.channels + channel;
            size_t to = job->interleaves_first ? channel * job->parts + part : part * job->padded.channels + channel;
            size_t live = channel < job->live.channels ? job->live.columns : 0;
            if (live)
                memcpy(padded + to * width, (const uint8_t *)job->plain->data + from * live, live);
            memset(padded + to * width + live, 0, job->owned.columns - live);
        }
}

static bool arrange_pieces(const BuiltIn *self, const Job *job, LayoutShape piece, uint8_t *device, Error *error) {
    size_t expert_bytes = piece.rows * piece.columns, bytes = piece.experts * expert_bytes;
    Arena arena = {0};
    uint8_t *padded = arena_alloc(&arena, bytes, 1), *shuffled = arena_alloc(&arena, bytes, 1);
    bool going = !arena.failed || FAIL_NO_MEMORY(error);
    for (size_t first = 0; going && first < (size_t)job->experts; first += piece.experts) {
        for (size_t i = 0; i < piece.experts; i++)
            pad_expert(job, (int)(first + i), padded + i * expert_bytes);
        going = job->layout == NOT_SHUFFLED || layout_apply(job->layout, piece, padded, shuffled, error);
        const uint8_t *ready = job->layout == NOT_SHUFFLED ? padded : shuffled;
        const char *reason = going ? self->device.memory->upload(device + first * expert_bytes, ready, bytes) : NULL;
        going = going && (!reason || FAIL(error, "cannot upload %s: %s", job->name, reason));
    }
    arena_free(&arena);
    return going;
}

static const void *arrange(const BuiltIn *self, MoecheckRequest *request, const Job *job) {
    LayoutShape shape = {job->experts, (size_t)job->parts * job->padded.channels, job->padded.columns,
                         .gate_up = job->parts == 2 && !job->interleaves_first};
    LayoutOutcome outcome = job->layout == NOT_SHUFFLED ? (LayoutOutcome){0} : layout_check(job->layout, shape);
    if (outcome.fit == FIT_REFUSED) {
        moecheck_fail(request, NULL, "%s", outcome.message);
        return NULL;
    }
    /* A reader of scrambled tiles looks for a last, partial tile. */
    size_t spare = outcome.fit == FIT_SILENT ? 256 : 0;
    uint8_t *device = moecheck_allocate(request, job->name, shape.experts * shape.rows * shape.columns + spare);
    if (outcome.fit != FIT_SILENT)
        shape.experts = 1; /* so that the layer is never held twice */
    Error error;
    if (!device || arrange_pieces(self, job, shape, device, &error))
        return device;
    moecheck_fail(request, NULL, "%s", error.message);
    return NULL;
}

static Extent in_bytes(Extent extent, int values_per_byte) {
    return (Extent){extent.channels, extent.columns / values_per_byte};
}

static bool store_matrix(const BuiltIn *self, MoecheckRequest *request, const MoecheckLayer *layer, bool down,
                         StoredMatrix *stored) {
    Arrangement how = choose_arrangement(self, layer);
    Extent live = down ? (Extent){layer->hidden, layer->intermediate} : (Extent){layer->intermediate, layer->hidden};
    Extent padded = {ROUND_UP(live.channels, how.pad_to), ROUND_UP(live.columns, how.pad_to)};
    Weights *weights = &stored->weights;
    *weights = how.reading;
    weights->format = CODES_E2M1;
    weights->parts = down ? 1 : 2;
    weights->gate_up_run = down ? 0 : weights->gate_up_run;
    weights->channels = padded.channels;
    weights->columns = padded.columns;
    Extent owned = padded;
    if (self->kernel->storage == STORAGE_CK)
        owned = ck_extent(weights, ROUND_UP(layer->hidden, how.pad_to) - layer->hidden,
                          ROUND_UP(layer->intermediate, how.pad_to) - layer->intermediate);
    stored->owned = owned;

    Job codes = {down ? "w2" : "w1",   down ? layer->w2 : layer->w1, layer->experts,      weights->parts,
                 in_bytes(live, 2),    in_bytes(owned, 2),           in_bytes(padded, 2), how.codes,
                 how.interleaves_first};
    Job scales = {down ? "w2_scale" : "w1_scale",
                  down ? layer->w2_scale : layer->w1_scale,
                  layer->experts,
                  weights->parts,
                  in_bytes(live, SLICE),
                  in_bytes(owned, SLICE),
                  in_bytes(padded, SLICE),
                  how.scales,
                  how.interleaves_first};
    Job bias = {down ? "b2" : "b1",
                down ? layer->b2 : layer->b1,
                layer->experts,
                weights->parts,
                {live.channels, sizeof(float)},
                {owned.channels, sizeof(float)},
                {padded.channels, sizeof(float)},
                NOT_SHUFFLED,
                false};
    weights->codes = arrange(self, request, &codes);
    weights->mx_scales = weights->codes ? arrange(self, request, &scales) : NULL;
    weights->bias = weights->mx_scales && bias.plain ? arrange(self, request, &bias) : NULL;
    return weights->mx_scales && (weights->bias || !bias.plain);
}

bool store_arranged(BuiltIn *self, MoecheckRequest *request, const MoecheckLayer *layer) {
    return store_matrix(self, request, layer, false, &self->gate_up) &&
           store_matrix(self, request, layer, true, &self->down);
}
