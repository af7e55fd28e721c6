/* Launches the kernels. This is the file that is built three ways. */
#include "kernels/hip/device/combine.h"
#include "kernels/hip/device/gemm.h"
#include "kernels/hip/device/quantise.h"
#include "kernels/hip/device/quick_reduce.h"

void launch_sort(const SortStage *stage) {
    launch<Sort>(*stage, 1, WORKGROUP);
}

void launch_quantise(const QuantiseStage *stage) {
    Quantiser quantiser = stage->quantiser;
    if (quantiser == QUANTISE_FP8_TENSOR || quantiser == QUANTISE_FP8_TOKEN || quantiser == QUANTISE_FP8_BLOCK) {
        launch_each<ClearMaxima>(*stage);
        launch_each<FindMaxima>(*stage);
    }
    launch_each<Quantise>(*stage);
}

#if defined(__HIP__) || defined(__CUDACC__)
/* Not a template, since a kernel's name must be the same for every arch in the program. */
struct Gemm : GemmWorkgroup<GpuLanes> {};
#endif
#ifdef __HIP__
#include "kernels/hip/device/code_tile.h"
struct CodedGemm : GemmWorkgroup<GpuLanes, CodedOperands> {};
#endif

void launch_gemm(const GemmStage *stage) {
    size_t workgroups = size_t(stage->sorted.block_count) * column_tiles(*stage);
#ifdef __HIP__
    if (stage->input.format != CODES_BF16)
        return launch<CodedGemm>(*stage, workgroups, GEMM_WAVES * device_wave());
#endif
#if defined(__HIP__) || defined(__CUDACC__)
    launch<Gemm>(*stage, workgroups, GEMM_WAVES * device_wave());
#else
    if (stage->emulated_wave == 32)
        launch<GemmWorkgroup<AmdLanes<32>>>(*stage, workgroups, GEMM_WAVES * 32);
    else
        launch<GemmWorkgroup<AmdLanes<64>>>(*stage, workgroups, GEMM_WAVES * 64);
#endif
}

void launch_combine(const CombineStage *stage) {
    launch_each<Combine>(*stage);
}

void launch_reduce(const ReduceStage *stage) {
    launch_each<SendParts>(*stage);
    launch_each<SumParts>(*stage);
    launch_each<GatherSums>(*stage);
}

#if defined(__HIP__) || defined(__CUDACC__)
#include "kernels/hip/device/gpu_device.h"
#endif
