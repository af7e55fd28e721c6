/* Where aiter's objects round, as read from their disassembly. */
#pragma once

#include "kernels/aiter_asm/objects.h"

/* `fnuz` is whether the GPU's FP8 is, as on gfx942. */
void object_declare_recipe(const Object *object, bool fnuz, MoecheckRequest *request);
