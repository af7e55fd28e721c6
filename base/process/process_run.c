#include "base/numeric.h"
#include "base/process/process.h"
#include "base/process/process_log.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { CAPTURE_BYTES = 1 << 20, SLICE_MILLISECONDS = 20 };

static void capture(Process *process, Text *output) {
    char chunk[1 << 16];
    ssize_t count = -1;
    for (size_t total = 0; total < CAPTURE_BYTES && (count = read(process->output, chunk, sizeof chunk)) > 0;
         total += (size_t)count)
        text_append(output, chunk, MIN((size_t)count, CAPTURE_BYTES - output->length));
    if (count == 0) {
        close(process->output);
        process->output = -1;
    }
}

static void collect(Process *process, const RunOptions *options, ProcessLog *log, RunResult *result) {
    double deadline = seconds_now() + options->timeout;
    for (bool ended = false; !ended && !result->timed_out && !result->interrupted;) {
        struct pollfd pipes[] = {{process->output, POLLIN, 0}, {process->errors, POLLIN, 0}};
        poll(pipes, COUNT_OF(pipes), process->output < 0 && process->errors < 0 ? 1 : SLICE_MILLISECONDS);
        ended = process_has_ended(process); /* asked before reading, so that its last words are not missed */
        if (options->capture)
            capture(process, &result->output);
        else
            process_log_drain(log, &process->output);
        process_log_drain(log, &process->errors);
        result->timed_out = !ended && options->timeout > 0 && seconds_now() > deadline;
        result->interrupted = !ended && !options->uninterruptible && interrupted();
    }
}

bool process_run(const RunOptions *options, RunResult *result, Error *error) {
    *result = (RunResult){0};
    Process process;
    if (!process_start(&process, options->command, options->folder, error))
        return false;
    process_close_input(&process);
    ProcessLog log = {0};
    process_log_open(&log, options->log_path);
    collect(&process, options, &log, result);
    result->status = process.ended ? process.status : 128 + SIGTERM;
    if (result->timed_out)
        snprintf(result->summary, sizeof result->summary, "did not end within %g s", options->timeout);
    else if (result->interrupted)
        snprintf(result->summary, sizeof result->summary, "was interrupted");
    else
        process_describe_end(&process, result->summary, sizeof result->summary);
    process_log_quote(&log, result->summary, sizeof result->summary);
    process_stop(&process);
    process_log_close(&log);
    return true;
}
