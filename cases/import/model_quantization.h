/* What a config.json says of its experts' number formats, in the dialects of transformers, Quark and
 * compressed-tensors. */
#pragma once

#include "cases/models.h"

#include <jansson.h>

/* Sets `weights` and `activations`, or `foreign_weights`. `text` is the language model's part of `root`. */
void model_read_quantization(Model *model, const json_t *root, const json_t *text, Arena *arena);
