/* Streams and events. Work is done as it is queued, so there is never anything to wait for. Arguments that make no
 * difference then are not declared. */
#include "kernels/emulator/hip/runtime.h"

#include <stdlib.h>
#include <time.h>

#define SUCCEEDS(function)                                                                                             \
    HIP_API HipError function(void) {                                                                                  \
        return hipSuccess;                                                                                             \
    }
SUCCEEDS(hipInit)
SUCCEEDS(hipDeviceSynchronize)
SUCCEEDS(hipStreamSynchronize)
SUCCEEDS(hipStreamQuery)
SUCCEEDS(hipStreamWaitEvent)
SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipEventQuery)

/* Either kind of handle points to a time. */
#define CREATES(function)                                                                                              \
    HIP_API HipError function(struct timespec **handle) {                                                              \
        *handle = calloc(1, sizeof **handle);                                                                          \
        return runtime_status(*handle ? hipSuccess : hipErrorOutOfMemory);                                             \
    }
CREATES(hipStreamCreate)
CREATES(hipStreamCreateWithFlags)
CREATES(hipStreamCreateWithPriority)
CREATES(hipEventCreate)
CREATES(hipEventCreateWithFlags)

HIP_API HipError hipEventDestroy(struct timespec *handle) {
    HipError status = handle ? hipSuccess : hipErrorInvalidHandle;
    free(handle);
    return runtime_status(status);
}

HIP_API HipError hipStreamDestroy(struct timespec *handle) {
    return hipEventDestroy(handle);
}

HIP_API HipError hipEventRecord(struct timespec *event) {
    return runtime_status(event && clock_gettime(CLOCK_MONOTONIC, event) == 0 ? hipSuccess : hipErrorInvalidHandle);
}

HIP_API HipError hipEventElapsedTime(float *milliseconds, const struct timespec *start, const struct timespec *end) {
    if (!start || !end)
        return runtime_status(hipErrorInvalidHandle);
    *milliseconds =
        (float)(1e3 * (double)(end->tv_sec - start->tv_sec) + 1e-6 * (double)(end->tv_nsec - start->tv_nsec));
    return hipSuccess;
}
