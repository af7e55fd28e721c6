/* HIP device memory for a subject: include this after HIP's runtime header and set `memory` to moecheck_hip_memory().
 */
#ifndef MOECHECK_SUBJECT_HIP_H
#define MOECHECK_SUBJECT_HIP_H

#include <moecheck/subject.h>
#include <stdlib.h>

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

/* A program that maps HIP's names to another runtime's may lack these. */
#ifdef hipHostRegisterMapped
static inline const char *moecheck_hip_share(void **device, void *host, size_t bytes) {
    hipError_t status = hipHostRegister(host, bytes, hipHostRegisterMapped);
    return moecheck_hip_reason(status == hipSuccess ? hipHostGetDevicePointer(device, host, 0) : status);
}

static inline const char *moecheck_hip_unshare(void *host) {
    return moecheck_hip_reason(hipHostUnregister(host));
}

/* Call this first, so that each copy that --jobs starts takes the next GPU. */
static inline const char *moecheck_hip_choose_gpu(void) {
    const char *job = getenv("MOECHECK_JOB");
    int count = 1;
    hipError_t status = hipGetDeviceCount(&count);
    return moecheck_hip_reason(status == hipSuccess && job ? hipSetDevice((int)strtol(job, NULL, 10) % count) : status);
}
#define MOECHECK_HIP_SHARING moecheck_hip_share, moecheck_hip_unshare
#else
#define MOECHECK_HIP_SHARING NULL, NULL
#endif

static inline const MoecheckMemory *moecheck_hip_memory(void) {
    static const MoecheckMemory memory = {sizeof(MoecheckMemory),   moecheck_hip_allocate, moecheck_hip_release,
                                          moecheck_hip_fill,        moecheck_hip_upload,   moecheck_hip_download,
                                          moecheck_hip_synchronize, MOECHECK_HIP_SHARING};
    return &memory;
}

#endif
