#include "kernels/emulator/machine/turns.h"

#include "base/numeric.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    bool finished;
    Backlog backlog;
} Slot;

typedef struct Turns {
    pthread_cond_t changed;
    uint64_t turn, handed_out, issued;
    Group *first_parked, *last_parked;
    size_t window; /* tickets under way, which bounds the backlogs' memory */
    Slot slots[];
} Turns;

bool turns_begin(Run *run, int threads) {
    size_t window = 8 * (size_t)threads;
    Turns *turns = run->turns = calloc(1, sizeof(Turns) + window * sizeof(Slot));
    if (!turns)
        return false;
    turns->window = window;
    turns->issued = dispatch_group_count(run->dispatch);
    pthread_mutex_init(&run->lock, NULL);
    pthread_cond_init(&turns->changed, NULL);
    return true;
}

Group *turns_end(Run *run) {
    Turns *turns = run->turns;
    Group *parked = turns->first_parked;
    for (size_t i = 0; i < turns->window; i++)
        free(turns->slots[i].backlog.updates);
    pthread_cond_destroy(&turns->changed);
    pthread_mutex_destroy(&run->lock);
    free(turns);
    return parked;
}

bool turns_next(Run *run, uint64_t *ticket, Group **parked) {
    Turns *turns = run->turns;
    pthread_mutex_lock(&run->lock);
    while (!run->stopped && turns->turn < turns->issued &&
           turns->handed_out >= MIN(turns->issued, turns->turn + turns->window))
        pthread_cond_wait(&turns->changed, &run->lock);
    bool more = !run->stopped && turns->turn < turns->issued;
    *parked = NULL;
    if (more && (*ticket = turns->handed_out++) >= dispatch_group_count(run->dispatch)) {
        *parked = turns->first_parked;
        turns->first_parked = (*parked)->next_parked;
    }
    pthread_mutex_unlock(&run->lock);
    return more;
}

void update_apply(const Update *update) {
    if (update->bytes == sizeof(uint32_t)) {
        uint32_t value;
        memcpy(&value, update->place, sizeof value);
        value = (uint32_t)update->combine(value, update->operand);
        memcpy(update->place, &value, sizeof value);
    } else {
        uint64_t value;
        memcpy(&value, update->place, sizeof value);
        value = update->combine(value, update->operand);
        memcpy(update->place, &value, sizeof value);
    }
}

static void apply_backlog(Backlog *backlog) {
    for (size_t i = 0; i < backlog->count; i++)
        update_apply(&backlog->updates[i]);
    backlog->count = backlog->low = backlog->high = 0;
}

void turn_take(Group *group) {
    if (group->has_turn)
        return;
    Run *run = group->run;
    pthread_mutex_lock(&run->lock);
    while (!run->stopped && run->turns->turn != group->ticket)
        pthread_cond_wait(&run->turns->changed, &run->lock);
    pthread_mutex_unlock(&run->lock);
    group->has_turn = true;
    apply_backlog(&group->backlog);
}

void turn_defer(Group *group, const Update *update) {
    enum { MOST_UPDATES = 1 << 20 };
    Backlog *backlog = &group->backlog;
    if (!group->has_turn && backlog->count == backlog->capacity) {
        size_t capacity = MAX(2 * backlog->capacity, 1024);
        Update *updates = capacity <= MOST_UPDATES ? realloc(backlog->updates, capacity * sizeof *updates) : NULL;
        if (updates) {
            backlog->updates = updates;
            backlog->capacity = capacity;
        } else {
            turn_take(group);
        }
    }
    if (group->has_turn) {
        update_apply(update);
        return;
    }
    uint64_t address = (uintptr_t)update->place;
    backlog->low = backlog->count ? MIN(backlog->low, address) : address;
    backlog->high = MAX(backlog->high, address + update->bytes);
    backlog->updates[backlog->count++] = *update;
}

/* With the lock held. The slot's spent backlog goes to the workgroup, so that its memory is used again. */
static void finish(Turns *turns, Group *group) {
    Slot *slot = &turns->slots[group->ticket % turns->window];
    Backlog spent = slot->backlog;
    *slot = (Slot){true, group->backlog};
    group->backlog = spent;
    while ((slot = &turns->slots[turns->turn % turns->window])->finished) {
        apply_backlog(&slot->backlog);
        slot->finished = false;
        turns->turn++;
    }
    pthread_cond_broadcast(&turns->changed);
}

void turn_finish(Group *group) {
    pthread_mutex_lock(&group->run->lock);
    finish(group->run->turns, group);
    pthread_mutex_unlock(&group->run->lock);
}

void turn_park(Group *group) {
    Run *run = group->run;
    Turns *turns = run->turns;
    pthread_mutex_lock(&run->lock);
    group->next_parked = NULL;
    *(turns->first_parked ? &turns->last_parked->next_parked : &turns->first_parked) = group;
    turns->last_parked = group;
    turns->issued++;
    finish(turns, group);
    pthread_mutex_unlock(&run->lock);
}

void run_stop(Run *run) {
    pthread_mutex_lock(&run->lock);
    run->stopped = true;
    pthread_cond_broadcast(&run->turns->changed);
    pthread_mutex_unlock(&run->lock);
}

void wave_stop(Wave *wave, const Instruction *instruction, FindingKind kind, const char *what) {
    Run *run = wave->group->run;
    turn_take(wave->group);
    if (!run->stopped)
        findings_add(run->findings, kind, run->dispatch, instruction, what);
    run_stop(run);
    wave->state = WAVE_ENDED;
}
