/* What lets one kernel source run on an AMD GPU, an NVIDIA GPU and the CPU.
 *
 * A kernel is a struct with a `Shared` type and `run(stage, workgroup index, shared)`. Whatever a work-item does stands
 * in a loop over `own(...)`: on a GPU that loop runs once, and on the host it runs for every work-item in turn.
 * Registers that outlive such a loop are arrays of COPIES(n), indexed by `copy_of(...)`. */
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__HIP__) || defined(__CUDACC__)
#include "kernels/hip/device/platform_gpu.h"
#else
#include "kernels/hip/device/platform_host.h"
#endif

constexpr int WORKGROUP = 256;

class Range {
  public:
    DEVICE Range(int first, int end) : at(first), stop(end) {}
    DEVICE Range begin() const { return *this; }
    DEVICE int end() const { return stop; }
    DEVICE int operator*() const { return at; }
    DEVICE void operator++() { at++; }
    DEVICE bool operator!=(int end) const { return at != end; }

  private:
    int at, stop;
};

/* Of `count` things that each take `width` consecutive work-items, those to act for. */
DEVICE Range own(int count, int width = 1) {
    int first = EMULATED ? 0 : work_item() / width % count;
    return {first, EMULATED ? count : first + 1};
}

#define COPIES(count) (EMULATED ? (count) : 1)
DEVICE int copy_of(int index) {
    return EMULATED ? index : 0;
}

template <class T> DEVICE T smaller(T a, T b) {
    return a < b ? a : b;
}

/* For kernels whose work-items are independent: `Item::run(stage, index)` for each index below `Item::count(stage)`. */
template <class Item> struct EachItem {
    struct Shared {};
    template <class Stage> DEVICE static void run(const Stage &stage, size_t workgroup, Shared &) {
        size_t count = Item::count(stage);
        for (int thread : own(WORKGROUP))
            if (workgroup * WORKGROUP + thread < count)
                Item::run(stage, workgroup * WORKGROUP + thread);
    }
};

template <class Item, class Stage> void launch_each(const Stage &stage) {
    launch<EachItem<Item>>(stage, (Item::count(stage) + WORKGROUP - 1) / WORKGROUP, WORKGROUP);
}
