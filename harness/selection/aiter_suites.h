/* Suites that are read from the aiter checkout in AITER_DIR: cases for every object that it lists. */
#pragma once

#include "cases/spec/spec.h"

/* Names and descriptions. Ends with {0}. */
extern const KeyValue AITER_SUITES[];

bool is_aiter_suite(const char *name);
bool aiter_suite_read(SpecList *list, const char *name, uint64_t default_seed, Error *error);
