/* Whether the names that a quantization_config lists include a layer's routed experts. A name is a shell pattern, or
 * "re:" and a regular expression. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

bool pattern_names_experts(const char *pattern, int layer);
/* For a JSON array of patterns; false for anything else. */
bool patterns_name_experts(const json_t *patterns, int layer);
