#include "base/message/message.h"
#include "base/numeric.h"
#include "base/text.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LENGTH_BYTES = 8 };

/* Where a tensor's bytes lie, counted from the end of the header. */
typedef struct {
    Tensor *tensor;
    size_t begin, end;
} Extent;

typedef struct {
    Extent *extents; /* those that are not empty, in order */
    size_t count, data_bytes;
} DataLayout;

static bool decode_length(const void *bytes, size_t limit, size_t *length, Error *error) {
    uint64_t stored;
    memcpy(&stored, bytes, sizeof stored);
    *length = le64toh(stored);
    if (*length >= 2 && *length <= limit)
        return true;
    char start[LENGTH_BYTES + 1] = {0};
    memcpy(start, bytes, LENGTH_BYTES);
    if (strcmp(start, "version ") == 0)
        return FAIL(error, "not safetensors but text, perhaps a Git LFS pointer that was never downloaded");
    make_printable(start);
    return FAIL(error, "not safetensors: it begins '%s', which is a header length of %zu bytes; the limit is %zu",
                start, *length, limit);
}

static bool read_size(const json_t *value, size_t *size) {
    *size = (size_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static DType dtype_named(const char *name) {
    int dtype = 0;
    while (dtype < DTYPE_OTHER && strcmp(dtype_name((DType)dtype), name) != 0)
        dtype++;
    return (DType)dtype;
}

static bool parse_shape(const json_t *shape, Tensor *tensor, Error *error) {
    if (!json_is_array(shape))
        return FAIL(error, "'shape' is not a list");
    size_t product = sizeof(double); /* zeros are left out, so that no part of the shape can overflow either */
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        size_t size;
        if (!read_size(json_array_get(shape, axis), &size))
            return FAIL(error, "'shape' must hold whole numbers");
        if (__builtin_mul_overflow(product, MAX(size, 1), &product))
            return FAIL(error, "'shape' is too large");
        if (axis < TENSOR_MAX_RANK)
            tensor->shape[tensor->rank++] = size;
        else
            tensor->dtype = DTYPE_OTHER;
    }
    return true;
}

static bool parse_tensor(const json_t *entry, Extent *extent, Error *error) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!dtype)
        return FAIL(error, "it has no 'dtype'");
    Tensor *tensor = extent->tensor;
    tensor->dtype = dtype_named(dtype);
    if (!parse_shape(json_object_get(entry, "shape"), tensor, error))
        return false;
    /* F4's shape counts values. Everything here takes them as bytes, two in each. */
    if (strcmp(dtype, "F4") == 0 && tensor->rank && tensor->rank < TENSOR_MAX_RANK &&
        tensor->shape[tensor->rank - 1] % 2 == 0) {
        tensor->dtype = DTYPE_U8;
        tensor->shape[tensor->rank - 1] /= 2;
    }
    const json_t *offsets = json_object_get(entry, "data_offsets");
    if (json_array_size(offsets) != 2 || !read_size(json_array_get(offsets, 0), &extent->begin) ||
        !read_size(json_array_get(offsets, 1), &extent->end) || extent->end < extent->begin)
        return FAIL(error, "'data_offsets' must be two whole numbers in order");
    if (tensor->dtype != DTYPE_OTHER && extent->end - extent->begin != tensor_bytes(tensor))
        return FAIL(error, "its shape needs %zu bytes but its offsets span %zu", tensor_bytes(tensor),
                    extent->end - extent->begin);
    return true;
}

static bool parse_metadata(Message *message, json_t *metadata, Error *error) {
    if (!metadata || json_is_null(metadata))
        return true;
    if (!json_is_object(metadata))
        return FAIL(error, "'__metadata__' is not an object");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return FAIL(error, "metadata '%.100s' is not a string", key);
        KeyValue entry = {arena_strdup(&message->arena, key), arena_strdup(&message->arena, json_string_value(value))};
        KeyValue *entries = arena_grow(&message->arena, message->metadata, message->metadata_count, sizeof entry);
        if (message->arena.failed)
            return FAIL_NO_MEMORY(error);
        message->metadata = entries;
        entries[message->metadata_count++] = entry;
    }
    return true;
}

static int compare_extents(const void *a, const void *b) {
    size_t first = ((const Extent *)a)->begin, second = ((const Extent *)b)->begin;
    return (first > second) - (first < second);
}

static bool parse_tensors(Message *message, json_t *header, DataLayout *layout, Error *error) {
    size_t count = json_object_size(header);
    message->tensors = ARENA_NEW(&message->arena, Tensor, 2 * count + 8); /* the room that arena_grow assumes */
    layout->extents = ARENA_NEW(&message->arena, Extent, count);
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        const char *copy = arena_strdup(&message->arena, name);
        if (message->arena.failed)
            break;
        Extent extent = {.tensor = &message->tensors[message->tensor_count++]};
        *extent.tensor = (Tensor){.name = copy, .data = layout->extents}; /* so that an empty tensor is not NULL */
        if (!parse_tensor(entry, &extent, error))
            return FAIL_WITHIN(error, "tensor '%.200s'", name);
        layout->data_bytes = MAX(layout->data_bytes, extent.end);
        if (extent.end > extent.begin)
            layout->extents[layout->count++] = extent;
    }
    if (message->arena.failed)
        return FAIL_NO_MEMORY(error);
    qsort(layout->extents, layout->count, sizeof(Extent), compare_extents);
    for (size_t i = 1; i < layout->count; i++)
        if (layout->extents[i].begin < layout->extents[i - 1].end)
            return FAIL(error, "tensors '%.200s' and '%.200s' overlap", layout->extents[i - 1].tensor->name,
                        layout->extents[i].tensor->name);
    return true;
}

