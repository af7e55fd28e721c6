/* Faults that read weights, scales or biases from the wrong place. */
#include "kernels/faults/classes.h"
#include "kernels/faults/misread.h"
#include "kernels/faults/scene.h"

static WeightRow swapped(WeightRow at) {
    if (at.matrix != MATRIX_DOWN)
        at.matrix = at.matrix == MATRIX_GATE ? MATRIX_UP : MATRIX_GATE;
    return at;
}

static bool has_gate(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->layer->glu->gated;
}

const FaultClass GATE_UP_SWAP = {
    .name = "gate-up-swap",
    .description = "the GLU takes the up projection for the gate, and the gate for the up projection",
    .applies = has_gate,
    .row = swapped,
};

/* Those that are NULL are read rightly. */
typedef struct {
    const Misread *codes, *scales, *bias;
} Misreads;

static const Misread *new_misread(Scene *scene, Arrangement stored, Arrangement read, int align, bool of_scales) {
    Misread *misread = ARENA_NEW(&scene->arena, Misread, 1);
    if (misread)
        misread_init(misread, scene->call->layer, stored, read, align, of_scales);
    return misread;
}

static bool keep_misreads(Scene *scene, Misreads misreads) {
    scene->notes = arena_copy(&scene->arena, &misreads, sizeof misreads);
    return !scene->arena.failed;
}

static void misread_codes(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes) {
    enum { RUN = 16 }; /* every weight layout keeps this many bytes together */
    const Misread *misread = ((const Misreads *)scene->notes)->codes;
    if (!fault_touches(&scene->fault, at.matrix)) {
        right_codes(scene, at, first_byte, count, codes);
        return;
    }
    memset(codes, 0, (size_t)count);
    for (int done = 0; done < count; done += RUN) {
        WeightRow from = at;
        int byte = first_byte + done;
        if (misread_locate(misread, &from, &byte)) {
            int available = misread->columns[at.matrix == MATRIX_DOWN] - byte;
            right_codes(scene, from, byte, MIN(MIN(RUN, count - done), available), codes + done);
        }
    }
}

static void misread_scales(const Scene *scene, WeightRow at, int first, int count, float *scales) {
    const Misread *misread = ((const Misreads *)scene->notes)->scales;
    if (!misread || !fault_touches(&scene->fault, at.matrix)) {
        right_scales(scene, at, first, count, scales);
        return;
    }
    for (int i = 0; i < count; i++) {
        WeightRow from = at;
        int group = first + i;
        if (misread_locate(misread, &from, &group))
            right_scales(scene, from, group, 1, &scales[i]);
        else
            scales[i] = e8m0_decode((uint8_t)fault_knob(&scene->fault, KNOB_FILL));
    }
}

static float misread_bias(const Scene *scene, WeightRow at) {
    const Misread *misread = ((const Misreads *)scene->notes)->bias;
    int column = 0;
    return !misread || misread_locate(misread, &at, &column) ? right_bias(scene, at) : 0;
}

static bool interleave_applies(const Fault *fault, const FaultCall *call) {
    return fault->knobs[KNOB_ORDER] != fault->knobs[KNOB_READ_ORDER] && has_gate(fault, call) &&
           has_one_weight_format(fault, call);
}

static bool interleave_prepare(Scene *scene) {
    const Fault *fault = &scene->fault;
    Arrangement stored = {fault_knob(fault, KNOB_ORDER), TILING_PLAIN};
    Arrangement read = {fault_knob(fault, KNOB_READ_ORDER), TILING_PLAIN};
    int align = fault_knob(fault, KNOB_ALIGN);
    const Misread *scales = new_misread(scene, stored, read, align, true);
    return keep_misreads(scene, (Misreads){.codes = new_misread(scene, stored, read, align, false),
                                           .scales = scales,
                                           .bias = fault_knob(fault, KNOB_BIAS) ? scales : NULL});
}

const FaultClass GATE_UP_INTERLEAVE = {
    .name = "gate-up-interleave",
    .description = "the GLU pairs rows 2j and 2j+1 of weights whose gate and up halves are separate",
    .explanation = "gate and up rows are stored as {order} but read as {read_order}",
    .traits = TRAIT_SCRAMBLES,
    .settings = {{KNOB_ORDER, TRY(ORDER_HALVES, ORDER_PAIRS, ORDER_RUNS16)},
                 {KNOB_READ_ORDER, TRY(ORDER_PAIRS, ORDER_HALVES, ORDER_RUNS16)},
                 {KNOB_BIAS, TRY(1, 0)},
                 {KNOB_ALIGN, TRY(32, 256)}},
    .applies = interleave_applies,
    .prepare = interleave_prepare,
    .codes = misread_codes,
    .scales = misread_scales,
    .bias = misread_bias,
};

