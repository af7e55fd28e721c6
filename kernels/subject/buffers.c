#include "kernels/subject/buffers.h"

#include "base/numeric.h"
#include "kernels/emulator/interface.h"

#include <dlfcn.h>
#include <string.h>

/* NaN in every floating-point format of the protocol, and -1 as an index. */
enum { POISON = 0xFF };

typedef struct Buffer {
    struct Buffer *older;
    const char *name;
    uint8_t *data;
    size_t bytes;
    const uint8_t *original; /* NULL unless watched */
} Buffer;

static const char *initialise(const Buffers *buffers, const Buffer *buffer, const void *content) {
    const MoecheckMemory *memory = buffers->memory;
    size_t guard = buffers->guard_bytes;
    if (!content)
        return memory->fill(buffer->data - guard, POISON, buffer->bytes + 2 * guard);
    const char *reason = memory->fill(buffer->data - guard, POISON, guard);
    reason = reason ? reason : memory->fill(buffer->data + buffer->bytes, POISON, guard);
    return reason ? reason : memory->upload(buffer->data, content, buffer->bytes);
}

/* The emulator would take the guard bands for part of the buffer. */
static void name_for_emulator(const Buffer *buffer) {
    EmulatorNameBuffer *name_buffer;
    *(void **)&name_buffer = dlsym(RTLD_DEFAULT, EMULATOR_NAME_BUFFER);
    if (name_buffer)
        name_buffer(buffer->data, buffer->bytes, buffer->name);
}

void *buffers_add(Buffers *buffers, const char *name, const void *content, size_t bytes, bool watch, Error *error) {
    Buffer *buffer = ARENA_NEW(&buffers->arena, Buffer, 1);
    const char *own_name = arena_strdup(&buffers->arena, name);
    void *start = NULL;
    const char *reason = !buffer || !own_name || bytes > SIZE_MAX / 2
                             ? "out of memory"
                             : buffers->memory->allocate(&start, MAX(bytes + 2 * buffers->guard_bytes, 1));
    if (!reason) {
        *buffer =
            (Buffer){buffers->newest, own_name, (uint8_t *)start + buffers->guard_bytes, bytes, watch ? content : NULL};
        buffers->newest = buffer;
        name_for_emulator(buffer);
        reason = initialise(buffers, buffer, content);
    }
    if (!reason)
        return buffer->data;
    error_format(error, "cannot allocate %zu bytes for %s: %s", bytes, name, reason);
    return NULL;
}

typedef struct {
    size_t count, first, last;
    const char *unreadable;
} Changes;

/* Compares device bytes with `original`, or with poison if that is NULL. */
static Changes find_changes(const MoecheckMemory *memory, const uint8_t *device, const uint8_t *original,
                            size_t bytes) {
    enum { CHUNK = 1 << 18 };
    static uint8_t seen[CHUNK];
    Changes changes = {0};
    for (size_t start = 0; start < bytes; start += CHUNK) {
        size_t length = MIN(bytes - start, CHUNK);
        if ((changes.unreadable = memory->download(seen, device + start, length)))
            break;
        if (original ? !memcmp(seen, original + start, length)
                     : seen[0] == POISON && !memcmp(seen, seen + 1, length - 1))
            continue;
        for (size_t i = start; i < start + length; i++)
            if (seen[i - start] != (original ? original[i] : POISON)) {
                changes.first = changes.count++ ? changes.first : i;
                changes.last = i;
            }
    }
    return changes;
}

static BuffersState check_buffer(const Buffers *buffers, const Buffer *buffer, Error *error) {
    size_t guard = buffers->guard_bytes;
    Changes after = find_changes(buffers->memory, buffer->data + buffer->bytes, NULL, guard);
    Changes before = find_changes(buffers->memory, buffer->data - guard, NULL, guard);
    Changes inside =
        find_changes(buffers->memory, buffer->data, buffer->original, buffer->original ? buffer->bytes : 0);
    const char *unreadable = after.unreadable ? after.unreadable : before.unreadable;
    unreadable = unreadable ? unreadable : inside.unreadable;
    if (unreadable) {
        error_format(error, "cannot read %s back: %s", buffer->name, unreadable);
        return BUFFERS_UNREADABLE;
    }
    if (after.count)
        error_format(error, "the kernel wrote up to %zu bytes past the end of %s (%zu bytes)", after.last + 1,
                     buffer->name, buffer->bytes);
    else if (before.count)
        error_format(error, "the kernel wrote up to %zu bytes before the start of %s", guard - before.first,
                     buffer->name);
    else if (inside.count)
        error_format(error, "the kernel changed its input %s between bytes %zu and %zu", buffer->name, inside.first,
                     inside.last);
    else
        return BUFFERS_INTACT;
    /* A layer's buffers outlive the call, and the next one is not to blame. */
    buffers->memory->fill(buffer->data - guard, POISON, guard);
    buffers->memory->fill(buffer->data + buffer->bytes, POISON, guard);
    return BUFFERS_DAMAGED;
}

BuffersState buffers_check(const Buffers *buffers, Error *error) {
    BuffersState state = BUFFERS_INTACT;
    for (const Buffer *buffer = buffers->newest; buffer && state == BUFFERS_INTACT; buffer = buffer->older)
        state = check_buffer(buffers, buffer, error);
    return state;
}

void buffers_free(Buffers *buffers) {
    for (const Buffer *buffer = buffers->newest; buffer; buffer = buffer->older)
        buffers->memory->release(buffer->data - buffers->guard_bytes);
    buffers->newest = NULL;
    arena_free(&buffers->arena);
}
