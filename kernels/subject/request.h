/* What a subject's callbacks reach through their MoecheckRequest. */
#pragma once

#include "base/message/message.h"
#include "kernels/subject/buffers.h"

struct MoecheckRequest {
    const Message *message;
    const Message *load; /* of the layer being loaded or run; empty if there is none */
    Buffers *buffers;
    Message reply; /* until the callback returns, its tensors point to device memory */
    enum { REQUEST_OPEN, REQUEST_DECLINED, REQUEST_FAILED } state;
    Error why;
    char cause[32]; /* "" if unknown */
};

/* A device copy of one of the request's tensors, which the kernel may not change. NULL fails the request. */
const void *request_upload_input(MoecheckRequest *request, const Tensor *tensor);
