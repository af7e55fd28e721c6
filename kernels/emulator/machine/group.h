/* One workgroup: its memory, its state at the start, and the stepping of its waves. */
#pragma once

#include "kernels/emulator/machine/wave.h"

/* Memory for any one workgroup of the run. NULL if there is none. */
Group *group_new(Run *run);
void group_free(Group *group);
/* Sets the registers as hardware does. Those that it leaves undefined, and LDS, are zero. */
void group_start(Group *group, uint64_t index);
/* Returns true when the workgroup has ended or the run has stopped, and false when it gives way. */
bool group_run(Group *group);
