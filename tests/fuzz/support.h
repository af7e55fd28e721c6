/* What the fuzz targets share. In them, no file exists but the one offered, whatever path an input names. */
#pragma once

#include "cases/spec/spec.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "not true: %s\n", #condition), abort()))

/* The next read of `path` gives these bytes. */
void offer_file(const char *path, const uint8_t *data, size_t size);

/* Checks the first and the last case: each is valid, has rows, and reads back from its canonical text. */
void check_cases(const SpecList *list);
