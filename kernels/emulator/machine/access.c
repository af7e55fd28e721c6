#include "kernels/emulator/machine/access.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/turns.h"

#include <stdlib.h>
#include <string.h>

static void report(Wave *wave, const Instruction *instruction, FindingKind kind, uint64_t address, int bytes,
                   bool writes) {
    Run *run = wave->group->run;
    if (kind != FOUND_CRASH && !(run->reports_bounds && findings_want(run->findings, kind, instruction)))
        return;
    Text what = {0}, topic = {0};
    text_printf(&topic, "of ");
    describe_place(&topic, run->dispatch, address);
    text_printf(&what, "the kernel %s %d byte%s at ", writes ? "writes" : "reads", bytes, bytes == 1 ? "" : "s");
    describe_address(&what, run->dispatch, address);
    if (kind == FOUND_CRASH)
        wave_stop(wave, instruction, kind, text_string(&what));
    else
        findings_add_about(run->findings, kind, run->dispatch, instruction, text_string(&what), text_string(&topic));
    text_free(&what);
    text_free(&topic);
}

static bool save_region(Wave *wave, const Instruction *instruction, Region *region) {
    Run *run = wave->group->run;
    pthread_mutex_lock(&run->lock);
    uint8_t *copy = region->before ? NULL : malloc(region->end - region->start);
    if (copy)
        region->before = memcpy(copy, host_pointer(region->start), region->end - region->start);
    pthread_mutex_unlock(&run->lock);
    if (!region->before)
        wave_stop(wave, instruction, FOUND_LACKING, "there is no memory for a copy of the buffer that this writes");
    return region->before;
}

/* Addresses that need no further look, and where they are on the host. */
typedef struct {
    uint64_t start, end;
    uint8_t *host;
} Span;

static bool span_holds(const Span *span, uint64_t address, int bytes) {
    return address >= span->start && address < span->end && span->end - address >= (uint64_t)bytes;
}

/* Locates a lane that `span` does not hold, and moves the span there for the lanes that follow. */
static bool locate_lane(Wave *wave, const Instruction *instruction, Access *access, int lane, bool writes, Span *span) {
    const Dispatch *dispatch = wave->dispatch;
    uint64_t address = access->address[lane], aperture = address >> 32 << 32;
    int bytes = access->bytes[lane];
    FindingKind stray = writes ? FOUND_OVERRUN : FOUND_OVERREAD;
    if (aperture == LDS_APERTURE) {
        *span = (Span){aperture, aperture + dispatch->lds_bytes, wave->group->lds};
        access->host[lane] = span->host + MIN(address - aperture, dispatch->lds_bytes);
        if (!span_holds(span, address, bytes)) { /* hardware reads zeros there, and drops writes */
            if (!is_masked_in_lds(address))
                report(wave, instruction, stray, address, bytes, writes);
            access->bytes[lane] = address < span->end ? (span->end - address) / 4 * 4 : 0;
        }
        return true;
    }
    size_t scratch_bytes = dispatch->descriptor.scratch_bytes;
    if (aperture == SCRATCH_APERTURE && address - aperture + bytes <= scratch_bytes) {
        access->host[lane] = wave->scratch + lane * scratch_bytes + (address - aperture);
        return true;
    }
    if (aperture == SERVICE_APERTURE) {
        wave_stop(wave, instruction, FOUND_LACKING, "the emulator lacks printf, assert and malloc in kernels");
        return false;
    }
    Region *region = wave->recent;
    if (!region || address < region->reach_start || address >= region->reach_end)
        region = wave->recent = heap_find(dispatch->heap, address);
    if (!region || address + bytes > region->reach_end) {
        report(wave, instruction, FOUND_CRASH, address, bytes, writes);
        return false;
    }
    access->host[lane] = host_pointer(address);
    if (!wave->group->run->exact_bounds) {
        *span = (Span){region->reach_start, region->reach_end, host_pointer(region->reach_start)};
        return true;
    }
    Span exact = {region->start, region->end, host_pointer(region->start)};
    if (!span_holds(&exact, address, bytes)) {
        report(wave, instruction, stray, address, bytes, writes);
        access->bytes[lane] = writes ? 0 : bytes;
        return true;
    }
    *span = exact;
    return !writes || region->before || save_region(wave, instruction, region);
}

bool access_locate(Wave *wave, const Instruction *instruction, Access *access, bool writes) {
    Span span = {0};
    for (int lane = 0; lane < LANES; lane++) {
        if (!access->bytes[lane])
            continue;
        if (span_holds(&span, access->address[lane], access->bytes[lane]))
            access->host[lane] = span.host + (access->address[lane] - span.start);
        else if (!locate_lane(wave, instruction, access, lane, writes, &span))
            return false;
    }
    return true;
}

bool access_locate_scalar(Wave *wave, const Instruction *instruction, Access *access) {
    return !access->bytes[0] || locate_lane(wave, instruction, access, 0, false, &(Span){0});
}

bool access_is_local(const Access *access) {
    for (int lane = 0; lane < LANES; lane++)
        if (access->bytes[lane] && access->address[lane] < LDS_APERTURE)
            return false;
    return true;
}

void access_follow_backlog(Wave *wave, const Access *access) {
    const Backlog *backlog = &wave->group->backlog;
    for (int lane = 0; lane < LANES && backlog->count; lane++)
        if (access->bytes[lane] && access->address[lane] < backlog->high &&
            access->address[lane] + access->bytes[lane] > backlog->low)
            turn_take(wave->group);
}

void access_read_coherently(Wave *wave, const Access *access) {
    enum { PATIENCE = 64 };
    Group *group = wave->group;
    turn_take(group);
    for (int lane = 0; lane < LANES; lane++)
        if (access->bytes[lane]) {
            uint64_t address = access->address[lane];
            uint64_t *polled = &group->polled[hash_step(0, address) % COUNT_OF(group->polled)];
            if (*polled == address && ++group->repeated_polls >= PATIENCE) {
                group->gives_way = true;
                wave->state = WAVE_SLEEPING;
            }
            *polled = address;
            return;
        }
}
