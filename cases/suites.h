/* Suites are the case files in share/moecheck/suites. Each opens with a comment that describes it. */
#pragma once

#include "cases/spec/spec.h"

bool suite_read(SpecList *list, const char *name, uint64_t default_seed, Error *error);
/* Names and descriptions, sorted; the last entry has no key. */
const KeyValue *suites_list(Arena *arena, Error *error);
