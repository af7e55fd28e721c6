/* Taking keys and tensors from the file. */
#include "base/names.h"
#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/tensor_types.h"
#include "harness/tensors/held.h"

#include <math.h>

const Tensor *held_take(Held *held, const char *name, const char *suffix) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    const Tensor *tensor = message_tensor(&held->file, whole);
    if (tensor)
        held->taken[tensor - held->file.tensors] = true;
    return tensor;
}

bool held_require(Held *held, const char *name, const Tensor **tensor, Error *error) {
    if (!(*tensor = held_take(held, name, "")))
        return FAIL(error, "op=%s needs the tensor '%s'", OPERATION_NAMES[held->spec.operation], name);
    return (*tensor)->dtype != DTYPE_OTHER || FAIL(error, "tensor '%s' has a type that moecheck does not take", name);
}

bool held_set_size(Held *held, SpecKey key, int *member, size_t size, const Tensor *source, Error *error) {
    const char *name = SPEC_KEY_NAMES[key].name;
    if (held->given[key] && (size_t)*member != size)
        return tensor_mismatch(source, error, "%s to be %d, not %zu", name, *member, size);
    char text[24];
    snprintf(text, sizeof text, "%zu", size);
    held->given[key] = true;
    return spec_key_set(&held->spec, key, text, NUMBERS_POINT, error) ||
           FAIL_WITHIN(error, "tensor '%s' gives %s", source->name, name);
}

bool held_narrow(Held *held, const Tensor **tensor, Element half, bool exactly, Error *error) {
    const Tensor *wide = *tensor;
    if (wide->dtype != DTYPE_F32 && wide->dtype != DTYPE_F64)
        return true;
    size_t count = tensor_elements(wide), changed = 0;
    uint16_t *halves = ARENA_NEW(&held->arena, uint16_t, count);
    Tensor *narrow = arena_copy(&held->arena, wide, sizeof *wide);
    if (held->arena.failed)
        return FAIL_NO_MEMORY(error);
#pragma omp parallel for reduction(+ : changed) if (count > 1 << 16)
    for (size_t i = 0; i < count; i++) {
        double value = tensor_value(wide, i);
        halves[i] = half_from_double(half, value);
        changed += fabs(half_to_float(half, halves[i]) - value) > 0;
    }
    narrow->dtype = element_dtype(half);
    narrow->data = halves;
    *tensor = narrow;
    return !exactly || !changed ||
           FAIL(error, "tensor '%s' is %s, and not exact in %s; round it to the 16 bits that the kernel was given",
                wide->name, dtype_name(wide->dtype), HALF_NAMES[half]);
}
