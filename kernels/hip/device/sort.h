/* Groups the slots by expert, in blocks of rows: a counting sort in one workgroup. The order within an expert is not
 * fixed, and no result depends on it. */
#pragma once

#include "kernels/hip/device/numbers.h"

HOST_AND_DEVICE size_t slot_count(const Routes &routes) {
    return size_t(routes.tokens) * routes.top_k;
}

/* −1 if the slot adds nothing on this rank. */
DEVICE int local_expert(const Routes &routes, size_t slot) {
    int id = routes.ids[slot];
    return id >= routes.expert_offset && id - routes.expert_offset < routes.experts ? id - routes.expert_offset : -1;
}

struct Sort {
    /* For each work-item's share of the experts. */
    struct Shared {
        int slots[WORKGROUP], blocks[WORKGROUP];
    };

    DEVICE static Range share(const SortStage &stage, int thread) {
        int experts = stage.routes.experts, each = (experts + WORKGROUP - 1) / WORKGROUP;
        return {smaller(thread * each, experts), smaller((thread + 1) * each, experts)};
    }

    DEVICE static void clear(const SortStage &stage, int thread) {
        for (int expert : share(stage, thread))
            stage.cursors[expert] = 0;
        for (int block = thread; block < stage.block_count; block += WORKGROUP)
            stage.blocks[block] = {0, 0, 0};
    }

    DEVICE static void advance_cursors(const SortStage &stage, int thread, bool place) {
        for (size_t slot = thread; slot < slot_count(stage.routes); slot += WORKGROUP) {
            int expert = local_expert(stage.routes, slot);
            if (expert < 0)
                continue;
            int position = atomic_add(&stage.cursors[expert], 1);
            if (place)
                stage.sorted_slots[position] = int(slot);
        }
    }

    DEVICE static void total(const SortStage &stage, int thread, Shared &shared) {
        shared.slots[thread] = shared.blocks[thread] = 0;
        for (int expert : share(stage, thread)) {
            shared.slots[thread] += stage.cursors[expert];
            shared.blocks[thread] += (stage.cursors[expert] + stage.block_rows - 1) / stage.block_rows;
        }
    }

    /* Turns each count into the place where the expert's slots begin. */
    DEVICE static void cut_blocks(const SortStage &stage, int thread, const Shared &shared) {
        if (shared.slots[thread] == 0)
            return;
        int first = 0, block = 0;
        for (int earlier = 0; earlier < thread; earlier++) {
            first += shared.slots[earlier];
            block += shared.blocks[earlier];
        }
        for (int expert : share(stage, thread)) {
            int count = stage.cursors[expert];
            stage.cursors[expert] = first;
            for (int done = 0; done < count; done += stage.block_rows)
                stage.blocks[block++] = {expert, first + done, smaller(count - done, stage.block_rows)};
            first += count;
        }
    }

    DEVICE static void run(const SortStage &stage, size_t, Shared &shared) {
        for (int thread : own(WORKGROUP))
            clear(stage, thread);
        barrier();
        for (int thread : own(WORKGROUP))
            advance_cursors(stage, thread, false);
        barrier();
        for (int thread : own(WORKGROUP))
            total(stage, thread, shared);
        barrier();
        for (int thread : own(WORKGROUP))
            cut_blocks(stage, thread, shared);
        barrier();
        for (int thread : own(WORKGROUP))
            advance_cursors(stage, thread, true);
    }
};
