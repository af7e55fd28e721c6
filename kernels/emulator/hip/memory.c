/* Device memory. Pinned and managed memory are the same thing here. Flags and streams make no difference, and are not
 * declared. */
#include "kernels/emulator/hip/runtime.h"

#include "kernels/emulator/interface.h"

#include <string.h>

#define SAME_AS(function, original) HIP_API __typeof__(original)(function) __attribute__((alias(#original)))

HIP_API HipError hipMalloc(void **pointer, size_t bytes) {
    *pointer = bytes ? heap_allocate(&runtime_enter()->heap, bytes, "") : NULL;
    return bytes ? runtime_leave(*pointer ? hipSuccess : hipErrorOutOfMemory) : hipSuccess;
}
SAME_AS(hipMallocAsync, hipMalloc);
SAME_AS(hipMallocManaged, hipMalloc);
SAME_AS(hipHostMalloc, hipMalloc);

HIP_API HipError hipFree(void *pointer) {
    Heap *heap = &runtime_enter()->heap;
    return runtime_leave(!pointer || heap_release(heap, pointer) ? hipSuccess : hipErrorInvalidValue);
}
SAME_AS(hipFreeAsync, hipFree);
SAME_AS(hipHostFree, hipFree);

/* As HIP does, refuses a range that starts in an allocation and leaves it. */
static bool fits(const Heap *heap, const void *start, size_t bytes, bool must_be_device) {
    const Region *region = heap_find(heap, (uintptr_t)start);
    if (!region)
        return !bytes || (start && !must_be_device);
    size_t offset = (uintptr_t)start - (uintptr_t)region->allocation;
    return offset <= region->allocated_bytes && bytes <= region->allocated_bytes - offset;
}

HIP_API HipError hipMemcpy(void *to, const void *from, size_t bytes) {
    const Heap *heap = &runtime_enter()->heap;
    bool valid = fits(heap, to, bytes, false) && fits(heap, from, bytes, false);
    if (valid && bytes)
        memmove(to, from, bytes);
    return runtime_leave(valid ? hipSuccess : hipErrorInvalidValue);
}
SAME_AS(hipMemcpyAsync, hipMemcpy);
SAME_AS(hipMemcpyWithStream, hipMemcpy);
SAME_AS(hipMemcpyHtoD, hipMemcpy);
SAME_AS(hipMemcpyDtoH, hipMemcpy);
SAME_AS(hipMemcpyDtoD, hipMemcpy);

HIP_API HipError hipMemset(void *to, int byte, size_t bytes) {
    bool valid = fits(&runtime_enter()->heap, to, bytes, true);
    if (valid && bytes)
        memset(to, byte, bytes);
    return runtime_leave(valid ? hipSuccess : hipErrorInvalidValue);
}
SAME_AS(hipMemsetAsync, hipMemset);

HIP_API HipError hipPointerGetAttribute(const void **value, int attribute, const void *pointer) {
    enum { DEVICE_POINTER = 3 };
    if (attribute != DEVICE_POINTER)
        runtime_give_up("the emulator lacks attribute %d of hipPointerGetAttribute", attribute);
    *value = pointer;
    return runtime_leave(heap_find(&runtime_enter()->heap, (uintptr_t)pointer) ? hipSuccess : hipErrorInvalidValue);
}

HIP_API EmulatorNameBuffer moecheck_emulator_name_buffer;
void moecheck_emulator_name_buffer(const void *start, size_t bytes, const char *name) {
    heap_narrow(&runtime_enter()->heap, start, bytes, name);
    runtime_leave(hipSuccess);
}
