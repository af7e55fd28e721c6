#include "base/files.h"
#include "base/message/message.h"

#include <endian.h>
#include <errno.h>
#include <jansson.h>
#include <string.h>

static bool add_metadata(json_t *header, const Message *message, Error *error) {
    if (!message->metadata_count)
        return true;
    json_t *metadata = json_object();
    if (json_object_set_new(header, "__metadata__", metadata) != 0)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < message->metadata_count; i++)
        if (json_object_set_new(metadata, message->metadata[i].key, json_string(message->metadata[i].value)) != 0)
            return FAIL(error, "'%s' is not UTF-8 text", message->metadata[i].key);
    return true;
}

static bool add_tensors(json_t *header, const Message *message, Error *error) {
    json_int_t offset = 0;
    for (size_t i = 0; i < message->tensor_count; i++) {
        const Tensor *tensor = &message->tensors[i];
        if (tensor->dtype == DTYPE_OTHER || json_object_get(header, tensor->name))
            return FAIL(error, "tensor '%s' is given twice or has no type that can be written", tensor->name);
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            json_array_append_new(shape, json_integer((json_int_t)tensor->shape[axis]));
        bool whole = json_array_size(shape) == (size_t)tensor->rank;
        json_int_t end = offset + (json_int_t)tensor_bytes(tensor);
        json_t *entry = json_pack("{s:s,s:o,s:[II]}", "dtype", dtype_name(tensor->dtype), "shape", shape,
                                  "data_offsets", offset, end);
        if (json_object_set_new(header, tensor->name, entry) != 0 || !whole)
            return FAIL(error, "cannot describe tensor '%s'", tensor->name);
        offset = end;
    }
    return true;
}

static int append_json(const char *bytes, size_t count, void *text) {
    text_append(text, bytes, count);
    return 0;
}

/* The length, then the JSON, padded so that the data starts on a multiple of 8. */
static bool format_header(const Message *message, Text *text, Error *error) {
    json_t *header = json_object();
    uint64_t length = 0;
    text_append(text, (const char *)&length, sizeof length);
    bool ok = add_metadata(header, message, error) && add_tensors(header, message, error) &&
              (json_dump_callback(header, append_json, text, JSON_COMPACT) == 0 || FAIL_NO_MEMORY(error));
    json_decref(header);
    text_append(text, "       ", -text->length % 8);
    if (!ok)
        return false;
    if (text->failed || message->arena.failed)
        return FAIL_NO_MEMORY(error);
    length = htole64(text->length - sizeof length);
    memcpy(text->data, &length, sizeof length);
    return true;
}

bool message_write(const Message *message, const ByteSink *sink, Error *error) {
    Text header = {0};
    bool ok = format_header(message, &header, error) && sink->write(sink->context, header.data, header.length, error);
    text_free(&header);
    for (size_t i = 0; ok && i < message->tensor_count; i++) {
        const Tensor *tensor = &message->tensors[i];
        if (tensor->produce)
            ok = tensor->produce(tensor, sink, error);
        else if (tensor_bytes(tensor))
            ok = sink->write(sink->context, tensor->data, tensor_bytes(tensor), error);
    }
    return ok;
}

static bool write_stream(void *stream, const void *bytes, size_t count, Error *error) {
    return fwrite(bytes, 1, count, stream) == count || FAIL(error, "%s", strerror(errno));
}

bool message_save(const Message *message, const char *path, Error *error) {
    StagedFile file;
    if (!staged_file_open(&file, path, error))
        return false;
    if (message_write(message, &(ByteSink){write_stream, file.stream}, error))
        return staged_file_commit(&file, error);
    staged_file_discard(&file);
    return FAIL_WITHIN(error, "cannot write %s", path);
}
