/* AMD GPU architectures, by their gfx names or by the products that have them. */
#pragma once

#include "base/arena.h"

/* A gfx name, or the start of one followed by *. The list ends with NULL, and a NULL list stands for every arch. */
typedef const char *const *ArchPatterns;

/* The gfx name for "MI355X", "AMD Instinct MI300X", "GFX950" or "gfx942:sramecc+:xnack-". */
bool arch_choose(const char *typed, const char **arch, Error *error);
/* Like arch_choose, but also takes a pattern, which it copies. */
bool arch_choose_pattern(const char *typed, const char **pattern, Arena *arena, Error *error);
bool arch_matches(ArchPatterns patterns, const char *arch);
/* Whether `typed` is written out in one of the patterns, which is how a rule file brings in an arch of its own. */
const char *arch_named_by(ArchPatterns patterns, const char *typed, Arena *arena);
