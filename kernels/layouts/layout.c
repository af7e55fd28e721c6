#include "kernels/layouts/layout.h"

#include "base/names.h"
#include "kernels/layouts/offsets.h"
#include "kernels/layouts/table.h"

#include <string.h>

const char *layout_name(Layout layout) {
    return layout_definition(layout)->name;
}

const char *layout_description(Layout layout) {
    return layout_definition(layout)->description;
}

bool layout_choose(const char *typed, Layout *layout, Error *error) {
    const char *names[LAYOUT_COUNT + 1] = {NULL};
    for (int i = 0; i < LAYOUT_COUNT; i++)
        names[i] = layout_name((Layout)i);
    int index;
    if (!names_choose(names, "layout", typed, &index, error))
        return false;
    *layout = (Layout)index;
    return true;
}

bool layout_is_for_scales(Layout layout) {
    Tiling tiling = layout_definition(layout)->tiling;
    return tiling != TILING_NONE && tiling != TILING_W16;
}

bool layout_interleaves(Layout layout) {
    return layout_definition(layout)->gate_up_run != 0;
}

bool layout_same_order(Layout a, Layout b) {
    const LayoutDefinition *first = layout_definition(a), *second = layout_definition(b);
    return first->tiling == second->tiling && first->gate_up_run == second->gate_up_run;
}

static size_t tiled_offset(Tiling tiling, size_t row, size_t column, size_t columns) {
    switch (tiling) {
    case TILING_S950: return layout_offset_s950(row, column, columns);
    case TILING_S1250_4: return layout_offset_s1250(row, column, columns, 4);
    case TILING_S1250_8: return layout_offset_s1250(row, column, columns, 8);
    case TILING_S1250_TK: return layout_offset_s1250_tk(row, column, columns);
    case TILING_W16: return layout_offset_w16(row, column, columns);
    default: return row * columns + column;
    }
}

/* Where byte `index` of the plain tensor goes once its rows have been cut to `columns`. */
static size_t recut_offset(Tiling tiling, size_t index, size_t columns) {
    return tiled_offset(tiling, index / columns, index % columns, columns);
}

/* The damage repeats when a stripe of 32 true rows and a stripe of 32 cut ones end together, so one period tells. */
static double misplaced_share(Tiling tiling, LayoutShape shape, size_t cut) {
    size_t rows = 32, misplaced = 0;
    while (rows * shape.columns % (32 * cut) != 0)
        rows += 32;
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < cut; column++)
            misplaced += recut_offset(tiling, row * shape.columns + column, cut) !=
                         tiled_offset(tiling, row, column, shape.columns);
    return (double)misplaced / (double)(rows * cut);
}

/* Bytes stay within their stripe, so only a stripe that holds the border between two experts mixes them. */
static size_t count_foreign_bytes(Tiling tiling, LayoutShape shape, size_t cut) {
    size_t stripe = 32 * cut, foreign = 0;
    for (size_t expert = 1; expert < shape.experts; expert++) {
        size_t border = expert * shape.rows * shape.columns;
        for (size_t index = border - border % stripe; index < border; index++)
            foreign += recut_offset(tiling, index, cut) >= border;
    }
    return 2 * foreign; /* as many cross the other way */
}

static LayoutOutcome check_fit(const LayoutDefinition *definition, LayoutShape shape) {
    LayoutOutcome outcome = {.fit = FIT_EXACT, .rows = shape.experts * shape.rows, .columns = shape.columns};
    definition->check(shape, &outcome);
    outcome.bytes = outcome.fit == FIT_REFUSED ? 0 : outcome.rows * outcome.columns;
    if (outcome.fit == FIT_EXACT && outcome.bytes > shape.experts * shape.rows * shape.columns)
        outcome.fit = FIT_PADDED;
    return outcome;
}

LayoutOutcome layout_check(Layout layout, LayoutShape shape) {
    const LayoutDefinition *definition = layout_definition(layout);
    LayoutOutcome outcome = check_fit(definition, shape);
    if (outcome.fit == FIT_SILENT && outcome.columns < shape.columns) {
        outcome.misplaced = misplaced_share(definition->tiling, shape, outcome.columns);
        outcome.foreign_bytes = count_foreign_bytes(definition->tiling, shape, outcome.columns);
    }
    return outcome;
}

typedef struct {
    const uint8_t *from;
    uint8_t *to;
    bool inverse;
} Transfer;

static inline void transfer_bytes(Transfer transfer, size_t plain, size_t arranged, size_t count) {
    memcpy(transfer.to + (transfer.inverse ? plain : arranged), transfer.from + (transfer.inverse ? arranged : plain),
           count);
}

/* Moves the `count` plain bytes from offset `plain` on, which are row `row` of the tiled matrix. */
static void transfer_row(Transfer transfer, Tiling tiling, size_t plain, size_t count, size_t row, size_t columns) {
    if (tiling == TILING_NONE) {
        transfer_bytes(transfer, plain, row * columns, count);
        return;
    }
    size_t column = 0;
    if (tiling == TILING_W16) /* weights are nearly all the bytes, and stay together 16 at a time */
        for (; column + 16 <= count; column += 16)
            transfer_bytes(transfer, plain + column, layout_offset_w16(row, column, columns), 16);
    for (; column < count; column++)
        transfer_bytes(transfer, plain + column, tiled_offset(tiling, row, column, columns), 1);
}

static bool rearrange(Layout layout, LayoutShape shape, Transfer transfer, Error *error) {
    const LayoutDefinition *definition = layout_definition(layout);
    LayoutOutcome outcome = check_fit(definition, shape);
    if (outcome.fit == FIT_REFUSED)
        return FAIL(error, "%s", outcome.message);
    if (!transfer.inverse && outcome.bytes > shape.experts * shape.rows * shape.columns)
        memset(transfer.to, definition->pad_byte, outcome.bytes);
    if (outcome.columns < shape.columns) /* the silent reshape: the same bytes, read as shorter rows */
        shape = (LayoutShape){.experts = 1, .rows = outcome.rows, .columns = outcome.columns};

    size_t run = shape.gate_up || layout == LAYOUT_GATE_UP_INTERLEAVE ? (size_t)definition->gate_up_run : 0;
    size_t expert_rows = definition->pads_each_expert ? outcome.rows / shape.experts : shape.rows;
    size_t half = shape.rows / 2;
    for (size_t expert = 0; expert < shape.experts; expert++)
        for (size_t n = 0; n < shape.rows; n++) {
            size_t row = run ? layout_interleaved_row(n < half ? n : n - half, n >= half, run) : n;
            transfer_row(transfer, definition->tiling, (expert * shape.rows + n) * shape.columns, shape.columns,
                         expert * expert_rows + row, outcome.columns);
        }
    return true;
}

bool layout_apply(Layout layout, LayoutShape shape, const uint8_t *plain, uint8_t *arranged, Error *error) {
    return rearrange(layout, shape, (Transfer){plain, arranged, false}, error);
}

bool layout_invert(Layout layout, LayoutShape shape, const uint8_t *arranged, uint8_t *plain, Error *error) {
    return rearrange(layout, shape, (Transfer){arranged, plain, true}, error);
}
