/* Where moecheck's own programs and data are, found from the running program so that the tree can be moved. */
#pragma once

#include "base/arena.h"

/* The running program's folder (build/ or bin/), or build/ for one in build/tests. */
const char *paths_program_folder(void);
/* share/moecheck, beside that folder or in it. */
const char *paths_data_folder(void);

/* A path under those two, which need not exist. NULL if memory ran out. */
char *paths_program(Arena *arena, const char *name);
char *paths_data(Arena *arena, const char *relative_path);
