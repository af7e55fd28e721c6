/* The memory of a subject that has no device. */
#pragma once

#include <moecheck/subject.h>

enum { BUFFER_ALIGNMENT = 256 };
extern const MoecheckMemory HOST_MEMORY;
