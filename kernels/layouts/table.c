/* Each layout's conditions, in the order that upstream tests them and in its words. */
#include "kernels/layouts/table.h"

#include "base/numeric.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(3, 4) static void conclude(LayoutOutcome *outcome, Fit fit, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->message, sizeof outcome->message, format, arguments);
    va_end(arguments);
    outcome->fit = fit;
}

/* What PyTorch raises for a view whose sizes, written by `format`, do not multiply to the tensor's. */
#define REFUSE_VIEW(outcome, format, ...)                                                                              \
    conclude(outcome, FIT_REFUSED, "RuntimeError: shape '[" format "]' is invalid for input of size %zu", __VA_ARGS__, \
             (outcome)->rows *(outcome)->columns)

/* A view that leads with -1 succeeds whenever whole tiles divide the total, by inventing experts. */
static bool inferred_view_succeeds(LayoutShape shape) {
    size_t tiled_bytes = (shape.rows / 32 * 32) * (shape.columns / 8 * 8);
    return tiled_bytes != 0 && shape.experts * shape.rows * shape.columns % tiled_bytes == 0;
}

static void finish_inferred_view(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.rows % 32 != 0) { /* one of the two views that follow fails */
        bool inferred = outcome->rows % (shape.rows / 32 * 32) != 0;
        REFUSE_VIEW(outcome, "%lld, %zu, %zu", inferred ? -1 : (long long)shape.experts, shape.rows / 32,
                    shape.columns * 32);
    } else if (shape.columns % 8 != 0) {
        size_t columns = shape.columns / 8 * 8, rows = outcome->rows * shape.columns / columns;
        conclude(outcome, FIT_SILENT,
                 "rows of %zu scales are not whole tiles of 8, yet the reshape succeeds: it reads %zu experts as %zu "
                 "with rows of %zu",
                 shape.columns, shape.experts, rows / shape.rows, columns);
        outcome->rows = rows;
        outcome->columns = columns;
    }
}

static void check_cdna4(LayoutShape shape, LayoutOutcome *outcome) {
    if (inferred_view_succeeds(shape))
        finish_inferred_view(shape, outcome);
    else
        REFUSE_VIEW(outcome, "-1, %zu, 2, 16, %zu, 2, 4, 1", shape.rows / 32, shape.columns / 8);
}

static void check_n32k8(LayoutShape shape, LayoutOutcome *outcome) {
    if (inferred_view_succeeds(shape))
        finish_inferred_view(shape, outcome);
    else
        REFUSE_VIEW(outcome, "-1, %zu, 32, %zu, 8", shape.rows / 32, shape.columns / 8);
}

static void check_cdna4_padded(LayoutShape shape, LayoutOutcome *outcome) {
    outcome->rows = shape.experts * ROUND_UP(shape.rows, 32);
    outcome->columns = ROUND_UP(shape.columns, 8);
}

static void check_e8m0_shuffle(LayoutShape shape, LayoutOutcome *outcome) {
    outcome->rows = ROUND_UP(outcome->rows, 256);
    outcome->columns = ROUND_UP(shape.columns, 8);
    if (shape.experts > 1 && shape.rows % 32 != 0)
        conclude(outcome, FIT_SILENT, "an expert's %zu rows are not whole tiles of 32, so tiles span two experts",
                 shape.rows);
}

static void check_a16w4_scale(LayoutShape shape, LayoutOutcome *outcome) {
    size_t tiles = outcome->columns / 8;
    if (shape.rows % 32 == 0 && outcome->columns % 8 == 0)
        return;
    if (shape.gate_up)
        REFUSE_VIEW(outcome, "%zu, 2, %zu, 16, %zu, 2, 4", shape.experts, shape.rows / 32, tiles);
    else
        REFUSE_VIEW(outcome, "%zu, %zu, 2, 16, %zu, 2, 4", shape.experts, shape.rows / 32, tiles);
}

static void check_a16w4_scale_padded(LayoutShape shape, LayoutOutcome *outcome) {
    outcome->columns = ROUND_UP(shape.columns, 8);
    check_a16w4_scale(shape, outcome);
}

static void check_a16w4_weight(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.rows % (shape.gate_up ? 32 : 16) == 0 && shape.columns % 64 == 0)
        return;
    if (shape.gate_up)
        REFUSE_VIEW(outcome, "%zu, 2, %zu, 16, %zu, 4, 16", shape.experts, shape.rows / 32, shape.columns / 64);
    else
        REFUSE_VIEW(outcome, "%zu, %zu, 16, %zu, 4, 16", shape.experts, shape.rows / 16, shape.columns / 64);
}

static void check_weight_tiles(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.rows % 16 != 0)
        conclude(outcome, FIT_REFUSED, "AssertionError: %zu %% 16 == %zu", shape.rows, shape.rows % 16);
    else if (outcome->columns % 32 != 0)
        conclude(outcome, FIT_REFUSED, "AssertionError: %zu %% 32 == %zu", outcome->columns, outcome->columns % 32);
}

static void check_ck_weight(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.pad_k_to != 0)
        outcome->columns = ROUND_UP(shape.columns, shape.pad_k_to);
    check_weight_tiles(shape, outcome);
}

