/* The grouped GEMM. A workgroup multiplies one block of an expert's slots by 128 rows of its weights: 64 channels of
 * gate and up, or 128 channels of the down projection. Activations pass through shared memory. Each of the four waves
 * reads two tiles of weights straight into its registers, so that a lane ends up with a channel's gate and its up. */
#pragma once

#include "kernels/hip/device/glu.h"
#include "kernels/hip/device/matrix_tile.h"
#include "kernels/hip/device/weight_row.h"

constexpr int GEMM_WAVES = 4;

HOST_AND_DEVICE int column_tiles(const GemmStage &stage) {
    return (stage.channels * stage.weights.parts + TILE_COLUMNS - 1) / TILE_COLUMNS;
}

/* How a workgroup fills its operands and multiplies them: here in bf16, and in code_tile.h as codes. `group` is a
 * lane's quarter of the step that begins at column `first`. */
struct WidenedOperands {
    DEVICE static void read_weights(Slice &slice, const WeightRow &row, const GemmStage &stage, int first, int group) {
        row.read(slice, stage.weights, first + SLICE * group, stage.columns);
    }

    template <class Cell> DEVICE static void read_input(Slice &slice, const Cell *row, const GemmStage &, int group) {
        slice = row[group].slice;
    }

    template <class Lanes, int WAVE>
    DEVICE static void multiply(Sums<WAVE> &sums, const GemmStage &, const Operand<WAVE> &input,
                                const Operand<WAVE> &weights, const float *row_scales, const float *column_scales,
                                int rows) {
        multiply_tile<Lanes>(sums, input, weights, row_scales, column_scales, rows);
    }
};

