/* A process that runs a kernel and speaks the protocol. It is started on first use and again after it is lost. */
#pragma once

#include "harness/protocol/respondent.h"
#include "harness/subject/emulation.h"

typedef struct Subject Subject;

typedef struct {
    const char *command;  /* for /bin/sh -c */
    const char *log_path; /* its stderr is appended here; NULL discards it */
    double timeout, start_timeout;
    Emulation emulation;
    int job; /* which copy it is, from 0; it is told, so that it can choose a GPU */
} SubjectOptions;

Subject *subject_create(const SubjectOptions *options, Error *error);
/* Starts it if it is not running and reads its hello. On failure the error quotes the end of its log. */
bool subject_start(Subject *subject, Error *error);
/* Ends it and everything that it started. */
void subject_stop(Subject *subject);
/* How it ended, if it was ever stopped and did not exit with status 0; otherwise "". */
const char *subject_bad_exit(const Subject *subject);
void subject_destroy(Subject *subject);

/* These three need one successful start. The texts are printable. */
const Message *subject_hello(const Subject *subject);
const char *subject_name(const Subject *subject);
const char *subject_arch(const Subject *subject);
const char *subject_command(const Subject *subject);
/* Whether its hello lists each of these words among its features. */
bool subject_has_features(const Subject *subject, const char *needed, Error *why);
/* Unique to one running process, and 0 if there is none: a layer stays loaded while this stays the same. */
uint64_t subject_process_number(const Subject *subject);

/* Sends a request and waits for a reply whose op is `expected_op` and whose tensors total at most `max_data_bytes`.
 * A request whose `features` are not all in the hello's is unsupported, and is not sent.
 * Timeouts count only time spent waiting for the subject. After a crash, a timeout, a protocol failure or an error
 * that may have left its device unusable, the process is stopped. May be called from any one thread at a time. */
void subject_exchange(Subject *subject, const Message *request, const char *expected_op, size_t max_data_bytes,
                      Reply *reply);
/* The subject as a trial sees it. */
Respondent subject_respondent(Subject *subject);
