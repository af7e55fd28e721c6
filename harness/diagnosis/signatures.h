/* Names a fault by which tokens are wrong, where their values depend on memory that was never written, or are NaN. */
#pragma once

#include "harness/diagnosis/search.h"

/* Adds to `findings` each class whose `strikes` picks out just the spoilt tokens of these calls' samples. */
bool match_signatures(const Evidence *calls, int call_count, Findings *findings, Error *error);
