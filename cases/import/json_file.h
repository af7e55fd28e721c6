/* Reads the JSON files of a checkpoint, within limits of size and depth. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* The file's top-level object, for json_decref. Errors give the file and the line. */
json_t *json_file_read(const char *path, size_t max_bytes, Error *error);
json_t *json_file_parse(const char *path, const char *bytes, size_t count, Error *error);
