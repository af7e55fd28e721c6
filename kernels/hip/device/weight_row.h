/* Reads one row of weights, in any format and layout, a slice at a time. Codes and MX scales widen to bf16 exactly. */
#pragma once

#include "kernels/hip/device/numbers.h"
#include "kernels/layouts/offsets.h"

/* Every layout's offset is a term for the row plus a term for the column. */
class WeightRow {
  public:
    DEVICE void locate(const Weights &weights, int expert, int part, int channel) {
        size_t row = size_t(expert) * weights.parts * weights.channels +
                     (weights.gate_up_run ? layout_interleaved_row(channel, part, weights.gate_up_run)
                                          : size_t(part) * weights.channels + channel);
        codes = weights.codes + code_offset(weights, row, 0);
        scales = weights.mx_scales ? weights.mx_scales + scale_offset(weights, row, 0) : nullptr;
    }

    /* Zeros from `end` on. */
    DEVICE void read(Slice &slice, const Weights &weights, int column, int end) const {
        if (column >= end) {
            slice = {};
            return;
        }
        float scale = scales ? from_e8m0(scales[scale_offset(weights, 0, column / SLICE)]) : 1;
        const uint8_t *from = codes + code_offset(weights, 0, column);
        if (column + LOOK_AHEAD < end)
            prefetch(from + code_offset(weights, 0, LOOK_AHEAD));
        uint32_t pairs[SLICE / 2];
        if (weights.format == CODES_E2M1) {
            uint8_t bytes[SLICE / 2];
            load_run(bytes, from, SLICE / 2);
            widen<uint8_t>(pairs, bytes);
            UNROLL for (int i = 0; i < SLICE / 2; i++) {
                slice.pairs[i] = pack_pair(from_e2m1(pairs[i]) * scale, from_e2m1(pairs[i] >> 4) * scale);
            }
        } else if (weights.format == CODES_E4M3) {
            uint8_t bytes[SLICE];
            load_run(bytes, from, end - column);
            widen<uint16_t>(pairs, bytes);
            UNROLL for (int i = 0; i < SLICE / 2; i++) {
                slice.pairs[i] = pack_pair(from_e4m3(pairs[i]) * scale, from_e4m3(pairs[i] >> 8) * scale);
            }
        } else {
            uint16_t values[SLICE];
            load_run(values, reinterpret_cast<const uint16_t *>(from), end - column);
            __builtin_memcpy(&slice, values, sizeof slice);
        }
    }

    /* Sixteen bytes of codes as they are stored, with zeros from `end` on. */
    DEVICE void read_run(uint32_t *words, const Weights &weights, int column, int end) const {
        uint8_t bytes[16] = {};
        if (column < end)
            load_run(bytes, codes + code_offset(weights, 0, column), weights.format == CODES_E2M1 ? 16 : end - column);
        __builtin_memcpy(words, bytes, sizeof bytes);
    }

    DEVICE uint32_t scale_byte(const Weights &weights, int column, int end) const {
        return scales && column < end ? scales[scale_offset(weights, 0, column / SLICE)] : E8M0_ONE;
    }

  private:
    static constexpr int LOOK_AHEAD = 2 * K_STEP;
    const uint8_t *codes, *scales;

    DEVICE static size_t bytes_of(const Weights &weights, size_t values) {
        return weights.format == CODES_E2M1 ? values / 2 : weights.format == CODES_E4M3 ? values : 2 * values;
    }

    DEVICE static size_t code_offset(const Weights &weights, size_t row, size_t column) {
        size_t byte = bytes_of(weights, column), width = bytes_of(weights, weights.columns);
        return weights.tiled_codes ? layout_offset_w16(row, byte, width) : row * width + byte;
    }

    DEVICE static size_t scale_offset(const Weights &weights, size_t row, size_t block) {
        size_t width = weights.columns / SLICE;
        if (weights.scale_tiling == SCALES_PLAIN)
            return row * width + block;
        return weights.scale_tiling == SCALES_S950 ? layout_offset_s950(row, block, width)
                                                   : layout_offset_s1250(row, block, width, 4);
    }
};

/* The fp32 scale of a row's weights in one step along K. */
DEVICE float step_scale(const Weights &weights, int expert, int part, int channel, int step) {
    if (!weights.scales)
        return 1;
    size_t row = (size_t(expert) * weights.parts + part) * weights.scale_rows + (channel >> weights.scale_row_shift);
    return weights.scales[row * weights.scale_columns + (weights.scale_columns > 1 ? step : 0)];
}
