/* One call of the fused pipeline: sort, quantise, GEMM 1 with the GLU, quantise, GEMM 2, combine. */
#include "base/names.h"
#include "base/numeric.h"
#include "kernels/hip/built_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    SortStage sort;
    QuantiseStage quantise_x, quantise_mid;
    GemmStage gate_up, down;
    CombineStage combine;
} Pipeline;

/* In Quantiser's order. */
static const char *const QUANTISER_NAMES[] = {"bf16",      "fp8_static", "fp8_tensor", "fp8_token",
                                              "fp8_block", "mxfp8",      "mxfp4",      NULL};

static Quantiser choose_quantiser(const BuiltIn *self, MoecheckRequest *request, const MoecheckLayer *layer,
                                  int tokens) {
    if (self->options.defect == DEFECT_CLAIMS_BF16)
        return QUANTISE_MXFP8;
    if (strcmp(layer->activations, "auto") != 0)
        return (Quantiser)names_find(QUANTISER_NAMES, layer->activations);
    bool whole_blocks = layer->hidden % SLICE == 0 && layer->intermediate % SLICE == 0;
    Quantiser chosen = tokens > 16 && whole_blocks ? QUANTISE_MXFP8 : QUANTISE_BF16;
    moecheck_reply(request, "activations", "%s", QUANTISER_NAMES[chosen]);
    return chosen;
}

static int choose_block_rows(const BuiltIn *self, const MoecheckLayer *layer, int slots) {
    int per_expert = slots / layer->global_experts;
    if (self->options.block_rows)
        return self->options.block_rows;
    return per_expert <= 16 ? 16 : per_expert <= 32 ? 32 : MOST_BLOCK_ROWS;
}

/* How much of a padded matrix the GEMM is told to use. */
static Extent choose_extent(const BuiltIn *self, const MoecheckLayer *layer, const Weights *weights, int block_rows) {
    Defect defect = self->options.defect;
    int hidden = self->down.weights.channels, intermediate = self->gate_up.weights.channels;
    if (self->kernel->storage == STORAGE_CK && defect != DEFECT_PADS_LOST)
        return ck_extent(weights, hidden - layer->hidden,
                         (intermediate - layer->intermediate) * (defect == DEFECT_PAD_DOUBLED ? 2 : 1));
    if (self->kernel->storage == STORAGE_CDNA4 && block_rows == 16) {
        int told = defect == DEFECT_UNPADDED_SIZE ? layer->global_intermediate / layer->tp : layer->intermediate;
        hidden = layer->hidden;
        intermediate = MIN(MAX(told, 1), intermediate);
    }
    return weights->parts == 2 ? (Extent){intermediate, hidden} : (Extent){hidden, intermediate};
}

static bool plan_sort(SortStage *sort, const BuiltIn *self, MoecheckRequest *request, const MoecheckLayer *layer,
                      const MoecheckBatch *batch) {
    int slots = batch->tokens * layer->top_k, block_rows = choose_block_rows(self, layer, slots);
    int block_count = MIN(slots, slots / block_rows + layer->experts);
    *sort = (SortStage){
        {batch->tokens, layer->top_k, layer->experts, layer->expert_offset, batch->topk_ids, batch->topk_weights},
        block_rows,
        block_count,
        moecheck_allocate(request, "the sort's cursors", layer->experts * sizeof(int)),
        moecheck_allocate(request, "the sorted slots", slots * sizeof(int)),
        moecheck_allocate(request, "the row blocks", block_count * sizeof(RowBlock))};
    return sort->cursors && sort->sorted_slots && sort->blocks;
}

/* The GEMMs take codes if the matrix unit can multiply both formats, and else widen both to bf16. */
static Codes choose_input_format(const BuiltIn *self, Quantiser quantiser) {
    const Weights *weights = &self->gate_up.weights;
    bool mx = weights->mx_scales || quantiser == QUANTISE_MXFP8 || quantiser == QUANTISE_MXFP4;
    bool able = self->device.unit == UNIT_SCALED || (self->device.unit == UNIT_FP8 && !mx);
    if (!able || weights->format == CODES_BF16 || quantiser == QUANTISE_BF16)
        return CODES_BF16;
    return quantiser == QUANTISE_MXFP4 ? CODES_E2M1 : CODES_E4M3;
}

/* Gives the stage room for what `gemm` reads. */
static bool feed(QuantiseStage *stage, GemmStage *gemm, MoecheckRequest *request, bool by_slot, Codes format) {
    int steps = CEIL_DIV(gemm->columns, K_STEP);
    size_t all_steps = (size_t)stage->routes.tokens * (by_slot ? stage->routes.top_k : 1) * steps;
    stage->maxima = moecheck_allocate(request, "the block maxima", all_steps * sizeof(uint32_t));
    stage->out = (Activations){moecheck_allocate(request, "the quantised input", all_steps * K_STEP * sizeof(uint16_t)),
                               moecheck_allocate(request, "the input's scales", all_steps * sizeof(float)), steps,
                               by_slot, format};
    gemm->input = stage->out;
    return stage->maxima && stage->out.values && stage->out.scales;
}

static GemmStage plan_gemm(const BuiltIn *self, const MoecheckLayer *layer, const SortStage *sort,
                           const Weights *weights) {
    Extent extent = choose_extent(self, layer, weights, sort->block_rows);
    int wave = self->kernel->storage == STORAGE_GFX1250 ? 32 : 64;
    bool down = weights->parts == 1, at_output = !strcmp(layer->weight_at, "output");
    return (GemmStage){
        .sorted = *sort,
        .weights = *weights,
        .channels = extent.channels,
        .columns = extent.columns,
        .glu = {!strcmp(layer->glu, "geglu"), (float)layer->alpha, (float)layer->limit, (float)layer->beta},
        .weigh_product = down ? at_output : !strcmp(layer->weight_at, "gemm1"),
        .weigh_result = !strcmp(layer->weight_at, "glu") || (down && at_output),
        .bias_ignores_tile = down && self->options.defect == DEFECT_BIAS_TILE_OFFSET,
        .emulated_wave = self->options.emulated_wave ? self->options.emulated_wave : wave};
}

