#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "harness/tensors/held.h"
#include "kernels/layouts/layout.h"

/* `shape` is the plain tensor's, in bytes. */
static bool undo(Held *held, Layout layout, LayoutShape shape, const Tensor **tensor, Error *error) {
    LayoutOutcome outcome = layout_check(layout, shape);
    if (outcome.fit == FIT_REFUSED)
        return FAIL(error, "%s cannot be in the layout %s: %s", (*tensor)->name, layout_name(layout), outcome.message);
    if (outcome.bytes != tensor_bytes(*tensor))
        return tensor_mismatch(*tensor, error, "%zu bytes, in the layout %s", outcome.bytes, layout_name(layout));
    uint8_t *bytes = arena_alloc(&held->arena, shape.experts * shape.rows, shape.columns);
    Tensor plain = {(*tensor)->name,
                    (*tensor)->dtype,
                    3,
                    {shape.experts, shape.rows, shape.columns / dtype_size((*tensor)->dtype)},
                    bytes,
                    NULL};
    const uint8_t *arranged = (*tensor)->data;
    *tensor = arena_copy(&held->arena, &plain, sizeof plain);
    return (!held->arena.failed || FAIL_NO_MEMORY(error)) && layout_invert(layout, shape, arranged, bytes, error);
}

static bool undo_one(Held *held, Layout layout, int gemm, Error *error) {
    Coded *coded = &held->matrices[gemm];
    LayoutShape shape = {(size_t)coded->experts, (size_t)coded->matrices * coded->rows,
                         CEIL_DIV(coded->columns, MX_BLOCK), .gate_up = coded->matrices == 2};
    if (layout_is_for_scales(layout))
        return coded->scales && dtype_size(coded->scales->dtype) == 1
                   ? undo(held, layout, shape, &coded->scales, error)
                   : FAIL(error, "the layout %s is for E8M0 scales, which %s lacks", layout_name(layout),
                          coded->codes->name);
    /* Alternating rows take with them whatever each row has. */
    const Tensor **parts[] = {&coded->codes, &coded->scales, &coded->zeros, &held->biases[gemm]};
    size_t count = layout != LAYOUT_GATE_UP_INTERLEAVE ? 1 : shape.gate_up ? COUNT_OF(parts) : 0;
    for (size_t i = 0, rows = shape.experts * shape.rows; i < count; i++) {
        if (!*parts[i] || tensor_elements(*parts[i]) % rows)
            continue;
        shape.columns = tensor_bytes(*parts[i]) / rows;
        if (!undo(held, layout, shape, parts[i], error))
            return false;
    }
    return true;
}

/* They are listed in the order in which they were applied. */
bool held_undo_layouts(Held *held, int gemm, Error *error) {
    char *names = held->layouts ? arena_strdup(&held->arena, held->layouts) : NULL;
    for (char *last = names; last;) {
        char *comma = strrchr(names, ',');
        Layout layout;
        if (!layout_choose(comma ? comma + 1 : names, &layout, error))
            return FAIL_WITHIN(error, "layout");
        if (!undo_one(held, layout, gemm, error))
            return false;
        if ((last = comma))
            *comma = '\0';
    }
    return !held->arena.failed || FAIL_NO_MEMORY(error);
}