static bool parse_header(Message *message, const char *json, size_t length, DataLayout *layout, Error *error) {
    json_error_t problem;
    json_t *header = json_loadb(json, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    bool ok = header || FAIL(error, "the header is not JSON: %s, at byte %d", problem.text, problem.position);
    ok = ok && (json_is_object(header) || FAIL(error, "the header is not a JSON object")) &&
         parse_metadata(message, json_object_get(header, "__metadata__"), error) &&
         parse_tensors(message, header, layout, error);
    json_decref(header);
    if (!ok)
        make_printable(error->message);
    return ok;
}

static bool read_header(Message *message, const ByteSource *source, DataLayout *layout, Error *error) {
    char prefix[LENGTH_BYTES];
    size_t length;
    if (!source->read(source->context, prefix, sizeof prefix, error) ||
        !decode_length(prefix, MESSAGE_MAX_HEADER_BYTES, &length, error))
        return false;
    char *json = malloc(length);
    if (!json)
        return FAIL_NO_MEMORY(error);
    bool ok = source->read(source->context, json, length, error) && parse_header(message, json, length, layout, error);
    free(json);
    return ok;
}

static bool skip(const ByteSource *source, size_t count, Error *error) {
    char unused[4096];
    for (; count; count -= MIN(count, sizeof unused))
        if (!source->read(source->context, unused, MIN(count, sizeof unused), error))
            return false;
    return true;
}

bool message_read(Message *message, const ByteSource *source, size_t max_data_bytes, Error *error) {
    DataLayout layout = {0};
    if (!read_header(message, source, &layout, error))
        return false;
    if (layout.data_bytes > max_data_bytes)
        return FAIL(error, "the message has %zu bytes of tensors; the limit is %zu", layout.data_bytes, max_data_bytes);
    size_t position = 0;
    for (size_t i = 0; i < layout.count; i++) {
        const Extent *extent = &layout.extents[i];
        void *data = arena_alloc(&message->arena, extent->end - extent->begin, 1);
        if (!data)
            return FAIL_NO_MEMORY(error);
        if (!skip(source, extent->begin - position, error) ||
            !source->read(source->context, data, extent->end - extent->begin, error))
            return false;
        extent->tensor->data = data;
        position = extent->end;
    }
    return skip(source, layout.data_bytes - position, error);
}

static bool map_descriptor(Message *message, int descriptor, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return FAIL(error, "not a regular file");
    if (status.st_size < LENGTH_BYTES)
        return FAIL(error, "truncated: it has only %d bytes", (int)status.st_size);
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED)
        return FAIL(error, "cannot map it: %s", strerror(errno));
    message->mapping = mapping;
    message->mapping_bytes = (size_t)status.st_size;
    return true;
}

static bool parse_mapping(Message *message, Error *error) {
    const char *json = (const char *)message->mapping + LENGTH_BYTES;
    size_t length, available = message->mapping_bytes - LENGTH_BYTES;
    DataLayout layout = {0};
    if (!decode_length(message->mapping, MESSAGE_MAX_FILE_HEADER_BYTES, &length, error))
        return false;
    if (length > available)
        return FAIL(error, "truncated: it ends within its header of %zu bytes", length);
    if (!parse_header(message, json, length, &layout, error))
        return false;
    if (layout.data_bytes > available - length)
        return FAIL(error, "truncated: its tensors need %zu bytes and it holds %zu", layout.data_bytes,
                    available - length);
    for (size_t i = 0; i < layout.count; i++)
        layout.extents[i].tensor->data = json + length + layout.extents[i].begin;
    return true;
}

bool message_map(Message *message, const char *path, Error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a named pipe would wait */
    if (descriptor < 0)
        return FAIL(error, "cannot read %s: %s", path, strerror(errno));
    bool ok = map_descriptor(message, descriptor, error) && parse_mapping(message, error);
    close(descriptor);
    return ok || FAIL_WITHIN(error, "%s", path);
}

bool message_load(Message *message, const char *path, Error *error) {
    if (!message_map(message, path, error))
        return false;
    for (size_t i = 0; i < message->tensor_count; i++) {
        Tensor *tensor = &message->tensors[i];
        tensor->data = arena_copy(&message->arena, tensor->data, tensor_bytes(tensor));
    }
    munmap(message->mapping, message->mapping_bytes);
    message->mapping = NULL;
    return !message->arena.failed || FAIL(error, "%s: out of memory", path);
}
