#include "kernels/subject/session.h"

#include "base/numeric.h"
#include "kernels/subject/load.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool read_guard_bytes(size_t *bytes, Error *error) {
    const char *text = getenv("MOECHECK_GUARD_BYTES");
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : 1 << 16;
    if (text && (end == text || *end || number < 0 || number > 1 << 30))
        return FAIL(error, "MOECHECK_GUARD_BYTES is '%s', not a whole number from 0 to %d", text, 1 << 30);
    *bytes = ROUND_UP((size_t)number, BUFFER_ALIGNMENT);
    return true;
}

bool session_open(Session *session, const MoecheckSubject *subject, Error *error) {
    *session = (Session){0};
    memcpy(&session->subject, subject, MIN(subject->size, sizeof *subject));
    if (!session->subject.name || !session->subject.arch)
        return FAIL(error, "a MoecheckSubject needs its size, name and arch");
    const MoecheckMemory *memory = session->subject.memory ? session->subject.memory : &HOST_MEMORY;
    if (memory->size < offsetof(MoecheckMemory, share) || !memory->allocate || !memory->release || !memory->fill ||
        !memory->upload || !memory->download || !memory->synchronize)
        return FAIL(error, "a MoecheckMemory needs its size and all six functions");
    session->layer_buffers.memory = memory;
    const char *sanitize = getenv("MOECHECK_SANITIZE");
    session->layer_buffers.fences_inputs =
        sanitize && !strcmp(sanitize, "1") && memory->size >= sizeof *memory && memory->share && memory->unshare;
    if (!read_guard_bytes(&session->layer_buffers.guard_bytes, error))
        return false;
    session->call_buffers = session->layer_buffers;
    return true;
}

void session_unload(Session *session) {
    if (session->load_called && session->subject.unload)
        session->subject.unload(session->subject.state);
    session->load_called = session->loaded = false;
    buffers_free(&session->layer_buffers);
    message_free(&session->load);
    session->load = (Message){0};
}

static bool refuse(MoecheckRequest *request, const Error *error) {
    return moecheck_fail(request, "protocol", "bad %s request: %s", message_get(request->message, "op"),
                         error->message);
}

/* Waits for the device, and then looks at every guard band and input. */
static bool finish(const Session *session, MoecheckRequest *request) {
    const char *reason = request->buffers->memory->synchronize();
    if (reason)
        return moecheck_fail(request, NULL, "the device reported: %s", reason);
    Error error;
    BuffersState state = buffers_check(&session->call_buffers, &error);
    if (state == BUFFERS_INTACT)
        state = buffers_check(&session->layer_buffers, &error);
    if (state != BUFFERS_INTACT)
        moecheck_fail(request, state == BUFFERS_DAMAGED ? "overrun" : NULL, "%s", error.message);
    return request->state == REQUEST_OPEN;
}

static bool answer_load(Session *session, MoecheckRequest *request, Message *message) {
    session_unload(session);
    session->load = *message;
    *message = (Message){0};
    request->message = &session->load;
    request->buffers = &session->layer_buffers;
    Error error;
    if (!session->subject.load || !session->subject.run)
        return moecheck_decline(request, "%s runs no layer", session->subject.name);
    if (!load_read(&session->layer, &session->load, &error))
        return refuse(request, &error);
    session->load_called = true;
    if (!session->subject.load(session->subject.state, request, &session->layer) || !finish(session, request))
        return false;
    if (session->subject.memory && !load_drop_tensors(&session->layer, &session->load, &error))
        return moecheck_fail(request, NULL, "%s", error.message);
    session->loaded = true;
    return true;
}

static bool return_outputs(const Session *session, MoecheckRequest *request, Tensor y) {
    Message *reply = &request->reply;
    if (!finish(session, request))
        return false;
    if (y.data && !reply->tensor_count)
        message_add(reply, y);
    for (Tensor *tensor = reply->tensors; tensor && tensor < reply->tensors + reply->tensor_count; tensor++) {
        void *copy = arena_alloc(&reply->arena, tensor_bytes(tensor), 1);
        const char *reason =
            copy ? request->buffers->memory->download(copy, tensor->data, tensor_bytes(tensor)) : "out of memory";
        if (reason)
            return moecheck_fail(request, NULL, "cannot read %s back: %s", tensor->name, reason);
        tensor->data = copy;
    }
    return true;
}

static const void *take_input(MoecheckRequest *request, const char *name, DType dtype, size_t rows, size_t columns) {
    Error error;
    const Tensor *tensor = message_expect(request->message, name, dtype, 2, (size_t[]){rows, columns}, &error);
    if (!tensor)
        refuse(request, &error);
    return tensor ? request_upload_input(request, tensor) : NULL;
}

