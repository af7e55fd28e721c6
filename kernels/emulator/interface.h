/* All that moecheck and the subject library know of the emulator. */
#pragma once

#include <stddef.h>

/* Its settings are in the subject's environment. A switch is on if it is 1. */
#define EMULATOR_ARCH_VARIABLE "MOECHECK_EMULATE"
#define EMULATOR_SANITIZE_VARIABLE "MOECHECK_EMULATE_SANITIZE"
#define EMULATOR_PUBLISHED_SUMS_VARIABLE "MOECHECK_EMULATE_PUBLISHED_SUMS"

/* It appends lines of the form "KIND TOPIC: MESSAGE" to the file that this names. KIND is a cause, or one of these two.
 * A TOPIC, if there is one, tells findings apart in words that a rebuild of the kernel does not change. */
#define EMULATOR_REPORT_VARIABLE "MOECHECK_EMULATE_REPORT"
#define EMULATOR_RUNNING "running" /* at a process's first launch */
#define EMULATOR_LACKING "lacking" /* there can be no verdict */

/* A function that it exports: says that only these bytes of an allocation are the buffer, and names them. */
#define EMULATOR_NAME_BUFFER "moecheck_emulator_name_buffer"
typedef void EmulatorNameBuffer(const void *start, size_t bytes, const char *name);
