/* Puts into words where a row's errors lie and what they look like. */
#pragma once

#include "harness/diagnosis/evidence.h"

/* "wrong at 3-4 tokens, right at 2 and 8", or which of several calls of one size are wrong. */
void describe_calls(const CallRecord *calls, int call_count, Text *text);
/* "in call 1, 5 of 16 tokens (those of expert 3) are off only in columns 128-255, at 2.5 times the right values". */
void describe_errors(const Evidence *evidence, Text *text);
