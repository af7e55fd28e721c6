#include "kernels/subject/host_memory.h"

#include <stdlib.h>
#include <string.h>

static const char *host_allocate(void **device, size_t bytes) {
    return posix_memalign(device, BUFFER_ALIGNMENT, bytes) ? "out of memory" : NULL;
}

static const char *host_release(void *device) {
    free(device);
    return NULL;
}

static const char *host_fill(void *device, int byte, size_t bytes) {
    memset(device, byte, bytes);
    return NULL;
}

static const char *host_copy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return NULL;
}

static const char *host_synchronize(void) {
    return NULL;
}

static const char *host_share(void **device, void *host, size_t bytes) {
    (void)bytes;
    *device = host;
    return NULL;
}

static const char *host_unshare(void *host) {
    (void)host;
    return NULL;
}

const MoecheckMemory HOST_MEMORY = {sizeof HOST_MEMORY, host_allocate,    host_release, host_fill,   host_copy,
                                    host_copy,          host_synchronize, host_share,   host_unshare};
