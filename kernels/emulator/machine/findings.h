/* What a launch was seen to do wrong, once for each instruction. */
#pragma once

#include "base/text.h"
#include "kernels/emulator/machine/dispatch.h"

/* The gravest comes last. The first is no fault of the kernel's: the emulator cannot run it. */
typedef enum { FOUND_LACKING, FOUND_OVERREAD, FOUND_RACE, FOUND_OVERRUN, FOUND_CRASH, FOUND_KINDS } FindingKind;
extern const char *const FINDING_NAMES[FOUND_KINDS];

enum { FINDINGS_PER_KIND = 32 };

typedef struct {
    const Instruction *instruction;
    char topic[80], message[640];
} Finding;

typedef struct {
    Finding found[FOUND_KINDS][FINDINGS_PER_KIND];
    int counts[FOUND_KINDS];
} Findings;

/* Whether findings_add would keep one more for this instruction. */
bool findings_want(const Findings *findings, FindingKind kind, const Instruction *instruction);
/* `what` is followed by the instruction, its address and the kernel. */
void findings_add(Findings *findings, FindingKind kind, const Dispatch *dispatch, const Instruction *instruction,
                  const char *what);
/* The same, with a topic (see interface.h). */
void findings_add_about(Findings *findings, FindingKind kind, const Dispatch *dispatch, const Instruction *instruction,
                        const char *what, const char *topic);
/* Appends such as "w1_scale" or "LDS". */
void describe_place(Text *text, const Dispatch *dispatch, uint64_t address);
/* Appends such as "byte 4100 of w1_scale (4096 bytes)". */
void describe_address(Text *text, const Dispatch *dispatch, uint64_t address);
