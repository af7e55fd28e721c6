/* Reads a Hugging Face config.json by its keys. What they leave open becomes one of the model's doubts, never a guess.
 * Errors name the file and the key. */
#pragma once

#include "cases/import/config_keys.h"
#include "cases/models.h"

enum { CONFIG_MAX_BYTES = 4 << 20 };

/* `path` is the file or its folder. `layer` may be ANY_LAYER. */
bool model_config_read(Model *model, const char *path, int layer, Arena *arena, Error *error);
bool model_config_parse(Model *model, const char *path, int layer, const char *bytes, size_t count, Arena *arena,
                        Error *error);
