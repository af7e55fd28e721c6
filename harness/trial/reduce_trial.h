/* The calls of a row with `reduce`: the ranks' outputs go through the subject's all-reduce, whose result is held to
 * ref/stage/allreduce_bounds.h. The row's error figures are what the codec costs against the exact sum. */
#pragma once

#include "harness/judge/tally.h"
#include "harness/trial/trial.h"

/* For trial_run, which starts the subject and the tally before, and finishes the tally after. */
bool reduce_trial_run(Workbench *workbench, Subject *subject, const Spec *spec, const TrialOptions *options,
                      Trial *trial, Tally *tally, Error *error);
