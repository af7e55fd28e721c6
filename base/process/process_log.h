/* What a process prints, kept in a file of bounded size and without control characters. Start from {0}. A log that
 * cannot be written is not an error: its end is still remembered. */
#pragma once

#include "base/text.h"

enum { PROCESS_LOG_MAX_BYTES = 16 << 20, PROCESS_LOG_TAIL_BYTES = 4096 };

typedef struct {
    FILE *file;
    size_t written, dropped;
    char tail[PROCESS_LOG_TAIL_BYTES];
    size_t tail_length;
} ProcessLog;

/* Appends to `path`; NULL keeps only the end. A log may be opened again, and the bound covers all its uses. */
void process_log_open(ProcessLog *log, const char *path);
void process_log_append(ProcessLog *log, const char *bytes, size_t count);
/* Logs what can be read at once from a non-blocking pipe. At its end, closes it and sets it to -1. */
void process_log_drain(ProcessLog *log, int *descriptor);
void process_log_forget_tail(ProcessLog *log);
/* Appends "; it last printed: ..." to the string in `text` as far as it fits, or nothing if it printed nothing. */
void process_log_quote(const ProcessLog *log, char *text, size_t size);
void process_log_close(ProcessLog *log);
