/* The code objects that a subject has loaded, or that its compiler registered. The runtime's lock is held. */
#pragma once

#include "kernels/emulator/hip/runtime.h"
#include "kernels/emulator/loader/object.h"

typedef struct Module Module;

/* A hipFunction_t. */
typedef struct {
    const CodeObject *object;
    const KernelInfo *info;
    Descriptor descriptor;
    const Instruction *entry;
} Function;

/* The kernel that was registered under the address of its stub on the host. */
HipError modules_find_stub(Runtime *runtime, const void *stub, Function **function);
