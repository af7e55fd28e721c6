/* The layer of a `load` request, as the reference takes it. */
#pragma once

#include "ref/layer/layer.h"

#include <moecheck/subject.h>

/* The layer reads its weights from `received`, which must outlive it. Fails on a name that it does not know. */
bool layer_from_received(Layer *layer, const MoecheckLayer *received, Error *error);