template <class Lanes, class Operands = WidenedOperands> class GemmWorkgroup {
    static constexpr int WAVE = Lanes::WAVE, THREADS = GEMM_WAVES * WAVE, ROW_TILES = MOST_BLOCK_ROWS / TILE;
    static constexpr int SLICES = Operand<WAVE>::SLICES;

  public:
    struct Shared {
        struct {
            Slice slice;
            uint32_t padding[4]; /* puts neighbouring lanes' slices in different banks */
        } input[MOST_BLOCK_ROWS][STEP_SLICES];
        float row_scales[MOST_BLOCK_ROWS], column_scales[TILE_COLUMNS];
        int slots[MOST_BLOCK_ROWS], input_rows[MOST_BLOCK_ROWS];
    };

    DEVICE static void run(const GemmStage &stage, size_t workgroup, Shared &shared) {
        RowBlock block = stage.sorted.blocks[workgroup / column_tiles(stage)];
        if (block.rows > 0)
            GemmWorkgroup(stage, shared, block, int(workgroup % column_tiles(stage))).compute();
    }

  private:
    struct Registers {
        WeightRow rows[2][SLICES][COPIES(WAVE)];
        Operand<WAVE> weights[2];
        Sums<WAVE> sums[ROW_TILES][2];
    };

    const GemmStage &stage;
    Shared &shared;
    const RowBlock block;
    const int first_channel;

    DEVICE GemmWorkgroup(const GemmStage &stage, Shared &shared, RowBlock block, int tile)
        : stage(stage), shared(shared), block(block), first_channel(tile * TILE_COLUMNS / stage.weights.parts) {}

    DEVICE bool is_gate_up() const { return stage.weights.parts == 2; }
    DEVICE int part_of(int half) const { return is_gate_up() ? half : 0; }
    DEVICE int channel_of(int wave, int half, int column) const {
        return first_channel + TILE * (is_gate_up() ? wave : 2 * wave + half) + column;
    }
    /* Columns past the last channel repeat it and are not stored. */
    DEVICE int channel_to_read(int wave, int half, int column) const {
        return smaller(channel_of(wave, half, column), stage.channels - 1);
    }

    DEVICE void compute() {
        Registers registers[COPIES(GEMM_WAVES)];
        for (int thread : own(THREADS))
            if (thread < block.rows)
                find_row(thread);
        for (int wave : own(GEMM_WAVES, WAVE))
            start(registers[copy_of(wave)], wave);
        for (int step = 0; step * K_STEP < stage.columns; step++) {
            barrier();
            for (int thread : own(THREADS))
                share_input(thread, step);
            for (int wave : own(GEMM_WAVES, WAVE))
                read_weights(registers[copy_of(wave)], step);
            barrier();
            for (int wave : own(GEMM_WAVES, WAVE))
                multiply_step(registers[copy_of(wave)], wave);
        }
        for (int wave : own(GEMM_WAVES, WAVE))
            finish(registers[copy_of(wave)], wave);
    }

    DEVICE void find_row(int row) {
        int slot = stage.sorted.sorted_slots[block.first + row];
        shared.slots[row] = slot;
        shared.input_rows[row] = stage.input.by_slot ? slot : slot / stage.sorted.routes.top_k;
    }

    DEVICE void start(Registers &registers, int wave) const {
        UNROLL for (int half = 0; half < 2; half++) {
            UNROLL for (int tile = 0; tile < ROW_TILES; tile++) registers.sums[tile][half] = {};
            UNROLL for (int slice = 0; slice < SLICES; slice++) {
                for (int lane : own(WAVE))
                    registers.rows[half][slice][copy_of(lane)].locate(
                        stage.weights, block.expert, part_of(half),
                        channel_to_read(wave, half, Lanes::slice_row(lane, slice)));
            }
        }
    }

    DEVICE void share_input(int thread, int step) {
        for (int index = thread; index < block.rows * STEP_SLICES; index += THREADS) {
            int row = index / STEP_SLICES, slice = index % STEP_SLICES;
            size_t source = size_t(shared.input_rows[row]) * stage.input.steps + step;
            shared.input[row][slice].slice =
                reinterpret_cast<const Slice *>(stage.input.values)[source * STEP_SLICES + slice];
            if (slice == 0)
                shared.row_scales[row] = stage.input.scales[source];
        }
        if (thread < TILE_COLUMNS && (step == 0 || stage.weights.scale_columns > 1)) {
            int wave = thread / (2 * TILE), half = thread / TILE % 2;
            shared.column_scales[thread] = step_scale(stage.weights, block.expert, part_of(half),
                                                      channel_to_read(wave, half, thread % TILE), step);
        }
    }

    DEVICE void read_weights(Registers &registers, int step) const {
        UNROLL for (int half = 0; half < 2; half++) {
            UNROLL for (int slice = 0; slice < SLICES; slice++) {
                for (int lane : own(WAVE))
                    Operands::read_weights(registers.weights[half].slices[slice][copy_of(lane)],
                                           registers.rows[half][slice][copy_of(lane)], stage, step * K_STEP,
                                           Lanes::slice_column(lane, slice));
            }
        }
    }

    /* Rows past the block's last hold whatever shared memory did. They reach only sums that are not stored. */
    DEVICE void multiply_step(Registers &registers, int wave) const {
        UNROLL for (int tile = 0; tile < ROW_TILES; tile++) {
            if (tile * TILE >= block.rows)
                continue;
            Operand<WAVE> input;
            UNROLL for (int slice = 0; slice < SLICES; slice++) {
                for (int lane : own(WAVE))
                    Operands::read_input(input.slices[slice][copy_of(lane)],
                                         shared.input[tile * TILE + Lanes::slice_row(lane, slice)], stage,
                                         Lanes::slice_column(lane, slice));
            }
            UNROLL for (int half = 0; half < 2; half++) {
                Operands::template multiply<Lanes>(
                    registers.sums[tile][half], stage, input, registers.weights[half], shared.row_scales + tile * TILE,
                    shared.column_scales + (2 * wave + half) * TILE, smaller(block.rows - tile * TILE, TILE));
            }
        }
    }

    /* The loops that pick a register are unrolled apart from the epilogue, which is too long to repeat. */
    DEVICE void finish(const Registers &registers, int wave) const {
        constexpr int ELEMENTS = Sums<WAVE>::ELEMENTS;
        for (int lane : own(WAVE)) {
            float results[ROW_TILES * ELEMENTS][2];
            UNROLL for (int i = 0; i < ROW_TILES * ELEMENTS; i++) {
                results[i][0] = registers.sums[i / ELEMENTS][0].elements[i % ELEMENTS][copy_of(lane)];
                results[i][1] = registers.sums[i / ELEMENTS][1].elements[i % ELEMENTS][copy_of(lane)];
            }
            for (int i = 0; i / ELEMENTS * TILE < block.rows; i++) {
                int row = i / ELEMENTS * TILE + Lanes::sum_row(lane, i % ELEMENTS);
                if (row < block.rows)
                    store(shared.slots[row], wave, Lanes::sum_column(lane, i % ELEMENTS), results[i]);
            }
        }
    }

    DEVICE float bias(int part, int channel) const {
        const Weights &weights = stage.weights;
        channel -= stage.bias_ignores_tile ? first_channel : 0;
        return weights.bias ? weights.bias[(size_t(block.expert) * weights.parts + part) * weights.channels + channel]
                            : 0;
    }

    DEVICE void store(size_t slot, int wave, int column, const float (&halves)[2]) const {
        float route = stage.sorted.routes.weights[slot], weight = stage.weigh_result ? route : 1;
        float of_sums = stage.weigh_product ? route : 1;
        for (int half = 0; half < (is_gate_up() ? 1 : 2); half++) {
            int channel = channel_of(wave, half, column);
            size_t place = slot * stage.channels + channel;
            if (channel >= stage.channels)
                return;
            if (is_gate_up())
                stage.mid[place] = weight * apply_glu(stage.glu, of_sums * halves[0] + bias(0, channel),
                                                      of_sums * halves[1] + bias(1, channel));
            else if (stage.weigh_product)
                stage.expert_outputs[place] = to_bf16(weight * (halves[half] + bias(0, channel)));
            else
                stage.expert_outputs[place] = to_bf16(halves[half] + weight * bias(0, channel));
        }
    }
};
