/* The sizes of a config's experts. A size that the keys leave open becomes a doubt, never a guess. */
#pragma once

#include "cases/import/config_keys.h"
#include "cases/import/model_families.h"
#include "cases/models.h"

bool model_read_sizes(Model *model, const Config *config, const Family *family, Error *error);
