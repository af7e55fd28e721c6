/* A subject's state between requests, and the answer to each. */
#pragma once

#include "kernels/subject/request.h"

typedef struct {
    MoecheckSubject subject;
    Message load;
    MoecheckLayer layer;
    bool load_called, loaded;
    Buffers layer_buffers, call_buffers;
} Session;

bool session_open(Session *session, const MoecheckSubject *subject, Error *error);
/* Always leaves a reply. A `load` takes over the message and empties it. */
void session_answer(Session *session, Message *message, Message *reply);
/* Frees the layer, if there is one. */
void session_unload(Session *session);
