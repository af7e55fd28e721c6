/* Safetensors blobs, which are also the protocol's messages, and a subject's reading of `load`. */
#include "base/message/message.h"
#include "kernels/subject/load.h"
#include "tests/fuzz/support.h"

enum { MAX_DATA_BYTES = 1 << 20 };

typedef struct {
    const char *at, *end;
} Span;

static bool read_span(void *context, void *bytes, size_t count, Error *error) {
    Span *span = context;
    if (count > (size_t)(span->end - span->at))
        return FAIL(error, "end of input");
    if (count)
        memcpy(bytes, span->at, count);
    span->at += count;
    return true;
}

static bool write_text(void *context, const void *bytes, size_t count, Error *error) {
    (void)error;
    if (count)
        text_append(context, bytes, count);
    return true;
}

static bool read_blob(Message *message, const char *bytes, size_t count) {
    Error error = {""};
    bool ok = message_read(message, &(ByteSource){read_span, &(Span){bytes, bytes + count}}, MAX_DATA_BYTES, &error);
    REQUIRE(ok || *error.message);
    return ok;
}

static void check_round_trip(const Message *message) {
    Message again = {0};
    Text written = {0};
    Error error;
    for (size_t i = 0; i < message->tensor_count; i++)
        if (message->tensors[i].dtype == DTYPE_OTHER)
            return;
    REQUIRE(message_write(message, &(ByteSink){write_text, &written}, &error));
    REQUIRE(read_blob(&again, written.data, written.length) && again.tensor_count == message->tensor_count);
    for (size_t i = 0; i < message->tensor_count; i++) {
        const Tensor *tensor = &message->tensors[i], *copy = message_tensor(&again, tensor->name);
        REQUIRE(copy && tensor_bytes(copy) == tensor_bytes(tensor));
        REQUIRE(!tensor_bytes(copy) || !memcmp(copy->data, tensor->data, tensor_bytes(copy)));
    }
    message_free(&again);
    text_free(&written);
}

static void check_blob(const char *bytes, size_t count) {
    Message message = {0};
    MoecheckLayer layer;
    Error error;
    if (read_blob(&message, bytes, count)) {
        check_round_trip(&message);
        if (load_read(&layer, &message, &error))
            REQUIRE(load_drop_tensors(&layer, &message, &error));
    }
    message_free(&message);
}

/* Each input is tried as it is, and with its first line as the header, so that mutations keep the length right. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *bytes = (const char *)data, *newline = memchr(bytes, '\n', size);
    uint64_t header_bytes = newline ? (uint64_t)(newline + 1 - bytes) : size;
    Text framed = {0};
    text_append(&framed, (const char *)&header_bytes, sizeof header_bytes);
    text_append(&framed, bytes, size);
    check_blob(bytes, size);
    check_blob(framed.data, framed.length);
    text_free(&framed);
    return 0;
}
