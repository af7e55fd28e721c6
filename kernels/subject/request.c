#include "kernels/subject/request.h"

#include "base/text.h"

#include <stdarg.h>
#include <string.h>

static void *add_buffer(MoecheckRequest *request, const char *name, const void *content, size_t bytes, bool watch) {
    Error error;
    void *device = buffers_add(request->buffers, name, content, bytes, watch, &error);
    if (!device)
        moecheck_fail(request, NULL, "%s", error.message);
    return device;
}

void *moecheck_allocate(MoecheckRequest *request, const char *name, size_t bytes) {
    return add_buffer(request, name, NULL, bytes, false);
}

void *moecheck_output(MoecheckRequest *request, const char *name, const char *dtype, size_t rows, size_t columns) {
    Tensor tensor = {name, .rank = 2, .shape = {rows, columns}};
    while (tensor.dtype < DTYPE_OTHER && strcmp(dtype_name(tensor.dtype), dtype) != 0)
        tensor.dtype++;
    if (tensor.dtype == DTYPE_OTHER) {
        moecheck_fail(request, NULL, "%s cannot have the type '%s'", name, dtype);
        return NULL;
    }
    void *device = moecheck_allocate(request, name, tensor_bytes(&tensor));
    tensor.data = device;
    message_add(&request->reply, tensor);
    return device;
}

static bool is_layer_tensor(const Message *load, const void *host) {
    for (size_t i = 0; i < load->tensor_count; i++)
        if (load->tensors[i].data == host)
            return true;
    return false;
}

const void *moecheck_upload(MoecheckRequest *request, const char *name, const void *host, size_t bytes) {
    /* Without a device, a second copy of the weights would only double the memory that a layer takes. */
    if (request->buffers->memory == &HOST_MEMORY && !request->buffers->fences_inputs &&
        is_layer_tensor(request->load, host))
        return host;
    return add_buffer(request, name, host, bytes, false);
}

const void *request_upload_input(MoecheckRequest *request, const Tensor *tensor) {
    return add_buffer(request, tensor->name, tensor->data, tensor_bytes(tensor), true);
}

/* JSON holds only UTF-8, and a reply that cannot be written would end the subject. */
static void format_printable(Error *text, const char *format, va_list arguments) {
    vsnprintf(text->message, sizeof text->message, format, arguments);
    make_printable(text->message);
}

void moecheck_reply(MoecheckRequest *request, const char *key, const char *format, ...) {
    Error value;
    va_list arguments;
    va_start(arguments, format);
    format_printable(&value, format, arguments);
    va_end(arguments);
    message_set(&request->reply, key, "%s", value.message);
}

bool moecheck_decline(MoecheckRequest *request, const char *format, ...) {
    if (request->state != REQUEST_OPEN)
        return false;
    request->state = REQUEST_DECLINED;
    va_list arguments;
    va_start(arguments, format);
    format_printable(&request->why, format, arguments);
    va_end(arguments);
    return false;
}

bool moecheck_fail(MoecheckRequest *request, const char *cause, const char *format, ...) {
    if (request->state != REQUEST_OPEN)
        return false;
    request->state = REQUEST_FAILED;
    snprintf(request->cause, sizeof request->cause, "%s", cause ? cause : "");
    va_list arguments;
    va_start(arguments, format);
    format_printable(&request->why, format, arguments);
    va_end(arguments);
    return false;
}

const char *moecheck_option(const MoecheckRequest *request, const char *key) {
    char name[256];
    snprintf(name, sizeof name, "opt.%s", key);
    return moecheck_metadata(request, name);
}

const char *moecheck_metadata(const MoecheckRequest *request, const char *key) {
    const char *value = message_get(request->message, key);
    return value ? value : message_get(request->load, key);
}
