/* What a config.json says of its experts' number formats, in the dialects of transformers, AWQ, GPTQ, ModelOpt, Quark
 * and compressed-tensors. */
#pragma once

#include "cases/import/config_keys.h"
#include "cases/models.h"

/* Sets `weights` and `activations`, or their doubts. */
void model_read_quantization(Model *model, const Config *config);
