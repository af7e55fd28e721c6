/* One safetensors blob: string metadata and named tensors. It is both a tensor file and a protocol message.
 * Start from {0}. Strings are copied in; tensor data is borrowed unless the message was read.
 * Free a message even if reading it failed. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef enum {
    DTYPE_U8,
    DTYPE_I8,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_F8_E4M3,
    DTYPE_F8_E4M3FNUZ,
    DTYPE_F8_E8M0,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_OTHER /* read, so that it can be ignored, but never written */
} DType;
const char *dtype_name(DType dtype);
size_t dtype_size(DType dtype);

/* A tensor of higher rank is read as DTYPE_OTHER. Jansson limits the header's nesting, to 2048 levels. */
enum { TENSOR_MAX_RANK = 8, MESSAGE_MAX_HEADER_BYTES = 1 << 20, MESSAGE_MAX_FILE_HEADER_BYTES = 100000000 };

/* Where bytes go to and come from. Each moves exactly `count` bytes or fails. */
typedef struct {
    bool (*write)(void *context, const void *bytes, size_t count, Error *error);
    void *context;
} ByteSink;
typedef struct {
    bool (*read)(void *context, void *bytes, size_t count, Error *error);
    void *context;
} ByteSource;

typedef struct Tensor {
    const char *name;
    DType dtype;
    int rank;
    size_t shape[TENSOR_MAX_RANK];
    const void *data; /* row-major. Aligned for its type after message_read; maybe not after message_map */
    /* If set, message_write calls this in place of reading `data`, so that a tensor need not fit in memory. */
    bool (*produce)(const struct Tensor *tensor, const ByteSink *sink, Error *error);
} Tensor;
size_t tensor_elements(const Tensor *tensor);
size_t tensor_bytes(const Tensor *tensor);

typedef struct {
    const char *key, *value;
} KeyValue;

typedef struct {
    KeyValue *metadata;
    size_t metadata_count;
    Tensor *tensors;
    size_t tensor_count;
    Arena arena;
    void *mapping;
    size_t mapping_bytes;
} Message;

/* Setting a key again replaces its value. Running out of memory in these two is reported by message_write. */
void message_set(Message *message, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
void message_add(Message *message, Tensor tensor);

/* NULL if absent. */
const char *message_get(const Message *message, const char *key);
const Tensor *message_tensor(const Message *message, const char *name);
/* The tensor, or an error that gives the type and shape found and wanted. A size of SIZE_MAX matches any. */
const Tensor *message_expect(const Message *message, const char *name, DType dtype, int rank, const size_t *shape,
                             Error *error);

bool message_write(const Message *message, const ByteSink *sink, Error *error);
/* Refuses, before allocating, a message with more than `max_data_bytes` of tensor data. */
bool message_read(Message *message, const ByteSource *source, size_t max_data_bytes, Error *error);
/* Writes a file whole or not at all. */
bool message_save(const Message *message, const char *path, Error *error);
/* Maps a file into memory. Errors name the file. */
bool message_map(Message *message, const char *path, Error *error);
/* Like message_map, but copies, so that every tensor is aligned. */
bool message_load(Message *message, const char *path, Error *error);
void message_free(Message *message);
