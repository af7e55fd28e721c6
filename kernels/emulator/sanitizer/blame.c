#include "kernels/emulator/sanitizer/blame.h"

#include <string.h>

/* Bisects for the first load that must not be late. */
const Instruction *blame_late_load(const Dispatch *dispatch, Text *clause) {
    const Code *code = dispatch->code;
    uint32_t harmless = code->first / 4, harmful = harmless + code->words;
    while (harmful - harmless > 1) {
        uint32_t middle = (harmless + harmful) / 2;
        Outcome outcome = attempt_again(dispatch, (Schedule){.late_below = 4 * middle}, NULL, NULL);
        *(outcome.stopped || outcome.first_difference ? &harmful : &harmless) = middle;
    }
    const Instruction *load = code_at(code, 4 * (uint64_t)harmless);
    text_printf(clause, "no s_waitcnt covers this load in time");
    return load ? load : dispatch->entry;
}

/* A hash of each read of one wave, in the usual schedule. */
typedef struct {
    uint32_t *hashes;
    size_t count, seen;
} History;

typedef struct {
    Arena arena;
    History *histories;     /* of every wave */
    const History *history; /* that of the first read to differ, and its place there */
    size_t place;
    uint32_t lane_hashes[LANES];
    const Instruction *reader, *last_writer;
    uint64_t read_address, differing_address;
} Search;

static History *history_of(const Search *search, const Wave *wave) {
    return &search->histories[wave->group->index * wave->group->wave_count + wave->index];
}

static uint32_t hash_read(const Access *access, uint32_t lane_hashes[LANES]) {
    uint64_t whole = 0;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t hash = 0;
        for (int byte = 0; byte < access->bytes[lane]; byte++)
            hash = hash_step(hash, access->host[lane][byte]);
        lane_hashes[lane] = (uint32_t)hash;
        whole = hash_step(whole, hash);
    }
    return (uint32_t)whole;
}

static void record(void *context, const Wave *wave, const Instruction *instruction, const Access *access, bool writes) {
    (void)instruction;
    Search *search = context;
    History *history = history_of(search, wave);
    uint32_t lane_hashes[LANES];
    if (!writes && !search->arena.failed &&
        (history->hashes = arena_grow(&search->arena, history->hashes, history->count, sizeof(uint32_t))))
        history->hashes[history->count++] = hash_read(access, lane_hashes);
}

static void compare(void *context, const Wave *wave, const Instruction *instruction, const Access *access,
                    bool writes) {
    Search *search = context;
    History *history = history_of(search, wave);
    for (int lane = 0; lane < LANES && writes; lane++)
        if (access->bytes[lane] && search->differing_address - access->address[lane] < access->bytes[lane])
            search->last_writer = instruction;
    if (writes || search->reader || history->seen == history->count)
        return;
    search->place = history->seen++;
    if (hash_read(access, search->lane_hashes) != history->hashes[search->place]) {
        search->reader = instruction;
        search->history = history;
    }
}

static void find_lane(void *context, const Wave *wave, const Instruction *instruction, const Access *access,
                      bool writes) {
    (void)instruction;
    Search *search = context;
    if (writes || history_of(search, wave) != search->history || search->place-- != 0)
        return;
    uint32_t lane_hashes[LANES];
    hash_read(access, lane_hashes);
    for (int lane = LANES - 1; lane >= 0; lane--)
        if (access->bytes[lane] && lane_hashes[lane] != search->lane_hashes[lane])
            search->read_address = access->address[lane];
}

/* Follows what each wave reads, until the two schedules part. If they never do, two writes have swapped. */
const Instruction *blame_order(const Dispatch *dispatch, Schedule schedule, uint64_t differing_address, Text *clause) {
    Search search = {.differing_address = differing_address};
    size_t waves = dispatch_group_count(dispatch) * dispatch_group_waves(dispatch);
    Schedule usual = {.one_thread = true};
    schedule.one_thread = true;
    if ((search.histories = ARENA_NEW(&search.arena, History, waves)))
        attempt_again(dispatch, usual, record, &search);
    if (!search.arena.failed)
        attempt_again(dispatch, schedule, compare, &search);
    if (search.reader) {
        attempt_again(dispatch, usual, find_lane, &search);
        text_printf(clause, "the first read to differ is of ");
        describe_address(clause, dispatch, search.read_address);
    } else {
        text_printf(clause,
                    search.last_writer ? "it is written more than once, and last here" : "the kernel starts here");
    }
    arena_free(&search.arena);
    return search.reader ? search.reader : search.last_writer ? search.last_writer : dispatch->entry;
}