static void check_gfx1250_weight(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.columns % 32 != 0)
        conclude(outcome, FIT_REFUSED, "AssertionError: K=%zu must be divisible by 32", shape.columns);
    else if (shape.rows % 16 != 0)
        conclude(outcome, FIT_REFUSED, "AssertionError: N=%zu must be divisible by 16", shape.rows);
}

static void check_n32k4(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.rows % 32 != 0)
        conclude(outcome, FIT_REFUSED, "ValueError: B-scale rows must be divisible by 32, got %zu", shape.rows);
    else if (shape.columns % 4 != 0)
        conclude(outcome, FIT_REFUSED, "ValueError: B-scale K//32 must be divisible by 4 (K%%128==0), got %zu",
                 shape.columns);
}

static void check_gfx1250_tk(LayoutShape shape, LayoutOutcome *outcome) {
    outcome->rows = shape.experts * ROUND_UP(shape.rows, 128);
    outcome->columns = shape.columns < 4 ? shape.columns : ROUND_UP(shape.columns, 4);
}

static void check_interleave(LayoutShape shape, LayoutOutcome *outcome) {
    if (shape.rows % 2 != 0)
        conclude(outcome, FIT_REFUSED, "%zu rows cannot be split into gate and up halves", shape.rows);
}

static const LayoutDefinition DEFINITIONS[LAYOUT_COUNT] = {
    [LAYOUT_CDNA4_SCALE] = {"cdna4_scale", "gfx950 scale swizzle of aiter's Triton kernels (shuffle_scale_moe)",
                            .tiling = TILING_S950, .check = check_cdna4},
    [LAYOUT_CDNA4_SCALE_TK] = {"cdna4_scale_tk", "gfx950 scale swizzle of triton_kernels (CDNA4MXScaleLayout)",
                               .tiling = TILING_S950, .check = check_cdna4},
    [LAYOUT_CDNA4_SCALE_TK_PADDED] = {"cdna4_scale_tk_padded", "later triton_kernels: pads each expert with 0x00 first",
                                      .tiling = TILING_S950, .check = check_cdna4_padded, .pads_each_expert = true},
    [LAYOUT_E8M0_SHUFFLE] = {"e8m0_shuffle", "scales for CK's W4A4, with all experts as one padded matrix",
                             .tiling = TILING_S950, .check = check_e8m0_shuffle},
    [LAYOUT_A16W4_SCALE] = {"a16w4_scale", "scales for CK's W4A16 (shuffle_scale_a16w4)", .tiling = TILING_S950,
                            .check = check_a16w4_scale, .gate_up_run = 16},
    [LAYOUT_A16W4_SCALE_PADDED] = {"a16w4_scale_padded", "shuffle_scale_a16w4 from aiter 0.1.18: pads rows with 0x7F",
                                   .tiling = TILING_S950, .check = check_a16w4_scale_padded, .gate_up_run = 16,
                                   .pad_byte = 0x7F},
    [LAYOUT_CK_WEIGHT_16X16] = {"ck_weight_16x16", "weights for CK in tiles of 16 rows by 16 bytes (shuffle_weight)",
                                .tiling = TILING_W16, .check = check_ck_weight},
    [LAYOUT_A16W4_WEIGHT] = {"a16w4_weight", "weights for CK's W4A16 (shuffle_weight_a16w4)", .tiling = TILING_W16,
                             .check = check_a16w4_weight, .gate_up_run = 16},
    [LAYOUT_GFX1250_WEIGHT] = {"gfx1250_weight", "gfx1250 weight preshuffle (shuffle_weight_gfx1250)",
                               .tiling = TILING_W16, .check = check_gfx1250_weight},
    [LAYOUT_GFX1250_MOE_WEIGHT] = {"gfx1250_moe_weight", "gfx1250 preshuffle of expert weights (moe_shuffle_weight)",
                                   .tiling = TILING_W16, .check = check_weight_tiles, .gate_up_run = 1},
    [LAYOUT_GFX1250_SCALE_N32K4] = {"gfx1250_scale_n32k4", "gfx1250 scales for aiter's a8w4 and a4w4: tiles of 32 by 4",
                                    .tiling = TILING_S1250_4, .check = check_n32k4, .gate_up_run = 1},
    [LAYOUT_GFX1250_SCALE_N32K8] = {"gfx1250_scale_n32k8", "gfx1250 scales for aiter's a16w4: tiles of 32 by 8",
                                    .tiling = TILING_S1250_8, .check = check_n32k8},
    [LAYOUT_GFX1250_SCALE_TK] = {"gfx1250_scale_tk", "gfx1250 scales for triton_kernels: padded tiles of 128 by 4",
                                 .tiling = TILING_S1250_TK, .check = check_gfx1250_tk, .pads_each_expert = true},
    [LAYOUT_GATE_UP_INTERLEAVE] = {"gate_up_interleave", "gate and up rows alternate (interleave_gate_up_rows)",
                                   .tiling = TILING_NONE, .check = check_interleave, .gate_up_run = 1},
};

const LayoutDefinition *layout_definition(Layout layout) {
    return &DEFINITIONS[layout];
}
