/* Notices shards that are not there. Shards belong together if they split the same cases the same number of ways under
 * the same label and versions, and each subject needs every one of them: gfx942's shard 2 does not stand in for
 * gfx950's, nor yesterday's build for today's. */
#pragma once

#include "reports/store/run_folder.h"

/* Whether they split the same cases in the same way, under one label. */
bool run_folders_are_shards_together(const RunFolder *a, const RunFolder *b);
/* A clause for each family of shards that is not whole, then NULL. If memory runs out, the arena says so. */
const char **find_missing_shards(const RunFolder *folders, size_t count, Arena *arena);
