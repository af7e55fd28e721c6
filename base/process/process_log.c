#include "base/process/process_log.h"

#include "base/numeric.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 16, CHUNKS_AT_ONCE = 16, QUOTED_BYTES = 400 };

void process_log_open(ProcessLog *log, const char *path) {
    log->file = path ? fopen(path, "ae") : NULL;
    log->tail_length = log->dropped = 0;
}

static void write_plainly(FILE *file, const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool control = iscntrl((unsigned char)bytes[i]) && bytes[i] != '\n' && bytes[i] != '\t';
        putc_unlocked(!control ? bytes[i] : bytes[i] == '\r' ? '\n' : '?', file);
    }
    fflush(file);
}

void process_log_append(ProcessLog *log, const char *bytes, size_t count) {
    size_t fitting = MIN(count, PROCESS_LOG_MAX_BYTES - log->written);
    if (log->file)
        write_plainly(log->file, bytes, fitting);
    log->written += fitting;
    log->dropped += count - fitting;

    size_t fresh = MIN(count, sizeof log->tail), kept = MIN(log->tail_length, sizeof log->tail - fresh);
    memmove(log->tail, log->tail + log->tail_length - kept, kept);
    memcpy(log->tail + kept, bytes + count - fresh, fresh);
    log->tail_length = kept + fresh;
}

void process_log_drain(ProcessLog *log, int *descriptor) {
    char chunk[CHUNK_BYTES];
    for (int i = 0; i < CHUNKS_AT_ONCE && *descriptor >= 0; i++) {
        ssize_t count = read(*descriptor, chunk, sizeof chunk);
        if (count < 0)
            return;
        process_log_append(log, chunk, (size_t)count);
        if (count == 0) {
            close(*descriptor);
            *descriptor = -1;
        }
    }
}

void process_log_forget_tail(ProcessLog *log) {
    log->tail_length = 0;
}

void process_log_quote(const ProcessLog *log, char *text, size_t size) {
    size_t end = log->tail_length, used = strlen(text);
    while (end && isspace((unsigned char)log->tail[end - 1]))
        end--;
    if (!end)
        return;
    size_t begin = end - MIN(end, QUOTED_BYTES);
    const char *line_end = begin ? memchr(log->tail + begin, '\n', end - begin) : NULL;
    if (line_end)
        begin = (size_t)(line_end + 1 - log->tail);
    snprintf(text + used, size - used, "; it last printed: %.*s", (int)(end - begin), log->tail + begin);
    make_printable(text);
}

void process_log_close(ProcessLog *log) {
    if (!log->file)
        return;
    if (log->dropped) {
        fprintf(log->file, "\n[the log is full: %zu bytes were left out, which ended with]\n", log->dropped);
        write_plainly(log->file, log->tail, log->tail_length);
    }
    fclose(log->file);
    log->file = NULL;
}
