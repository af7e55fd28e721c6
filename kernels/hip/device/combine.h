/* Adds up each token's expert outputs in fp32, in slot order. */
#pragma once

#include "kernels/hip/device/sort.h"

struct Combine {
    static constexpr int RUN = 8;

    HOST_AND_DEVICE static int row_runs(const CombineStage &stage) { return (stage.stored_columns + RUN - 1) / RUN; }
    HOST_AND_DEVICE static size_t count(const CombineStage &stage) {
        return size_t(stage.routes.tokens) * row_runs(stage);
    }

    DEVICE static void run(const CombineStage &stage, size_t index) {
        size_t token = index / row_runs(stage);
        int column = int(index % row_runs(stage)) * RUN, first = smaller(column, stage.channels);
        float sums[RUN] = {};
        for (size_t slot = token * stage.routes.top_k; slot < (token + 1) * stage.routes.top_k; slot++) {
            if (local_expert(stage.routes, slot) < 0)
                continue;
            uint16_t terms[RUN];
            load_run(terms, stage.expert_outputs + slot * stage.channels + first, stage.channels - first);
            UNROLL for (int i = 0; i < RUN; i++) sums[i] += from_bf16(terms[i]);
        }
        UNROLL for (int i = 0; i < RUN; i++) {
            if (column + i < stage.stored_columns)
                stage.y[token * stage.hidden + column + i] = to_bf16(sums[i]);
        }
    }
};
