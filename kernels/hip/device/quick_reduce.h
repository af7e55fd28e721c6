/* Quick-reduce's two shots, with every rank on one device: each rank encodes its part; a packet's owner decodes the
 * ranks' packets, adds them in rank order and encodes the sum; everyone decodes that. Which rank owns a packet does not
 * change the result. Every operation rounds to the 16-bit working type. */
#pragma once

#include "kernels/hip/device/numbers.h"

class Codec {
  public:
    DEVICE explicit Codec(const ReduceStage &stage) : stage(stage) {}

    DEVICE float working(float value) const {
        if (!stage.in_fp16)
            return from_bf16(to_bf16(value));
        return magnitude(value) >= 65520 ? as_float((as_bits(value) & SIGN) | EXPONENT) : Fp16::round(value);
    }

    /* Replaces the packet's values by their codes. */
    DEVICE void encode(Packet &packet) const {
        packet.scale = 1;
        if (stage.coding == CODING_NONE)
            return;
        float most = packet.codes[0], least = most, range = stage.range;
        for (float value : packet.codes) {
            most = value > most ? value : most;
            least = smaller(value, least);
        }
        float extreme = magnitude(most) > magnitude(least) ? most : least;
        bool fp8 = stage.coding == CODING_FP8;
        packet.scale = working(fp8 ? magnitude(extreme) * working(1 / range) : extreme * (-1 / range));
        float epsilon = stage.in_fp16 ? 0x1p-24F : from_bf16(0x33D7);
        float reciprocal = 1 / working(packet.scale + epsilon);
        float multiplier = working(stage.in_fp16 ? clamp(reciprocal, -Fp16::MAX, Fp16::MAX) : reciprocal);
        for (float &value : packet.codes) {
            float scaled = working(value * multiplier);
            value = fp8 ? E4M3Fnuz::round_saturating(scaled) : to_integer(clamp(scaled, -range, range - 1));
        }
    }

    DEVICE float decode(const Packet &packet, int i) const { return working(packet.codes[i] * packet.scale); }

    /* A packet holds the even or the odd values of a run of 64. */
    DEVICE static size_t position(size_t packet, int i) { return packet / 2 * 2 * SLICE + 2 * size_t(i) + packet % 2; }

  private:
    const ReduceStage &stage;

    DEVICE float to_integer(float value) const {
        return stage.truncates ? float(int(magnitude(value) < 256 ? value : 0)) : value + 0x1.8p23F - 0x1.8p23F;
    }
};

struct SendParts {
    HOST_AND_DEVICE static size_t count(const ReduceStage &stage) { return stage.ranks * stage.packets; }

    DEVICE static void run(const ReduceStage &stage, size_t index) {
        Codec codec(stage);
        const uint16_t *part = stage.parts + index / stage.packets * stage.values;
        Packet packet;
        for (int i = 0; i < SLICE; i++) {
            size_t position = Codec::position(index % stage.packets, i);
            packet.codes[i] = position < stage.values ? codec.working(from_bf16(part[position])) : 0;
        }
        codec.encode(packet);
        stage.sent[index] = packet;
    }
};

struct SumParts {
    HOST_AND_DEVICE static size_t count(const ReduceStage &stage) { return stage.packets; }

    DEVICE static void run(const ReduceStage &stage, size_t index) {
        Codec codec(stage);
        Packet sum = {};
        for (int rank = 0; rank < stage.ranks; rank++)
            for (int i = 0; i < SLICE; i++)
                sum.codes[i] = codec.working(sum.codes[i] + codec.decode(stage.sent[rank * stage.packets + index], i));
        codec.encode(sum);
        stage.sums[index] = sum;
    }
};

struct GatherSums {
    HOST_AND_DEVICE static size_t count(const ReduceStage &stage) { return stage.packets; }

    DEVICE static void run(const ReduceStage &stage, size_t index) {
        for (int i = 0; i < SLICE; i++)
            if (Codec::position(index, i) < stage.values)
                stage.y[Codec::position(index, i)] = to_bf16(Codec(stage).decode(stage.sums[index], i));
    }
};
