#include "kernels/emulator/machine/findings.h"

#include "kernels/emulator/interface.h"

#include <inttypes.h>
#include <string.h>

const char *const FINDING_NAMES[FOUND_KINDS] = {EMULATOR_LACKING, "overread", "race", "overrun", "crash"};

bool findings_want(const Findings *findings, FindingKind kind, const Instruction *instruction) {
    for (int i = 0; i < findings->counts[kind]; i++)
        if (findings->found[kind][i].instruction == instruction)
            return false;
    return findings->counts[kind] < FINDINGS_PER_KIND;
}

void findings_add(Findings *findings, FindingKind kind, const Dispatch *dispatch, const Instruction *instruction,
                  const char *what) {
    findings_add_about(findings, kind, dispatch, instruction, what, "");
}

void findings_add_about(Findings *findings, FindingKind kind, const Dispatch *dispatch, const Instruction *instruction,
                        const char *what, const char *topic) {
    if (!findings_want(findings, kind, instruction))
        return;
    Finding *finding = &findings->found[kind][findings->counts[kind]++];
    finding->instruction = instruction;
    snprintf(finding->topic, sizeof finding->topic, "%.*s", (int)strcspn(topic, ":;\n"), topic);
    snprintf(finding->message, sizeof finding->message, "%s: `%s` at 0x%" PRIx32 " in %s", what, instruction->text,
             instruction->address, dispatch->name);
}

/* A buffer with no name is known by the argument that points into it. */
static void describe_region(Text *text, const Dispatch *dispatch, const Region *region) {
    if (*region->name) {
        text_printf(text, "%s", region->name);
        return;
    }
    for (size_t offset = 0; offset + sizeof(uint64_t) <= dispatch->argument_bytes; offset += sizeof(uint64_t)) {
        uint64_t pointer;
        memcpy(&pointer, dispatch->arguments + offset, sizeof pointer);
        if (pointer >= region->start && pointer < region->end) {
            text_printf(text, "the buffer at argument offset %zu", offset);
            return;
        }
    }
    text_printf(text, "a buffer");
}

void describe_place(Text *text, const Dispatch *dispatch, uint64_t address) {
    uint64_t aperture = address - (uint32_t)address;
    const Region *region = heap_find(dispatch->heap, address);
    if (aperture == LDS_APERTURE || aperture == SCRATCH_APERTURE)
        text_printf(text, aperture == LDS_APERTURE ? "LDS" : "scratch");
    else if (region)
        describe_region(text, dispatch, region);
}

void describe_address(Text *text, const Dispatch *dispatch, uint64_t address) {
    uint64_t start = address - (uint32_t)address;
    uint64_t bytes = start == LDS_APERTURE ? dispatch->lds_bytes : dispatch->descriptor.scratch_bytes;
    if (start != LDS_APERTURE && start != SCRATCH_APERTURE) {
        const Region *region = heap_find(dispatch->heap, address);
        if (!region) {
            text_printf(text, "address 0x%" PRIx64 ", which is in no buffer", address);
            return;
        }
        start = region->start;
        bytes = region->end - start;
    }
    text_printf(text, "byte %" PRId64 " of ", (int64_t)(address - start));
    describe_place(text, dispatch, address);
    text_printf(text, " (%" PRIu64 " bytes)", bytes);
}
