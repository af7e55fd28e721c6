/* Notices shards that are not there. Shards belong together if they split the same cases the same number of ways under
 * the same label, and each subject needs every one of them: gfx942's shard 2 does not stand in for gfx950's. */
#pragma once

#include "reports/store/run_set.h"

/* Adds a gap for each family of shards that is not whole. */
void find_missing_shards(RunSet *set);
