#include "kernels/subject/buffers.h"

#include "base/numeric.h"
#include "kernels/emulator/interface.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NaN in every floating-point format of the protocol, and -1 as an index. */
enum { POISON = 0xFF };
enum { FENCED_ALIGNMENT = 16, FENCE_BYTES = 1 << 21 };

typedef struct Buffer {
    struct Buffer *older;
    const char *name;
    uint8_t *data;
    size_t bytes;
    const uint8_t *original; /* NULL unless watched */
    size_t guard_after;
    uint8_t *pages; /* on the host, before the fence; NULL unless it has one */
    size_t page_bytes;
} Buffer;

static const char *initialise(const Buffers *buffers, const Buffer *buffer, const void *content) {
    const MoecheckMemory *memory = buffers->memory;
    size_t guard = buffers->guard_bytes;
    if (buffer->pages) {
        uint8_t *data = buffer->pages + buffer->page_bytes - buffer->guard_after - buffer->bytes;
        memset(buffer->pages, POISON, buffer->page_bytes);
        memcpy(data, content, buffer->bytes);
        return NULL;
    }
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

static const char *place_between_guards(const Buffers *buffers, Buffer *buffer) {
    void *start = NULL;
    const char *reason = buffers->memory->allocate(&start, MAX(buffer->bytes + 2 * buffers->guard_bytes, 1));
    buffer->data = reason ? NULL : (uint8_t *)start + buffers->guard_bytes;
    buffer->guard_after = buffers->guard_bytes;
    return reason;
}

static const char *place_at_fence(const Buffers *buffers, Buffer *buffer) {
    size_t aligned = ROUND_UP(buffer->bytes, FENCED_ALIGNMENT), page = (size_t)getpagesize();
    buffer->guard_after = aligned - buffer->bytes;
    buffer->page_bytes = ROUND_UP(MAX(buffers->guard_bytes + aligned, 1), page);
    buffer->pages = mmap(NULL, buffer->page_bytes + FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer->pages == MAP_FAILED)
        return strerror(errno);
    void *start = NULL;
    const char *reason = mprotect(buffer->pages, buffer->page_bytes, PROT_READ | PROT_WRITE) != 0
                             ? strerror(errno)
                             : buffers->memory->share(&start, buffer->pages, buffer->page_bytes);
    if (reason)
        munmap(buffer->pages, buffer->page_bytes + FENCE_BYTES);
    buffer->data = reason ? NULL : (uint8_t *)start + buffer->page_bytes - aligned;
    return reason;
}

void *buffers_add(Buffers *buffers, const char *name, const void *content, size_t bytes, bool watch, Error *error) {
    Buffer *buffer = ARENA_NEW(&buffers->arena, Buffer, 1);
    const char *own_name = arena_strdup(&buffers->arena, name), *reason = "out of memory";
    if (buffer && own_name && bytes <= SIZE_MAX / 2) {
        *buffer = (Buffer){buffers->newest, own_name, .bytes = bytes, .original = watch ? content : NULL};
        reason = (buffers->fences_inputs && content ? place_at_fence : place_between_guards)(buffers, buffer);
    }
    if (!reason) {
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
    Changes after = find_changes(buffers->memory, buffer->data + buffer->bytes, NULL, buffer->guard_after);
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
    buffers->memory->fill(buffer->data + buffer->bytes, POISON, buffer->guard_after);
    return BUFFERS_DAMAGED;
}

BuffersState buffers_check(const Buffers *buffers, Error *error) {
    BuffersState state = BUFFERS_INTACT;
    for (const Buffer *buffer = buffers->newest; buffer && state == BUFFERS_INTACT; buffer = buffer->older)
        state = check_buffer(buffers, buffer, error);
    return state;
}

void buffers_free(Buffers *buffers) {
    for (const Buffer *buffer = buffers->newest; buffer; buffer = buffer->older) {
        if (buffer->pages) {
            buffers->memory->unshare(buffer->pages);
            munmap(buffer->pages, buffer->page_bytes + FENCE_BYTES);
        } else {
            buffers->memory->release(buffer->data - buffers->guard_bytes);
        }
    }
    buffers->newest = NULL;
    arena_free(&buffers->arena);
}