static bool plan(Pipeline *pipeline, const BuiltIn *self, MoecheckRequest *request, const MoecheckLayer *layer,
                 const MoecheckBatch *batch) {
    if (!plan_sort(&pipeline->sort, self, request, layer, batch))
        return false;
    Routes routes = pipeline->sort.routes;
    size_t slots = (size_t)routes.tokens * routes.top_k;
    GemmStage *gate_up = &pipeline->gate_up, *down = &pipeline->down;
    *gate_up = plan_gemm(self, layer, &pipeline->sort, &self->gate_up.weights);
    *down = plan_gemm(self, layer, &pipeline->sort, &self->down.weights);
    gate_up->mid = moecheck_allocate(request, "the GLU's result", slots * gate_up->channels * sizeof(float));
    down->expert_outputs =
        moecheck_allocate(request, "the experts' outputs", slots * down->channels * sizeof(uint16_t));

    Quantiser quantiser = choose_quantiser(self, request, layer, batch->tokens);
    Codes format = choose_input_format(self, quantiser);
    pipeline->quantise_x = (QuantiseStage){routes, .x = batch->x, .columns = layer->hidden, .quantiser = quantiser,
                                           .static_scale = layer->x_scale};
    pipeline->quantise_mid = (QuantiseStage){routes, .mid = gate_up->mid, .columns = gate_up->channels,
                                             .quantiser = quantiser, .static_scale = layer->mid_scale};
    int stored = self->options.defect == DEFECT_OUTPUT_OVERRUN ? down->weights.channels : layer->hidden;
    pipeline->combine = (CombineStage){routes, down->expert_outputs, down->channels, layer->hidden, stored, batch->y};
    return gate_up->mid && down->expert_outputs &&
           feed(&pipeline->quantise_x, gate_up, request, !strcmp(layer->weight_at, "input"), format) &&
           feed(&pipeline->quantise_mid, down, request, true, format);
}

static void queue(const void *context) {
    const Pipeline *pipeline = context;
    launch_sort(&pipeline->sort);
    launch_quantise(&pipeline->quantise_x);
    launch_gemm(&pipeline->gate_up);
    launch_quantise(&pipeline->quantise_mid);
    launch_gemm(&pipeline->down);
    launch_combine(&pipeline->combine);
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void log_time(const BuiltIn *self, const Pipeline *pipeline) {
    double times[MOST_TIMED_RUNS];
    int runs = self->options.timed_runs;
    for (int i = 0; i < runs; i++)
        times[i] = device_milliseconds(queue, pipeline);
    qsort(times, runs, sizeof *times, compare_times);
    fprintf(stderr, "%s: %d tokens, %s activations: %.3f ms on %s (median of %d)\n", self->kernel->name,
            pipeline->sort.routes.tokens, QUANTISER_NAMES[pipeline->quantise_x.quantiser], times[runs / 2],
            self->device.name, runs);
}

static bool strays(const GemmStage *gemm, Extent owned) {
    return gemm->channels > owned.channels || gemm->columns > owned.columns;
}

/* Padding that the loader does not own is NaN, so that reading it shows. This names the cause when it has. */
static bool check_padding(const BuiltIn *self, MoecheckRequest *request, const Pipeline *pipeline) {
    if (!strays(&pipeline->gate_up, self->gate_up.owned) && !strays(&pipeline->down, self->down.owned))
        return true;
    size_t count = (size_t)pipeline->sort.routes.tokens * pipeline->combine.hidden, spoilt = 0;
    uint16_t *y = malloc(count * sizeof *y);
    const char *reason = y ? self->device.memory->download(y, pipeline->combine.y, count * sizeof *y) : "out of memory";
    for (size_t i = 0; !reason && i < count; i++)
        spoilt += (y[i] & 0x7FFF) > 0x7F80;
    free(y);
    if (reason)
        return moecheck_fail(request, NULL, "cannot read y back: %s", reason);
    return !spoilt || moecheck_fail(request, "padding",
                                    "%zu of %zu outputs are NaN: the GEMMs ran over %d by %d padded weights, of which "
                                    "the loader wrote %d by %d",
                                    spoilt, count, pipeline->gate_up.columns, pipeline->down.columns,
                                    self->gate_up.owned.columns, self->down.owned.columns);
}

bool built_in_run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch) {
    static const char *const SCALE_TILINGS[] = {"plain", "s950", "s1250"};
    const BuiltIn *self = state;
    Pipeline pipeline;
    if (!plan(&pipeline, self, request, layer, batch))
        return false;
    if (batch->tokens) /* a launch of no blocks is an error */
        queue(&pipeline);
    if (batch->tokens && self->options.timed_runs)
        log_time(self, &pipeline);
    const Weights *down = &self->down.weights;
    moecheck_reply(request, "dispatch", "%s block_m=%d size=%dx%d weights=%s scales=%s",
                   device_instruction(&self->device, &pipeline.down), pipeline.sort.block_rows, down->channels,
                   down->columns, down->tiled_codes ? "w16" : "plain", SCALE_TILINGS[down->scale_tiling]);
    return !batch->tokens || check_padding(self, request, &pipeline);
}
