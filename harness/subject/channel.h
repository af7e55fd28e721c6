/* The bytes to and from one subject process, with a limit on the time spent waiting for it. */
#pragma once

#include "base/message/message.h"
#include "base/process/process.h"
#include "base/process/process_log.h"

/* Why the last operation failed. With CHANNEL_INTACT the fault lay in a message, not in moving it. */
typedef enum { CHANNEL_INTACT, CHANNEL_CLOSED, CHANNEL_TIMED_OUT, CHANNEL_GARBLED, CHANNEL_INTERRUPTED } ChannelState;

enum { CHANNEL_BUFFER_BYTES = 1 << 16, CHANNEL_MAX_PREAMBLE_BYTES = 64 << 20 };

/* Start from {0}. */
typedef struct {
    Process process;
    ProcessLog log;
    ChannelState state;
    double limit, waited;
    size_t begin, end; /* of what is received and not yet used */
    char received[CHANNEL_BUFFER_BYTES];
} Channel;

/* Starts the command and reads through its banner. Close the channel in either case. */
bool channel_open(Channel *channel, const char *command, const char *log_path, double seconds, Error *error);
/* Ends its input, and gives it `seconds` to exit. */
void channel_end_input(Channel *channel, double seconds);
/* "exited with status 3", and the last that it logged. */
void channel_describe_end(Channel *channel, Error *description);
/* Kills what is left of it. */
void channel_close(Channel *channel);

/* Restarts the clock, which runs only while the subject is being waited for. */
void channel_allow(Channel *channel, double seconds);
bool channel_send(Channel *channel, const Message *message, Error *error);
bool channel_receive(Channel *channel, Message *message, size_t max_data_bytes, Error *error);
/* Fails if the subject has written anything that was not asked for. */
bool channel_expect_silence(Channel *channel, Error *error);
