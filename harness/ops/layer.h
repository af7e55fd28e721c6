/* What the layer's operation shares with those of its stages, each of which loads its part of the layer. */
#pragma once

#include "harness/ops/op.h"

bool layer_op_open(OpRun *run, Error *error);
bool layer_op_request(OpRun *run, CallChoice choice, Inputs *inputs, Error *error);
bool layer_op_prepare(const OpRun *run, const Inputs *inputs, const Recipe *likely, Error *error);
bool layer_op_check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error);
/* For `explain`: a failed kernel may have damaged its weights, and the next row must not depend on this one. */
bool layer_op_distrust(OpRun *run, Error *error);
