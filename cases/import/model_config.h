/* Reads a Hugging Face config.json. Sizes have common names, but the activation and the router depend on `model_type`,
 * so an unknown type is an error. Errors name the file and the key. */
#pragma once

#include "cases/models.h"

enum { CONFIG_MAX_BYTES = 4 << 20 };

/* `path` is the file or its folder. */
bool model_config_read(Model *model, const char *path, Arena *arena, Error *error);
bool model_config_parse(Model *model, const char *path, const char *bytes, size_t count, Arena *arena, Error *error);
