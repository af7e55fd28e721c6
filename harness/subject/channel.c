#include "harness/subject/channel.h"

#include "base/numeric.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { SLICE_MILLISECONDS = 50, LONGEST_LINE = 1024 };

/* The clock is charged at most this for one step, so that suspending moecheck does not time the subject out. */
static const double LONGEST_STEP_SECONDS = 1;
/* How long a subject that has closed a pipe may take to exit, so that its status can be reported. */
static const double DYING_SECONDS = 2;

static bool broken(Channel *channel, ChannelState state) {
    channel->state = state;
    return false;
}

static void await_exit(Channel *channel, double seconds) {
    Process *process = &channel->process;
    for (double end = seconds_now() + seconds; !process_has_ended(process) && !interrupted() && seconds_now() < end;) {
        poll(&(struct pollfd){process->errors, POLLIN, 0}, 1, process->errors < 0 ? 1 : SLICE_MILLISECONDS);
        process_log_drain(&channel->log, &process->errors);
    }
    process_log_drain(&channel->log, &process->errors);
}

void channel_describe_end(Channel *channel, Error *description) {
    process_describe_end(&channel->process, description->message, sizeof description->message);
    process_log_quote(&channel->log, description->message, sizeof description->message);
}

static bool fail_closed(Channel *channel, Error *error) {
    await_exit(channel, DYING_SECONDS);
    Error ending;
    channel_describe_end(channel, &ending);
    error_format(error, "the subject %s", ending.message);
    return broken(channel, CHANNEL_CLOSED);
}

static bool fail_unasked(Channel *channel, Error *error) {
    error_format(error, "the subject wrote '%.*s' to its stdout when no reply was due",
                 (int)MIN(channel->end - channel->begin, 60), channel->received + channel->begin);
    return broken(channel, CHANNEL_GARBLED);
}

/* Waits a little for the descriptor, logging stderr meanwhile. False if there is no point in going on. */
static bool wait_for(Channel *channel, int descriptor, short events, Error *error) {
    Process *process = &channel->process;
    if (interrupted()) {
        error_format(error, "interrupted");
        return broken(channel, CHANNEL_INTERRUPTED);
    }
    if (channel->waited >= channel->limit) {
        error_format(error, "the subject did not %s within %g s", events == POLLIN ? "answer" : "read the request",
                     channel->limit);
        process_log_quote(&channel->log, error->message, sizeof error->message);
        return broken(channel, CHANNEL_TIMED_OUT);
    }
    double start = seconds_now();
    bool ended = process_has_ended(process); /* its children may keep the pipes open */
    struct pollfd pipes[] = {{descriptor, events, 0}, {process->errors, POLLIN, 0}};
    poll(pipes, COUNT_OF(pipes), SLICE_MILLISECONDS);
    if (pipes[1].revents)
        process_log_drain(&channel->log, &process->errors);
    double step = seconds_now() - start;
    channel->waited += MIN(step, LONGEST_STEP_SECONDS);
    return !ended || pipes[0].revents || fail_closed(channel, error);
}

/* Reads between 1 and `most` bytes, or returns 0. */
static size_t read_some(Channel *channel, char *bytes, size_t most, Error *error) {
    while (wait_for(channel, channel->process.output, POLLIN, error)) {
        ssize_t count = read(channel->process.output, bytes, most);
        if (count > 0)
            return (size_t)count;
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            return fail_closed(channel, error);
    }
    return 0;
}

static bool refill(Channel *channel, Error *error) {
    if (channel->begin == channel->end) {
        channel->begin = 0;
        channel->end = read_some(channel, channel->received, sizeof channel->received, error);
    }
    return channel->begin < channel->end;
}

static bool read_bytes(void *context, void *destination, size_t count, Error *error) {
    Channel *channel = context;
    for (char *bytes = destination, *end = bytes + count; bytes < end; bytes += count) {
        if (!refill(channel, error))
            return false;
        count = MIN((size_t)(end - bytes), channel->end - channel->begin);
        memcpy(bytes, channel->received + channel->begin, count);
        channel->begin += count;
    }
    return true;
}

