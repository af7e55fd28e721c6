/* Puts into words where a row's errors lie and what they look like. */
#pragma once

#include "harness/diagnosis/evidence.h"

/* "batches of 3-4 tokens fail, but those of 2 and 8 pass", or which of several calls of one size are wrong. */
void describe_calls(const CallRecord *calls, int call_count, Text *text);
/* "5 of 16 tokens (those of expert 3) are wrong, but only in columns 128-255, at 2.5 times the right values". */
void describe_errors(const Evidence *evidence, Text *text);
