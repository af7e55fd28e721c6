/* The stand-in for HIP's runtime: its state, and how it ends. HIP's types are written out here from its public ABI,
 * which is the same in releases 5 to 7, so that one build serves them all. Every call has finished when it returns. */
#pragma once

#include "kernels/emulator/machine/findings.h"

#define HIP_API __attribute__((visibility("default")))

#define HIP_ERRORS(X)                                                                                                  \
    X(hipSuccess, 0, "no error")                                                                                       \
    X(hipErrorInvalidValue, 1, "invalid argument")                                                                     \
    X(hipErrorOutOfMemory, 2, "out of memory")                                                                         \
    X(hipErrorInvalidConfiguration, 9, "invalid configuration argument")                                               \
    X(hipErrorInvalidSymbol, 13, "invalid device symbol")                                                              \
    X(hipErrorInvalidDeviceFunction, 98, "invalid device function")                                                    \
    X(hipErrorInvalidDevice, 101, "invalid device ordinal")                                                            \
    X(hipErrorInvalidImage, 200, "device kernel image is invalid")                                                     \
    X(hipErrorNoBinaryForGpu, 209, "no kernel image is available for execution on the device")                         \
    X(hipErrorFileNotFound, 301, "file not found")                                                                     \
    X(hipErrorInvalidHandle, 400, "invalid resource handle")                                                           \
    X(hipErrorNotFound, 500, "named symbol not found")

#define HIP_ERROR_NAME(name, value, text) name = (value),
typedef enum { HIP_ERRORS(HIP_ERROR_NAME) } HipError;
#undef HIP_ERROR_NAME

typedef struct {
    Target target;
    bool sanitizes;
    Heap heap;
    uint64_t launches;
} Runtime;

/* Takes the lock. */
Runtime *runtime_enter(void);
/* Releases it, and remembers a failure for hipGetLastError. Returns `status`. */
HipError runtime_leave(HipError status);
/* For a call that needs no lock. */
HipError runtime_status(HipError status);

/* Writes "KIND: MESSAGE" to stderr, and to moecheck if it is listening. */
void runtime_report(const char *kind, const char *message);
/* Reports that there can be no verdict, and ends the subject: it might ignore an error code. */
_Noreturn void runtime_give_up(const char *format, ...) PRINTF_LIKE(1, 2);
