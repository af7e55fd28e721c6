/* Starts a subject on the emulator of AMD GPUs, and hears what that reports. */
#pragma once

#include "base/text.h"
#include "reports/store/row.h"

/* Ends with NULL. */
extern const char *const EMULATED_ARCHS[];

typedef struct {
    const char *arch; /* NULL: no emulation */
    bool sanitize, published_sums;
} Emulation;

/* Fails, saying what to install, if this build has no emulator. */
bool emulation_is_built(Error *error);

/* The emulator's side channel from one process. Start from {0}. */
typedef struct {
    FILE *reports;
    bool has_run;
} EmulatorLink;

/* Appends the shell's commands that put the emulator in place of HIP's runtime. */
bool emulator_link_open(EmulatorLink *link, const Emulation *emulation, Text *command, Error *error);
void emulator_link_close(EmulatorLink *link);

typedef struct {
    bool lacking; /* it met something that it cannot run */
    Cause cause;  /* the gravest, or CAUSE_NONE */
    Error message;
    char topics[FINDINGS_TEXT]; /* each finding's kind and topic, once, as in a row's `findings` */
} EmulatorReport;

/* What it has reported since the last call. `last_words` is what a subject that has died last printed, or NULL. */
EmulatorReport emulator_link_read(EmulatorLink *link, const char *last_words);