static const struct {
    RowOrder order;
    Tiling codes, scales;
} PACKINGS[] = {
    [PACKING_PLAIN] = {ORDER_HALVES, TILING_PLAIN, TILING_PLAIN},
    [PACKING_PAIRS] = {ORDER_PAIRS, TILING_PLAIN, TILING_PLAIN},
    [PACKING_TILED] = {ORDER_HALVES, TILING_WEIGHTS, TILING_CDNA4},
    [PACKING_CK] = {ORDER_RUNS16, TILING_WEIGHTS, TILING_CDNA4},
    [PACKING_GFX1250] = {ORDER_PAIRS, TILING_WEIGHTS, TILING_N32K4},
};

static bool shuffle_applies(const Fault *fault, const FaultCall *call) {
    Packing stored = fault_knob(fault, KNOB_PACKING), read = fault_knob(fault, KNOB_READ_PACKING);
    /* Where nothing but the order of rows differs, the fault is gate-up-interleave. */
    bool only_order = PACKINGS[stored].codes == PACKINGS[read].codes &&
                      PACKINGS[stored].scales == PACKINGS[read].scales &&
                      (!PACKINGS[stored].codes || fault_knob(fault, KNOB_SCALES));
    return stored != read && !only_order && has_one_weight_format(fault, call);
}

static bool shuffle_prepare(Scene *scene) {
    const Fault *fault = &scene->fault;
    Packing stored = fault_knob(fault, KNOB_PACKING), read = fault_knob(fault, KNOB_READ_PACKING);
    RowOrder stored_order = PACKINGS[stored].order, read_order = PACKINGS[read].order;
    int align = fault_knob(fault, KNOB_ALIGN);
    Misreads misreads = {.codes = new_misread(scene, (Arrangement){stored_order, PACKINGS[stored].codes},
                                              (Arrangement){read_order, PACKINGS[read].codes}, align, false)};
    if (fault_knob(fault, KNOB_SCALES) && format_is_mx(scene->layer.weights))
        misreads.scales = new_misread(scene, (Arrangement){stored_order, PACKINGS[stored].scales},
                                      (Arrangement){read_order, PACKINGS[read].scales}, align, true);
    return keep_misreads(scene, misreads);
}

const FaultClass WEIGHT_SHUFFLE_MISMATCH = {
    .name = "weight-shuffle-mismatch",
    .description = "weights that were shuffled into 16-row tiles are read as row-major",
    .explanation = "the weights of {gemm} are stored as {packing} but read as {read_packing}",
    .traits = TRAIT_SCRAMBLES,
    .settings = {{KNOB_PACKING, TRY(PACKING_TILED, PACKING_CK, PACKING_GFX1250, PACKING_PLAIN, PACKING_PAIRS)},
                 {KNOB_READ_PACKING, TRY(PACKING_PLAIN, PACKING_PAIRS, PACKING_TILED, PACKING_CK, PACKING_GFX1250)},
                 {KNOB_SCALES, TRY(0, 1)},
                 {KNOB_ALIGN, TRY(32, 256)},
                 {KNOB_GEMM, TRY(GEMM_BOTH, GEMM_FIRST, GEMM_SECOND)}},
    .applies = shuffle_applies,
    .prepare = shuffle_prepare,
    .codes = misread_codes,
    .scales = misread_scales,
};

enum { STRIPE_ROWS = 16 };

static int row_bytes(const Layer *layer, Matrix matrix) {
    return (int)weight_row_bytes(layer->weights, layer_matrix_columns(layer, matrix));
}

static bool runs_differ(const Fault *fault, const FaultCall *call) {
    const Layer *layer = call->layer;
    int stored = fault_knob(fault, KNOB_RUN), read = fault_knob(fault, KNOB_READ_RUN);
    bool whole = stored != read && layer->hidden % STRIPE_ROWS == 0 && layer->intermediate % STRIPE_ROWS == 0;
    /* A run as long as a row is no shuffle at all, which weight-shuffle-mismatch covers. */
    for (Matrix matrix = MATRIX_UP; matrix <= MATRIX_DOWN; matrix++)
        whole &= !fault_touches(fault, matrix) ||
                 ((int)row_bytes(layer, matrix) > MAX(stored, read) && row_bytes(layer, matrix) % stored == 0 &&
                  row_bytes(layer, matrix) % read == 0);
    return whole && has_one_weight_format(fault, call);
}

