#include "base/message/message.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const struct {
    const char *name;
    size_t size;
} DTYPES[] = {
    [DTYPE_U8] = {"U8", 1},           [DTYPE_I8] = {"I8", 1},           [DTYPE_I32] = {"I32", 4},
    [DTYPE_I64] = {"I64", 8},         [DTYPE_F8_E4M3] = {"F8_E4M3", 1}, [DTYPE_F8_E4M3FNUZ] = {"F8_E4M3FNUZ", 1},
    [DTYPE_F8_E8M0] = {"F8_E8M0", 1}, [DTYPE_F16] = {"F16", 2},         [DTYPE_BF16] = {"BF16", 2},
    [DTYPE_F32] = {"F32", 4},         [DTYPE_F64] = {"F64", 8},         [DTYPE_OTHER] = {"an unsupported type", 0},
};

const char *dtype_name(DType dtype) {
    return DTYPES[dtype].name;
}

size_t dtype_size(DType dtype) {
    return DTYPES[dtype].size;
}

size_t tensor_elements(const Tensor *tensor) {
    size_t elements = 1;
    for (int i = 0; i < tensor->rank; i++)
        elements *= tensor->shape[i];
    return elements;
}

size_t tensor_bytes(const Tensor *tensor) {
    return tensor_elements(tensor) * dtype_size(tensor->dtype);
}

static KeyValue *find_entry(const Message *message, const char *key) {
    for (size_t i = 0; i < message->metadata_count; i++)
        if (strcmp(message->metadata[i].key, key) == 0)
            return &message->metadata[i];
    return NULL;
}

void message_set(Message *message, const char *key, const char *format, ...) {
    char *formatted = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (length < 0) {
        message->arena.failed = true;
        return;
    }
    KeyValue entry = {arena_strdup(&message->arena, key), arena_strdup(&message->arena, formatted)};
    free(formatted);
    KeyValue *entries = arena_grow(&message->arena, message->metadata, message->metadata_count, sizeof entry);
    if (message->arena.failed)
        return;
    message->metadata = entries;
    KeyValue *existing = find_entry(message, key);
    *(existing ? existing : &entries[message->metadata_count++]) = entry;
}

void message_add(Message *message, Tensor tensor) {
    tensor.name = arena_strdup(&message->arena, tensor.name);
    Tensor *tensors = arena_grow(&message->arena, message->tensors, message->tensor_count, sizeof tensor);
    if (message->arena.failed)
        return;
    message->tensors = tensors;
    tensors[message->tensor_count++] = tensor;
}

const char *message_get(const Message *message, const char *key) {
    const KeyValue *entry = find_entry(message, key);
    return entry ? entry->value : NULL;
}

const Tensor *message_tensor(const Message *message, const char *name) {
    for (size_t i = 0; i < message->tensor_count; i++)
        if (strcmp(message->tensors[i].name, name) == 0)
            return &message->tensors[i];
    return NULL;
}

static void describe(Text *text, DType dtype, int rank, const size_t *shape) {
    text_printf(text, "%s [", dtype_name(dtype));
    for (int i = 0; i < rank; i++) {
        text_printf(text, "%s", i ? "," : "");
        if (shape[i] == SIZE_MAX)
            text_printf(text, "any");
        else
            text_printf(text, "%zu", shape[i]);
    }
    text_printf(text, "]");
}

const Tensor *message_expect(const Message *message, const char *name, DType dtype, int rank, const size_t *shape,
                             Error *error) {
    const Tensor *tensor = message_tensor(message, name);
    bool matches = tensor && tensor->dtype == dtype && tensor->rank == rank;
    for (int i = 0; matches && i < rank; i++)
        matches = shape[i] == SIZE_MAX || shape[i] == tensor->shape[i];
    if (matches)
        return tensor;
    Text text = {0};
    if (tensor)
        describe(&text, tensor->dtype, tensor->rank, tensor->shape);
    text_printf(&text, "%s; expected ", tensor ? "" : "missing");
    describe(&text, dtype, rank, shape);
    error_format(error, "tensor '%s' is %s", name, text_string(&text));
    text_free(&text);
    return NULL;
}

void message_free(Message *message) {
    if (message->mapping)
        munmap(message->mapping, message->mapping_bytes);
    arena_free(&message->arena);
    *message = (Message){0};
}
