/* What `shrink` leaves for a bug report: case.txt with the spec, failure.txt, layer.safetensors, one
 * call-N.safetensors for each batch, and reproduce.py, which loads them. */
#pragma once

#include "harness/trial/trial.h"

/* `trial` is the row's latest, still valid. An all-reduce gets only the two texts. */
bool shrink_save(const char *folder, const Spec *spec, const Trial *trial, Error *error);
