/* How moecheck-faulty computes a scene. A test links in another way, which fits no recipe. */
#pragma once

#include "kernels/faults/scene.h"

typedef struct {
    const char *recipe, *declared;
    bool (*compute)(Scene *scene, uint16_t *y, Error *error);
} Arithmetic;

extern const Arithmetic ARITHMETIC;
