/* Which rule a case gets on an arch, and why it does not get the other backends. */
#pragma once

#include "cases/spec/spec.h"
#include "planner/rules.h"

/* The first rule that applies, or NULL. With `forced`, one of the set's backends, no other is considered. */
const Rule *choose_rule(const RuleSet *set, const Spec *spec, const char *arch, const char *forced);
/* Appends "BACKEND: reason" for every backend but that of `chosen`, which may be NULL, separated by "; ". */
void explain_choice(const RuleSet *set, const Spec *spec, const char *arch, const char *forced, const Rule *chosen,
                    Text *text);
