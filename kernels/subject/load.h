/* Reads a `load` message into the installed header's view of it, checking every key and tensor. */
#pragma once

#include "base/message/message.h"

#include <moecheck/subject.h>

/* The layer borrows from the message. Tensors of a weight format unknown here go unchecked. */
bool load_read(MoecheckLayer *layer, Message *message, Error *error);
/* Frees the tensors, once they are on a device, and keeps the rest of the message and the layer. */
bool load_drop_tensors(MoecheckLayer *layer, Message *message, Error *error);