/* A stripe holds one run of each of its rows, then the next run of each. */
static void misread_runs(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes) {
    int stored = fault_knob(&scene->fault, KNOB_RUN);
    int read = fault_touches(&scene->fault, at.matrix) ? fault_knob(&scene->fault, KNOB_READ_RUN) : stored;
    for (int byte = first_byte, length = 0; byte < first_byte + count; byte += length) {
        int offset = (byte / read * STRIPE_ROWS + at.row % STRIPE_ROWS) * read + byte % read, run = offset / stored;
        WeightRow from = {at.expert, at.matrix, at.row - at.row % STRIPE_ROWS + run % STRIPE_ROWS};
        length = MIN(MIN(read - byte % read, stored - offset % stored), first_byte + count - byte);
        right_codes(scene, from, run / STRIPE_ROWS * stored + offset % stored, length, codes + byte - first_byte);
    }
}

const FaultClass SHUFFLE_RUN_MISMATCH = {
    .name = "shuffle-run-mismatch",
    .description = "weights that were shuffled in runs of 16 bytes are read in runs of 8",
    .explanation = "the weights of {gemm} are shuffled in runs of {run} bytes but read in runs of {read_run}",
    .traits = TRAIT_SCRAMBLES,
    .settings = {{KNOB_RUN, TRY(16, 8, 32, 4, 64)},
                 {KNOB_READ_RUN, TRY(8, 16, 32, 4, 64)},
                 {KNOB_GEMM, TRY(GEMM_BOTH, GEMM_FIRST, GEMM_SECOND)}},
    .applies = runs_differ,
    .codes = misread_runs,
};

static bool swizzle_applies(const Fault *fault, const FaultCall *call) {
    return fault->knobs[KNOB_SWIZZLE] != fault->knobs[KNOB_READ_SWIZZLE] && call->layer->weights->block &&
           has_one_weight_format(fault, call);
}

static bool swizzle_prepare(Scene *scene) {
    const Fault *fault = &scene->fault;
    RowOrder order = fault_knob(fault, KNOB_ORDER);
    Arrangement stored = {order, fault_knob(fault, KNOB_SWIZZLE)}, read = {order, fault_knob(fault, KNOB_READ_SWIZZLE)};
    return keep_misreads(scene,
                         (Misreads){.scales = new_misread(scene, stored, read, fault_knob(fault, KNOB_ALIGN), true)});
}

const FaultClass SCALE_SWIZZLE_MISMATCH = {
    .name = "scale-swizzle-mismatch",
    .description = "scales that were swizzled into tiles of 32 rows by 8 groups are read as row-major",
    .explanation = "the weight scales of {gemm} are stored in the {swizzle} layout but read as {read_swizzle}",
    .settings = {{KNOB_SWIZZLE, TRY(TILING_CDNA4, TILING_PLAIN, TILING_N32K4, TILING_N32K8, TILING_N128K4)},
                 {KNOB_READ_SWIZZLE, TRY(TILING_PLAIN, TILING_CDNA4, TILING_N32K4, TILING_N32K8)},
                 {KNOB_ORDER, TRY(ORDER_HALVES, ORDER_PAIRS, ORDER_RUNS16)},
                 {KNOB_ALIGN, TRY(32, 256)},
                 {KNOB_GEMM, TRY(GEMM_BOTH, GEMM_FIRST, GEMM_SECOND)}},
    .applies = swizzle_applies,
    .prepare = swizzle_prepare,
    .scales = misread_scales,
};

static bool bias_tile_applies(const Fault *fault, const FaultCall *call) {
    const Layer *layer = call->layer;
    int tile = fault_knob(fault, KNOB_TILE);
    return layer->bias && ((fault_touches(fault, MATRIX_GATE) && 2 * layer->intermediate > tile) ||
                           (fault_touches(fault, MATRIX_DOWN) && layer->hidden > tile));
}

static float first_tile_bias(const Scene *scene, WeightRow at) {
    const Fault *fault = &scene->fault;
    const Layer *layer = scene->call->layer;
    if (!fault_touches(fault, at.matrix))
        return right_bias(scene, at);
    RowOrder order = fault_knob(fault, KNOB_ORDER);
    int column = joined_row(at, order, layer->intermediate) % fault_knob(fault, KNOB_TILE);
    return unjoin_row(&at, column, order, layer->intermediate, layer) ? right_bias(scene, at) : 0;
}

const FaultClass BIAS_TILE_OFFSET = {
    .name = "bias-tile-offset",
    .description = "the bias index lacks the offset of its column tile",
    .explanation = "in {gemm}, columns from {tile} on get the bias of column n mod {tile}",
    .example = "bias=1",
    .settings = {{KNOB_TILE, TRY(128, 64, 256, 32, 512, 16)},
                 {KNOB_GEMM, TRY(GEMM_SECOND, GEMM_FIRST, GEMM_BOTH)},
                 {KNOB_ORDER, TRY(ORDER_HALVES, ORDER_PAIRS, ORDER_RUNS16)}},
    .applies = bias_tile_applies,
    .bias = first_tile_bias,
};