static bool answer_run(const Session *session, MoecheckRequest *request) {
    const MoecheckLayer *layer = &session->layer;
    if (!session->loaded)
        return moecheck_fail(request, "protocol", "bad run request: no layer is loaded");
    DType dtype = strcmp(layer->dtype, "fp16") ? DTYPE_BF16 : DTYPE_F16;
    const StageShape *stage = load_stage_shape(layer);
    const Tensor *by_token = message_tensor(request->message, stage->by_token);
    size_t tokens = by_token && by_token->rank ? by_token->shape[0] : 0, slots = layer->top_k;
    if (tokens * slots > INT_MAX / 2)
        return moecheck_decline(request, "%zu tokens are too many", tokens);
    MoecheckBatch batch = {.tokens = (int)tokens};
    const size_t shapes[][2] = {
        [ROWS_OF_HIDDEN] = {tokens, layer->hidden}, [ROWS_OF_CHANNELS] = {tokens * slots, layer->intermediate}};
    if (stage->x != ROWS_NONE)
        batch.x = take_input(request, "x", dtype, shapes[stage->x][0], shapes[stage->x][1]);
    if (stage->has_routes) {
        batch.topk_ids = take_input(request, "topk_ids", DTYPE_I32, tokens, slots);
        batch.topk_weights = take_input(request, "topk_weights", DTYPE_F32, tokens, slots);
    }
    if (message_tensor(request->message, "logits") || !strcmp(stage->by_token, "logits"))
        batch.logits = take_input(request, "logits", DTYPE_F32, tokens, layer->global_experts);
    const Tensor *bias = message_tensor(request->message, "selection_bias");
    batch.selection_bias = bias ? request_upload_input(request, bias) : NULL;
    Tensor y = {"y", dtype, 2, .shape = {shapes[stage->y][0], shapes[stage->y][1]}};
    if (stage->y != ROWS_NONE)
        y.data = batch.y = moecheck_allocate(request, "y", tensor_bytes(&y));
    return request->state == REQUEST_OPEN && session->subject.run(session->subject.state, request, layer, &batch) &&
           return_outputs(session, request, y);
}

static bool answer_reduce(const Session *session, MoecheckRequest *request) {
    if (!session->subject.reduce)
        return moecheck_decline(request, "%s has no all-reduce", session->subject.name);
    Error error = {"codec is missing"};
    const char *codec = message_get(request->message, "codec");
    const size_t any[] = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
    const Tensor *parts = codec ? message_expect(request->message, "parts", DTYPE_BF16, 3, any, &error) : NULL;
    if (!parts)
        return refuse(request, &error);
    size_t ranks = parts->shape[0], tokens = parts->shape[1], hidden = parts->shape[2];
    if (!ranks || MAX(ranks, MAX(tokens, hidden)) > INT_MAX)
        return moecheck_decline(request, "cannot reduce %zu parts of %zu by %zu", ranks, tokens, hidden);
    MoecheckReduce reduce = {.codec = codec, .ranks = (int)ranks, .tokens = (int)tokens, .hidden = (int)hidden};
    reduce.parts = request_upload_input(request, parts);
    reduce.y = moecheck_allocate(request, "y", tokens * hidden * sizeof *reduce.y);
    return request->state == REQUEST_OPEN && session->subject.reduce(session->subject.state, request, &reduce) &&
           return_outputs(session, request, (Tensor){"y", DTYPE_BF16, 2, {tokens, hidden}, reduce.y, NULL});
}

static bool dispatch(Session *session, MoecheckRequest *request, Message *message) {
    const char *op = message_get(message, "op");
    if (!op)
        return moecheck_fail(request, "protocol", "the request has no op");
    message_set(&request->reply, "op", "%s", strcmp(op, "load") ? "result" : "ready");
    if (!strcmp(op, "load"))
        return answer_load(session, request, message);
    if (!strcmp(op, "run"))
        return answer_run(session, request);
    if (!strcmp(op, "reduce"))
        return answer_reduce(session, request);
    return moecheck_decline(request, "unknown op '%s'", op);
}

void session_answer(Session *session, Message *message, Message *reply) {
    MoecheckRequest request = {.message = message, .load = &session->load, .buffers = &session->call_buffers};
    bool done = dispatch(session, &request, message);
    buffers_free(&session->call_buffers);
    if (done) {
        *reply = request.reply;
        return;
    }
    moecheck_fail(&request, NULL, "the kernel failed and gave no reason");
    message_free(&request.reply);
    message_set(reply, "op", "%s", request.state == REQUEST_DECLINED ? "unsupported" : "error");
    message_set(reply, "message", "%s", request.why.message);
    if (request.cause[0])
        message_set(reply, "cause", "%s", request.cause);
}
