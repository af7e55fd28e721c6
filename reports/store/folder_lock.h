/* Keeps two processes from writing to one output folder. */
#pragma once

#include "base/error.h"

/* Creates the folder if need be. The lock lasts until *descriptor is closed or the process ends. */
bool folder_lock(const char *folder, int *descriptor, Error *error);
