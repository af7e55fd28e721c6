/* HIP device memory for a subject: include this after HIP's runtime header and set `memory` to moecheck_hip_memory().
 */
#ifndef MOECHECK_SUBJECT_HIP_H
#define MOECHECK_SUBJECT_HIP_H

#include <moecheck/subject.h>

static inline const char *moecheck_hip_reason(hipError_t status) {
    return status == hipSuccess ? NULL : hipGetErrorString(status);
}

static inline const char *moecheck_hip_allocate(void **device, size_t bytes) {
    return moecheck_hip_reason(hipMalloc(device, bytes));
}

static inline const char *moecheck_hip_release(void *device) {
    return moecheck_hip_reason(hipFree(device));
}

/* Waits, so that a kernel on any stream finds the bytes there. */
static inline const char *moecheck_hip_fill(void *device, int byte, size_t bytes) {
    hipError_t status = hipMemset(device, byte, bytes);
    return moecheck_hip_reason(status == hipSuccess ? hipDeviceSynchronize() : status);
}

static inline const char *moecheck_hip_upload(void *device, const void *host, size_t bytes) {
    hipError_t status = hipMemcpy(device, host, bytes, hipMemcpyHostToDevice);
    return moecheck_hip_reason(status == hipSuccess ? hipDeviceSynchronize() : status);
}

static inline const char *moecheck_hip_download(void *host, const void *device, size_t bytes) {
    return moecheck_hip_reason(hipMemcpy(host, device, bytes, hipMemcpyDeviceToHost));
}

static inline const char *moecheck_hip_synchronize(void) {
    hipError_t launch = hipGetLastError();
    return moecheck_hip_reason(launch == hipSuccess ? hipDeviceSynchronize() : launch);
}

static inline const MoecheckMemory *moecheck_hip_memory(void) {
    static const MoecheckMemory memory = {sizeof(MoecheckMemory),  moecheck_hip_allocate, moecheck_hip_release,
                                          moecheck_hip_fill,       moecheck_hip_upload,   moecheck_hip_download,
                                          moecheck_hip_synchronize};
    return &memory;
}

#endif
