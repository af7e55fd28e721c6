/* Looks for what hardware hides: accesses outside a buffer, and results that depend on timing. */
#pragma once

#include "kernels/emulator/machine/findings.h"

/* Runs the launch. False if it was stopped by a crash, or by something that the emulator lacks. */
bool sanitizer_run(const Dispatch *dispatch, Findings *findings);
