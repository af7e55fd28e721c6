/* A shell command in a process group of its own. The whole group is killed when it is stopped, and also if this
 * program dies, however it dies. Starting one makes this program ignore SIGPIPE. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

typedef struct {
    pid_t pid;                 /* 0 if there is no process */
    int input, output, errors; /* non-blocking pipes to its stdin, stdout and stderr; -1 once closed */
    bool ended;
    int status; /* once ended, as the shell gives it: 128 + N after signal N */
    pid_t watchdog;
    int lifeline;
} Process;

/* Runs `/bin/sh -c command` in `folder`, or in the current one if that is NULL. */
bool process_start(Process *process, const char *command, const char *folder, Error *error);
void process_close_input(Process *process);
/* Whether the shell has ended, or is stopped for using the terminal, which it cannot have. Does not wait. */
bool process_has_ended(Process *process);
/* Sends the group SIGTERM, and SIGKILL to what is left a moment later. Closes the pipes. */
void process_stop(Process *process);
/* "exited with status 3", or "was killed by signal 11 (Segmentation fault)". */
void process_describe_end(const Process *process, char *text, size_t size);

typedef struct {
    const char *command;
    const char *folder;   /* may be NULL */
    const char *log_path; /* if set, its stderr is appended here, and so is its stdout unless that is captured */
    double timeout;       /* seconds; 0: none */
    bool capture;         /* keep the first MiB of its stdout */
    bool uninterruptible; /* runs to its end even after Ctrl-C, as a clean-up must */
} RunOptions;

typedef struct {
    int status; /* as the shell gives it: 128 + N after signal N */
    bool timed_out, interrupted;
    Text output;       /* if captured; the caller frees it */
    char summary[512]; /* how it ended, and the last that it logged; printable */
} RunResult;

/* Runs a command to its end with an empty stdin. False only if it could not be started. */
bool process_run(const RunOptions *options, RunResult *result, Error *error);

/* From now on the first SIGINT, SIGTERM or SIGHUP is only noted, and ends any wait for a process; a second one kills.
 */
void interrupts_catch(void);
/* The signal that was noted, or 0. */
int interrupted(void);

/* Seconds on a clock that never goes back. */
double seconds_now(void);
