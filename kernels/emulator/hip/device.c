/* What the one device says of itself. */
#include "base/numeric.h"
#include "kernels/emulator/hip/runtime.h"

#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 1024, HIP_VERSION = 70000000 };

static size_t memory_bytes(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

/* hipDeviceProp_t was laid out anew in release 6. */
typedef enum { BEFORE_6, FROM_6 } Layout;

typedef struct {
    int attribute; /* a hipDeviceAttribute_t */
    int offsets[2], bytes;
    uint64_t value;
} Property;

enum { PROPERTY_COUNT = 17, NO_ATTRIBUTE = -1 };

static void list_properties(const Target *target, Property properties[PROPERTY_COUNT]) {
    const Property list[PROPERTY_COUNT] = {
        {NO_ATTRIBUTE, {256, 288}, 8, memory_bytes()},
        {74, {264, 296}, 8, target->lds_bytes}, /* sharedMemPerBlock */
        {71, {272, 304}, 4, 65536},             /* regsPerBlock */
        {87, {276, 308}, 4, target->lanes},     /* warpSize */
        {56, {280, 320}, 4, MOST_THREADS},      /* maxThreadsPerBlock */
        {26, {284, 324}, 4, MOST_THREADS},      /* maxThreadsDim */
        {27, {288, 328}, 4, MOST_THREADS},
        {28, {292, 332}, 4, MOST_THREADS},
        {29, {296, 336}, 4, INT32_MAX}, /* maxGridSize */
        {30, {300, 340}, 4, 65536},
        {31, {304, 344}, 4, 65536},
        {23, {328, 360}, 4, target->major},
        {61, {332, 364}, 4, target->minor},
        {63, {336, 388}, 4, target->compute_units},
        {10, {656, 688}, 4, 1},                    /* cooperativeLaunch */
        {57, {344, 624}, 4, 2 * MOST_THREADS},     /* maxThreadsPerMultiProcessor */
        {10002, {376, 1416}, 8, target->lds_bytes} /* maxSharedMemoryPerMultiProcessor */
    };
    memcpy(properties, list, sizeof list);
}

static HipError describe(char *out, int device, Layout layout) {
    static const size_t BYTES[] = {792, 1472}, ARCH_OFFSETS[] = {396, 1160};
    const Target *target = &runtime_enter()->target;
    if (!out || device)
        return runtime_leave(out ? hipErrorInvalidDevice : hipErrorInvalidValue);
    Property properties[PROPERTY_COUNT];
    list_properties(target, properties);
    memset(out, 0, BYTES[layout]);
    sprintf(out, "%s emulated on the CPU", target->arch);
    sprintf(out + ARCH_OFFSETS[layout], "%s:sramecc+:xnack-", target->arch);
    for (int i = 0; i < PROPERTY_COUNT; i++)
        memcpy(out + properties[i].offsets[layout], &properties[i].value, properties[i].bytes);
    return runtime_leave(hipSuccess);
}

HIP_API HipError hipGetDeviceProperties(void *properties, int device) {
    return describe(properties, device, BEFORE_6);
}

HIP_API HipError hipGetDevicePropertiesR0600(void *properties, int device) {
    return describe(properties, device, FROM_6);
}

HIP_API HipError hipDeviceGetAttribute(int *value, int attribute, int device) {
    Property properties[PROPERTY_COUNT];
    list_properties(&runtime_enter()->target, properties);
    for (int i = 0; i < PROPERTY_COUNT; i++)
        if (properties[i].attribute == attribute) {
            *value = (int)properties[i].value;
            return runtime_leave(device ? hipErrorInvalidDevice : hipSuccess);
        }
    runtime_give_up("the emulator lacks attribute %d of hipDeviceGetAttribute", attribute);
}

HIP_API HipError hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    *total_bytes = memory_bytes();
    return hipSuccess;
}

HIP_API HipError hipSetDevice(int device) {
    return runtime_status(device ? hipErrorInvalidDevice : hipSuccess);
}

#define ANSWERS(function, answer)                                                                                      \
    HIP_API HipError function(int *value) {                                                                            \
        *value = answer;                                                                                               \
        return hipSuccess;                                                                                             \
    }
ANSWERS(hipGetDevice, 0)
ANSWERS(hipGetDeviceCount, 1)
ANSWERS(hipRuntimeGetVersion, HIP_VERSION)
ANSWERS(hipDriverGetVersion, HIP_VERSION)
