/* Looks into a stored spec without parsing it as a case, so that keys from other releases do no harm. */
#pragma once

#include "base/text.h"

/* Copies the key's value, cut to fit, or "" if the spec lacks the key. */
void spec_text_value(const char *spec, const char *key, char *value, size_t size);
/* 0 if the spec lacks the key. */
long spec_text_number(const char *spec, const char *key);
/* The tokens of its smallest call that has any, padding left out; 0 if the spec does not say. */
long spec_text_fewest_tokens(const char *spec);
/* Appends the spec without the key. */
void spec_text_without(const char *spec, const char *key, Text *text);