/* Takes in what the subject has already written, without waiting. */
static void read_ahead(Channel *channel) {
    if (channel->begin == channel->end)
        channel->begin = channel->end = 0;
    ssize_t count =
        read(channel->process.output, channel->received + channel->end, sizeof channel->received - channel->end);
    channel->end += count > 0 ? (size_t)count : 0;
}

static bool write_bytes(void *context, const void *source, size_t count, Error *error) {
    Channel *channel = context;
    for (const char *bytes = source, *end = bytes + count; bytes < end;) {
        ssize_t written = write(channel->process.input, bytes, (size_t)(end - bytes));
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return fail_closed(channel, error);
        bytes += MAX(written, 0);
        if (bytes == end)
            break;
        /* A subject may decline from the header alone, but one that writes and writes will never read. */
        read_ahead(channel);
        if (channel->end == sizeof channel->received)
            return fail_unasked(channel, error);
        if (!wait_for(channel, channel->process.input, POLLOUT, error))
            return false;
    }
    return true;
}

/* Reads through a newline, or LONGEST_LINE bytes. */
static bool read_line(Channel *channel, char *line, size_t *length, Error *error) {
    while (*length < LONGEST_LINE && (!*length || line[*length - 1] != '\n')) {
        if (!refill(channel, error))
            return false;
        line[(*length)++] = channel->received[channel->begin++];
    }
    return true;
}

static bool ends_with(const char *line, size_t length, const char *ending) {
    return length >= strlen(ending) && memcmp(line + length - strlen(ending), ending, strlen(ending)) == 0;
}

/* The banner may follow text that has no newline, such as a progress bar. */
static bool read_banner(Channel *channel, Error *error) {
    static const char banner[] = "MOECHECK/1\n";
    char line[LONGEST_LINE];
    for (size_t length = 0, total = 0; total < CHANNEL_MAX_PREAMBLE_BYTES;) {
        bool whole = read_line(channel, line, &length, error), found = ends_with(line, length, banner);
        if (ends_with(line, length, "MOECHECK/1\r\n"))
            return FAIL(error, "the subject's output passes through a terminal, which corrupts it; drop -t or --pty");
        if (length == strlen(banner) && !found && memcmp(line, banner, length - 2) == 0)
            return FAIL(error, "the subject speaks %.10s, and this release only MOECHECK/1", line);
        size_t held = found || length == LONGEST_LINE ? strlen(banner) : 0;
        process_log_append(&channel->log, line, length - held);
        if (found || !whole)
            return found;
        memmove(line, line + length - held, held);
        total += length - held;
        length = held;
    }
    return FAIL(error, "the subject printed %d MiB without the line MOECHECK/1", CHANNEL_MAX_PREAMBLE_BYTES >> 20);
}

bool channel_open(Channel *channel, const char *command, const char *log_path, double seconds, Error *error) {
    channel->begin = channel->end = 0;
    process_log_open(&channel->log, log_path);
    channel_allow(channel, seconds);
    return process_start(&channel->process, command, NULL, error) && read_banner(channel, error);
}

void channel_end_input(Channel *channel, double seconds) {
    process_close_input(&channel->process);
    await_exit(channel, seconds);
}

void channel_close(Channel *channel) {
    if (channel->process.pid) {
        channel_end_input(channel, 0);
        process_stop(&channel->process);
    }
    process_log_close(&channel->log);
}

void channel_allow(Channel *channel, double seconds) {
    channel->state = CHANNEL_INTACT;
    channel->limit = seconds;
    channel->waited = 0;
}

bool channel_send(Channel *channel, const Message *message, Error *error) {
    return message_write(message, &(ByteSink){write_bytes, channel}, error);
}

bool channel_receive(Channel *channel, Message *message, size_t max_data_bytes, Error *error) {
    return message_read(message, &(ByteSource){read_bytes, channel}, max_data_bytes, error);
}

bool channel_expect_silence(Channel *channel, Error *error) {
    read_ahead(channel);
    return channel->begin == channel->end || fail_unasked(channel, error);
}
