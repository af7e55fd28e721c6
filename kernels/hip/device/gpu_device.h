/* The device functions of stages.h for a GPU. Included once, by stages.cpp, to spare a second run of the GPU compiler.
 */
#pragma once

#include "kernels/hip/device/platform.h"
#include "kernels/hip/stages.h"

#include <cstdio>
#include <cstring>
#include <moecheck/subject_hip.h>

static int wave_size;

int device_wave() {
    return wave_size;
}

#ifdef __HIP__
static bool describe_arch(Device *device, const hipDeviceProp_t &properties, Error *error) {
    device->build = "hip";
    device->compiler = __VERSION__;
    snprintf(device->arch, sizeof device->arch, "%.*s", int(strcspn(properties.gcnArchName, ":")),
             properties.gcnArchName);
    device->unit = !strcmp(device->arch, "gfx950")   ? UNIT_SCALED
                   : !strcmp(device->arch, "gfx942") ? UNIT_FP8
                                                     : UNIT_BF16_ONLY;
    char word[sizeof device->arch + 2];
    snprintf(word, sizeof word, "+%s+", device->arch);
    return strstr("+" MOECHECK_HIP_ARCHS "+", word) ||
           FAIL(error, "the GPU is %s, and the kernels were built for %s", device->arch, MOECHECK_HIP_ARCHS);
}

const char *device_instruction(const Device *device, const GemmStage *gemm) {
    if (gemm->input.format != CODES_BF16)
        return device->unit == UNIT_SCALED ? "mfma_scale_16x16x128_f8f6f4" : "mfma_16x16x32_fp8";
    return wave_size == 32 ? "wmma_16x16x32" : "mfma_16x16x16";
}
#else
#define QUOTED(text) #text
#define NVCC_VERSION(major, minor) "nvcc " QUOTED(major) "." QUOTED(minor)

static bool describe_arch(Device *device, const hipDeviceProp_t &properties, Error *error) {
    device->build = "cuda";
    device->compiler = NVCC_VERSION(__CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__);
    snprintf(device->arch, sizeof device->arch, "sm_%d%d", properties.major, properties.minor);
    return properties.major >= 8 || FAIL(error, "the GPU is %s, which has no bf16 matrix instructions", device->arch);
}

const char *device_instruction(const Device *, const GemmStage *) {
    return "mma_16x8x16";
}
#endif

struct Nothing {
    struct Shared {};
    DEVICE static void run(int, size_t, Shared &) {}
};

bool device_open(Device *device, Error *error) {
    *device = {};
    hipDeviceProp_t properties;
    int runtime = 0, driver = 0;
    const char *reason = moecheck_hip_choose_gpu();
    reason = reason ? reason : moecheck_hip_reason(hipGetDeviceProperties(&properties, 0));
    reason = reason ? reason : moecheck_hip_reason(hipRuntimeGetVersion(&runtime));
    reason = reason ? reason : moecheck_hip_reason(hipDriverGetVersion(&driver));
    if (reason)
        return FAIL(error, "no usable GPU: %s", reason);
    if (!describe_arch(device, properties, error))
        return false;
    wave_size = properties.warpSize;
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    snprintf(device->runtime, sizeof device->runtime, "%d", runtime);
    snprintf(device->driver, sizeof device->driver, "%d", driver);
    snprintf(device->compute_units, sizeof device->compute_units, "%d", properties.multiProcessorCount);
    device->memory = moecheck_hip_memory();
    launch<Nothing>(0, 1, 1);
    reason = moecheck_hip_synchronize();
    return !reason || FAIL(error, "cannot run a kernel on %s: %s", device->name, reason);
}

double device_milliseconds(void (*queue)(const void *context), const void *context) {
    hipEvent_t start, stop;
    float elapsed = -1;
    if (hipEventCreate(&start) != hipSuccess)
        return elapsed;
    if (hipEventCreate(&stop) == hipSuccess) {
        /* A failure here leaves `elapsed` negative and is reported when the subject library waits. */
        (void)hipEventRecord(start, nullptr);
        queue(context);
        (void)hipEventRecord(stop, nullptr);
        (void)hipEventSynchronize(stop);
        (void)hipEventElapsedTime(&elapsed, start, stop);
        (void)hipEventDestroy(stop);
    }
    (void)hipEventDestroy(start);
    return elapsed;
}
