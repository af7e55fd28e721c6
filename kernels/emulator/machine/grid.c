#include "kernels/emulator/machine/grid.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/group.h"
#include "kernels/emulator/machine/turns.h"

#include <fenv.h>
#include <sched.h>

enum { MOST_THREADS = 256 };

static void *work(void *argument) {
    Run *run = argument;
    uint64_t ticket, last = dispatch_group_count(run->dispatch) - 1;
    Group *group, *spare = NULL;
    while (turns_next(run, &ticket, &group)) {
        if (!group) {
            group = spare ? spare : group_new(run);
            spare = NULL;
            if (!group) {
                run_stop(run);
                break;
            }
            group_start(group, run->schedule.groups_reversed ? last - ticket : ticket);
        }
        group->ticket = ticket;
        if (group_run(group)) {
            turn_finish(group);
            group_free(spare);
            spare = group;
        } else {
            turn_park(group);
        }
    }
    group_free(spare);
    return NULL;
}

static int thread_count(const Run *run) {
    cpu_set_t allowed;
    if (run->schedule.one_thread || sched_getaffinity(0, sizeof allowed, &allowed))
        return 1;
    uint64_t cores = MIN(CPU_COUNT(&allowed), MOST_THREADS);
    return (int)MIN(cores, dispatch_group_count(run->dispatch));
}

static void run_on_threads(Run *run, int threads) {
    /* The subject may flush denormals or trap. New threads inherit the defaults from this one. */
    fenv_t subjects;
    fegetenv(&subjects);
    fesetenv(FE_DFL_ENV);
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    while (started < threads - 1 && pthread_create(&helpers[started], NULL, work, run) == 0)
        started++;
    work(run);
    while (started)
        pthread_join(helpers[--started], NULL);
    fesetenv(&subjects);
}

bool grid_run(Run *run) {
    int threads = thread_count(run);
    if (turns_begin(run, threads)) {
        run_on_threads(run, threads);
        for (Group *parked = turns_end(run), *next; parked; parked = next) {
            next = parked->next_parked;
            group_free(parked);
        }
    } else {
        run->stopped = true;
    }
    if (run->stopped && !run->findings->counts[FOUND_CRASH] && !run->findings->counts[FOUND_LACKING])
        findings_add(run->findings, FOUND_LACKING, run->dispatch, run->dispatch->entry,
                     "there is no memory for the kernel's workgroups");
    return !run->stopped;
}
