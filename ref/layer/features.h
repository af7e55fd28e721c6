/* A feature is a setting, spelt KEY=VALUE as in a case, that the protocol did not always have. A subject is sent only
 * layers whose features it lists. Lists have spaces between their items. */
#pragma once

#include "base/text.h"
#include "ref/layer/layer.h"

void layer_features(const Layer *layer, Text *list);
