#include "harness/diagnosis.h"

bool diagnose(const Spec *spec, const CallRecord *calls, int call_count, ResultRow *row, Arena *arena, Error *error) {
    (void)spec, (void)calls, (void)call_count, (void)arena, (void)error;
    if (row->cause == CAUSE_OVERRUN)
        row->diagnosis = "stray-write";
    return true;
}
