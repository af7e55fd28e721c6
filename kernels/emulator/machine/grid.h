/* Runs every workgroup of a dispatch, on as many threads as there are cores. */
#pragma once

#include "kernels/emulator/machine/wave.h"

/* The caller has set the fields of `run` before `stopped`, and zeroed the rest. False if a finding stopped it. */
bool grid_run(Run *run);
