#include "kernels/emulator/sanitizer/sanitizer.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/grid.h"
#include "kernels/emulator/sanitizer/blame.h"

#include <string.h>

typedef struct {
    Schedule schedule;
    const char *condition;
} Variation;

/* Hardware may do any of these. */
static const Variation VARIATIONS[] = {
    {{.groups_reversed = true, .one_thread = true}, "workgroups run in reverse order"},
    {{.late_below = UINT32_MAX}, "loads land as late as s_waitcnt allows"},
    {{.waves = WAVES_FIRST_AHEAD}, "the first wave runs ahead of the others"},
    {{.waves = WAVES_LAST_AHEAD}, "the last wave runs ahead of the others"},
};

static void report_race(const Dispatch *dispatch, const Variation *variation, const Outcome *outcome,
                        Findings *findings) {
    Text what = {0};
    text_printf(&what, "if %s, ", variation->condition);
    if (outcome->stopped) {
        text_printf(&what, "the kernel crashes; ");
    } else {
        describe_address(&what, dispatch, outcome->first_difference);
        text_printf(&what, " changes; ");
    }
    const Instruction *instruction = variation->schedule.late_below
                                         ? blame_late_load(dispatch, &what)
                                         : blame_order(dispatch, variation->schedule, outcome->first_difference, &what);
    char topic[sizeof findings->found[0]->topic];
    snprintf(topic, sizeof topic, "at %.*s if %s", (int)strcspn(instruction->text, " "), instruction->text,
             variation->condition);
    findings_add_about(findings, FOUND_RACE, dispatch, instruction, text_string(&what), topic);
    text_free(&what);
}

/* Atomics that return a value may rightly lead to another result, such as a list in another order. Then that schedule
 * becomes the one whose result is judged. */
static bool try_variations(const Dispatch *dispatch, const Outcome *usual, const Schedule **judged,
                           Findings *findings) {
    bool one_thread = false;
    for (const Variation *variation = VARIATIONS; variation < VARIATIONS + COUNT_OF(VARIATIONS); variation++) {
        Schedule schedule = variation->schedule;
        schedule.one_thread |= one_thread;
        Outcome outcome = attempt_again(dispatch, schedule, NULL, NULL);
        if (outcome.was_lacking) {
            findings->found[FOUND_LACKING][findings->counts[FOUND_LACKING]++] = outcome.why_stopped;
            return false;
        }
        if (!outcome.stopped && !outcome.first_difference)
            continue;
        one_thread |= schedule.groups_reversed; /* or the order of workgroups would be taken for the others' doing */
        if (outcome.stopped || schedule.late_below || outcome.atomics_returned == usual->atomics_returned)
            report_race(dispatch, variation, &outcome, findings);
        else
            *judged = &variation->schedule;
    }
    return true;
}

bool sanitizer_run(const Dispatch *dispatch, Findings *findings) {
    static const Schedule USUAL = {0};
    Outcome first = attempt_first(dispatch, findings);
    const Schedule *judged = first.added_floats ? &USUAL : NULL; /* the attempts' sums are not the real ones */
    bool whole = !first.stopped && try_variations(dispatch, &first, &judged, findings);
    attempts_end(dispatch, !judged);
    return whole && (!judged || grid_run(&(Run){.dispatch = dispatch, .schedule = *judged, .findings = findings}));
}
