/* The kernels that ship with moecheck, and the devices that the built-in ones can use. */
#pragma once

#include "cases/spec/spec.h"

/* After DEVICE_AUTO, from best to worst. */
typedef enum { DEVICE_AUTO, DEVICE_HIP, DEVICE_CUDA, DEVICE_HOST } Device;
extern const char *const DEVICE_NAMES[];

/* Whether the device is usable. Either way, `description` says what was found. */
bool device_probe(Device device, Error *description);
Device device_best(void);
/* The program that holds the built-in kernels for the device. It need not exist. NULL if memory ran out. */
const char *device_program(Arena *arena, Device device);

typedef struct {
    const char *name, *description;
    const char *formats; /* "WEIGHTS/ACTIVATIONS" pairs and "reduce", between spaces; "" if it does not say */
    bool adapter;
    const char *program; /* of an adapter that is not in Python */
} Kernel;

typedef struct {
    Kernel *kernels;    /* the built-in ones, then the adapters */
    const char **names; /* theirs, then NULL */
    size_t count;
} KernelList;

bool kernels_list(KernelList *list, Arena *arena, Error *error);
/* Whether a built-in kernel is meant to be right. */
bool kernel_is_default(const char *name);
/* False if a kernel with these formats is sure to decline the case. */
bool formats_may_suit(const char *formats, const Spec *spec);
