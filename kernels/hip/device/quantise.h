/* Quantises a GEMM's input, one slice to a work-item. Ties go to even, and MX scales follow `rceil`. */
#pragma once

#include "kernels/hip/device/sort.h"

HOST_AND_DEVICE size_t step_count(const QuantiseStage &stage) {
    return (stage.out.by_slot ? slot_count(stage.routes) : size_t(stage.routes.tokens)) * stage.out.steps;
}

struct InputSlice {
    size_t row;
    int column;
    float values[SLICE];

    HOST_AND_DEVICE static size_t count(const QuantiseStage &stage) { return step_count(stage) * STEP_SLICES; }

    /* False for the row of a slot that adds nothing. */
    DEVICE bool load(const QuantiseStage &stage, size_t index) {
        size_t row_slices = size_t(stage.out.steps) * STEP_SLICES;
        row = index / row_slices;
        column = int(index % row_slices) * SLICE;
        if (stage.out.by_slot && local_expert(stage.routes, row) < 0)
            return false;
        int first = smaller(column, stage.columns), available = stage.columns - first;
        if (!stage.x) {
            load_run(values, stage.mid + row * stage.columns + first, available);
            return true;
        }
        uint16_t codes[SLICE];
        size_t token = stage.out.by_slot ? row / stage.routes.top_k : row;
        load_run(codes, stage.x + token * stage.columns + first, available);
        float weight = stage.out.by_slot ? stage.routes.weights[row] : 1;
        UNROLL for (int i = 0; i < SLICE; i++) values[i] = from_bf16(to_bf16(weight * from_bf16(codes[i])));
        return true;
    }

    /* As bits, which order as the magnitudes do. NaN is left out, so that a padding row cannot reach a shared scale. */
    DEVICE uint32_t largest() const {
        uint32_t most = 0;
        UNROLL for (float value : values) {
            uint32_t bits = as_bits(value) & ~SIGN;
            bits = bits > EXPONENT ? 0 : bits;
            most = bits > most ? bits : most;
        }
        return most;
    }

    DEVICE uint32_t *shared_maximum(const QuantiseStage &stage) const {
        if (stage.quantiser == QUANTISE_FP8_TENSOR)
            return stage.maxima;
        return stage.maxima + row * stage.out.steps + (stage.quantiser == QUANTISE_FP8_BLOCK ? column / K_STEP : 0);
    }

    /* The least power of two that brings the largest magnitude within the format; returns its E8M0 byte. */
    template <class Format> DEVICE uint32_t round_to_mx() {
        uint32_t most = largest(), top = as_bits(Format::MAX);
        int byte = int(most >> 23) - int(top >> 23) + 127 + ((most & MANTISSA) > (top & MANTISSA));
        byte = byte < 0 ? 0 : byte;
        float inverse = from_e8m0(254 - byte);
        UNROLL for (float &value : values) value = Format::round_saturating(value * inverse);
        return byte;
    }

    DEVICE float round_to_fp8(float scale) {
        scale = scale > 0 ? scale : 1;
        UNROLL for (float &value : values) value = E4M3::round_saturating(value / scale);
        return scale;
    }

    DEVICE Slice widened(uint32_t mx_scale) const {
        Slice slice;
        float scale = from_e8m0(mx_scale);
        UNROLL for (int i = 0; i < SLICE / 2; i++) {
            slice.pairs[i] = to_bf16(values[2 * i] * scale) | uint32_t(to_bf16(values[2 * i + 1] * scale)) << 16;
        }
        return slice;
    }

    DEVICE Slice coded(Codes format, uint32_t mx_scale) const {
        Slice slice = {};
        UNROLL for (int i = 0; i < SLICE; i++) {
            slice.pairs[i / 8] |= format == CODES_E2M1 ? to_e2m1(values[i]) << i % 8 * 4 : 0;
            slice.pairs[i / 4] |= format == CODES_E4M3 ? to_e4m3(values[i]) << i % 4 * 8 : 0;
            mx_scale = is_nan(values[i]) ? E8M0_NAN : mx_scale;
        }
        slice.pairs[SCALE_WORD] = mx_scale;
        return slice;
    }
};

struct ClearMaxima {
    HOST_AND_DEVICE static size_t count(const QuantiseStage &stage) { return step_count(stage); }
    DEVICE static void run(const QuantiseStage &stage, size_t index) { stage.maxima[index] = 0; }
};

struct FindMaxima : InputSlice {
    DEVICE static void run(const QuantiseStage &stage, size_t index) {
        InputSlice slice;
        if (slice.load(stage, index))
            atomic_raise(slice.shared_maximum(stage), slice.largest());
    }
};

struct Quantise : InputSlice {
    DEVICE static void run(const QuantiseStage &stage, size_t index) {
        InputSlice slice;
        if (!slice.load(stage, index))
            return;
        float scale = 1;
        uint32_t mx_scale = E8M0_ONE;
        if (stage.quantiser == QUANTISE_MXFP4)
            mx_scale = slice.round_to_mx<E2M1>();
        else if (stage.quantiser == QUANTISE_MXFP8)
            mx_scale = slice.round_to_mx<E4M3>();
        else if (stage.quantiser == QUANTISE_FP8_STATIC)
            scale = slice.round_to_fp8(stage.static_scale);
        else if (stage.quantiser != QUANTISE_BF16)
            scale = slice.round_to_fp8(as_float(*slice.shared_maximum(stage)) / E4M3::MAX);
        reinterpret_cast<Slice *>(stage.out.values)[index] =
            stage.out.format == CODES_BF16 ? slice.widened(mx_scale) : slice.coded(stage.out.format, mx_scale);
        if (index % STEP_SLICES == 0)
            stage.out.scales[index / STEP_SLICES] = scale;
    }
};
