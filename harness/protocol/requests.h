/* The protocol's `load`, `run` and `reduce` messages. They borrow their arguments. */
#pragma once

#include "cases/spec/spec.h"

/* Its tensors are produced a few rows at a time as it is written, so the layer is never in memory. */
void request_load(Message *message, const Layer *layer, const Spec *spec);
/* `logits` may be NULL. */
void request_run(Message *message, const Layer *layer, const Batch *batch, const float *logits);
/* `parts` is bf16 [tp·ep][tokens][hidden]. */
void request_reduce(Message *message, const Spec *spec, int tokens, const uint16_t *parts);
