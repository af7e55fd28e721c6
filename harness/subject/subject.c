#include "harness/subject/subject.h"

#include "base/numeric.h"
#include "harness/subject/channel.h"
#include "harness/subject/errors.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 200, HELLO_MAX_DATA_BYTES = 1 << 20, EXIT_SECONDS = 10, SIZES_KEPT = 64 };

struct Subject {
    SubjectOptions options;
    Message hello; /* from its first start, so that its strings outlive a restart */
    uint64_t process_number;
    size_t sizes_called[SIZES_KEPT]; /* token counts since it started or loaded a layer */
    int size_count;
    Error bad_exit;
    Arena arena;
    Channel channel;
    EmulatorLink emulator;
};

Subject *subject_create(const SubjectOptions *options, Error *error) {
    Arena arena = {0};
    Subject *subject = ARENA_NEW(&arena, Subject, 1);
    SubjectOptions copy = *options;
    copy.command = arena_strdup(&arena, options->command);
    copy.log_path = options->log_path ? arena_strdup(&arena, options->log_path) : NULL;
    if (arena.failed) {
        arena_free(&arena);
        error_format(error, "out of memory");
        return NULL;
    }
    subject->options = copy;
    subject->arena = arena;
    return subject;
}

static const char *text_or(const Message *message, const char *key, const char *fallback) {
    const char *text = message_get(message, key);
    return text && *text ? text : fallback;
}

static void make_metadata_printable(Message *message) {
    for (size_t i = 0; i < message->metadata_count; i++) {
        make_printable((char *)message->metadata[i].key);
        make_printable((char *)message->metadata[i].value);
    }
}

/* The emulator sees every read for itself. */
static bool wants_fences(const Subject *subject) {
    return subject->options.emulation.sanitize && !subject->options.emulation.arch;
}

static bool check_hello(const Subject *subject, const Message *hello, Error *error) {
    const char *op = text_or(hello, "op", "");
    if (strcmp(op, "hello") != 0)
        return FAIL(error, "the subject began with '%.40s', not 'hello': %s", op,
                    text_or(hello, "message", "no message"));
    if (wants_fences(subject) && strcmp(text_or(hello, "sanitize", ""), "1") != 0)
        return FAIL(error, "the subject's hello does not say sanitize=1. For --sanitize it needs this release's header "
                           "or module, and a wrapper must pass MOECHECK_SANITIZE on");
    const char *const keys[] = {"name", "arch"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = text_or(hello, keys[i], ""), *earlier = text_or(&subject->hello, keys[i], value);
        if (!*value || strlen(value) > LONGEST_NAME)
            return FAIL(error, "the subject's hello needs a '%s' of 1 to %d bytes", keys[i], LONGEST_NAME);
        if (strcmp(value, earlier) != 0)
            return FAIL(error, "the subject's %s was %s, and is %s after a restart", keys[i], earlier, value);
    }
    return true;
}

static bool read_hello(Subject *subject, Error *error) {
    Message hello = {0};
    bool ok = channel_receive(&subject->channel, &hello, HELLO_MAX_DATA_BYTES, error) || FAIL_WITHIN(error, "no hello");
    make_metadata_printable(&hello);
    if (ok && subject->options.emulation.arch) /* so that its rows never pass for a GPU's */
        message_set(&hello, "arch", "%s-emu", subject->options.emulation.arch);
    ok = ok && check_hello(subject, &hello, error);
    if (ok && !subject->hello.metadata_count)
        subject->hello = hello;
    else
        message_free(&hello);
    return ok;
}

static void end_process(Subject *subject) {
    channel_close(&subject->channel);
    emulator_link_close(&subject->emulator);
    subject->process_number = 0;
}

static bool open_channel(Subject *subject, Error *error) {
    const SubjectOptions *options = &subject->options;
    Text command = {0};
    bool ok = !options->emulation.arch || emulator_link_open(&subject->emulator, &options->emulation, &command, error);
    if (options->job)
        text_printf(&command, "export MOECHECK_JOB=%d\n", options->job);
    if (wants_fences(subject))
        text_printf(&command, "export MOECHECK_SANITIZE=1\n");
    text_printf(&command, "%s", options->command);
    ok = ok && (!command.failed || FAIL_NO_MEMORY(error)) &&
         channel_open(&subject->channel, text_string(&command), options->log_path, options->start_timeout, error);
    text_free(&command);
    return ok;
}

bool subject_start(Subject *subject, Error *error) {
    static atomic_ullong processes_started;
    if (subject->process_number)
        return true;
    if (!open_channel(subject, error) || !read_hello(subject, error)) {
        end_process(subject);
        make_printable(error->message);
        return false;
    }
    subject->process_number = ++processes_started;
    subject->size_count = 0;
    return true;
}

void subject_stop(Subject *subject) {
    const Process *process = &subject->channel.process;
    if (subject->process_number) {
        channel_end_input(&subject->channel, MIN(subject->options.timeout, EXIT_SECONDS));
        if (process->ended && process->status != 0 && !interrupted())
            channel_describe_end(&subject->channel, &subject->bad_exit);
        make_printable(subject->bad_exit.message);
    }
    end_process(subject);
}

const char *subject_bad_exit(const Subject *subject) {
    return subject->bad_exit.message;
}

void subject_destroy(Subject *subject) {
    if (!subject)
        return;
    subject_stop(subject);
    message_free(&subject->hello);
    Arena arena = subject->arena;
    arena_free(&arena);
}

const Message *subject_hello(const Subject *subject) {
    return &subject->hello;
}

const char *subject_name(const Subject *subject) {
    return text_or(&subject->hello, "name", "");
}

const char *subject_arch(const Subject *subject) {
    return text_or(&subject->hello, "arch", "");
}

const char *subject_command(const Subject *subject) {
    return subject->options.command;
}

uint64_t subject_process_number(const Subject *subject) {
    return subject->process_number;
}

static void fail_reply(Reply *reply, Cause cause) {
    reply->kind = REPLY_FAILED;
    reply->cause = cause;
}

static void blame_transfer(const Channel *channel, bool sent, Reply *reply) {
    bool our_fault = channel->state == CHANNEL_INTACT && (!sent || strcmp(reply->why.message, "out of memory") == 0);
    /* A scheduler's signal reaches the subject too, and its death is then no crash. */
    if (our_fault || interrupted())
        reply->kind = REPLY_NOT_STARTED;
    else if (channel->state == CHANNEL_CLOSED)
        fail_reply(reply, CAUSE_CRASH);
    else if (channel->state == CHANNEL_TIMED_OUT)
        fail_reply(reply, CAUSE_TIMEOUT);
    else
        fail_reply(reply, CAUSE_PROTOCOL);
    if (sent && channel->state == CHANNEL_INTACT)
        error_add_context(&reply->why, "the subject's reply");
}

/* Returns whether the process can go on. */
static bool interpret(const char *expected_op, Reply *reply) {
    make_metadata_printable(&reply->message);
    const char *op = text_or(&reply->message, "op", "");
    const char *text = text_or(&reply->message, "message", "the subject gave no reason");
    if (strcmp(op, expected_op) == 0)
        return true;
    error_format(&reply->why, "%s", text);
    if (strcmp(op, "unsupported") == 0) {
        reply->kind = REPLY_UNSUPPORTED;
        return true;
    }
    if (strcmp(op, "error") == 0) {
        fail_reply(reply, subject_error_cause(message_get(&reply->message, "cause"), text));
        return !subject_error_needs_restart(reply->cause, text);
    }
    error_format(&reply->why, "the subject replied '%.40s'; expected '%s'", op, expected_op);
    fail_reply(reply, CAUSE_PROTOCOL);
    return false;
}

/* A subject may say what is wrong and exit before it has read the whole request. That is more use than "crash". */
static void recover_last_words(Channel *channel, Reply *reply) {
    Error ignored;
    channel_allow(channel, 1);
    if (channel_receive(channel, &reply->message, 0, &ignored) &&
        strcmp(text_or(&reply->message, "op", ""), "error") == 0)
        interpret("", reply);
}

/* What the emulator saw outweighs what the subject says. */
static void hear_emulator(EmulatorLink *link, Reply *reply) {
    EmulatorReport report = emulator_link_read(link, reply->cause == CAUSE_CRASH ? reply->why.message : NULL);
    const Message *answer = &reply->message;
    if (reply->kind == REPLY_OK && answer->tensor_count && tensor_elements(answer->tensors) && !link->has_run) {
        report.lacking = true;
        error_format(&report.message, "the subject has launched no kernel on the emulator; it must call HIP's runtime "
                                      "as a shared library, on this machine");
    }
    if (reply->kind == REPLY_NOT_STARTED || (!report.lacking && !report.cause))
        return;
    /* Many real kernels read too far or race. Their values are still judged, so that this hides nothing. */
    bool has_values = reply->kind == REPLY_OK && answer->tensor_count &&
                      (report.cause == CAUSE_OVERREAD || report.cause == CAUSE_RACE);
    reply->kind = report.lacking ? REPLY_NO_VERDICT : has_values ? REPLY_OK : REPLY_FAILED;
    memcpy(reply->findings, report.topics, sizeof reply->findings);
    reply->cause = report.cause;
    reply->why = report.message;
}

static bool lists_word(const char *list, const char *word, size_t length) {
    for (size_t span = 0; *(list += strspn(list, " ")); list += span) {
        span = strcspn(list, " ");
        if (span == length && memcmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* A subject that was written before a feature existed would misread the request, and fail where it should decline. */
bool subject_has_features(const Subject *subject, const char *needed, Error *why) {
    for (size_t length = 0; *(needed += strspn(needed, " ")); needed += length) {
        length = strcspn(needed, " ");
        if (!lists_word(text_or(&subject->hello, "features", ""), needed, length))
            return FAIL(why, "%s does not list %.*s among its features", subject_name(subject), (int)length, needed);
    }
    return true;
}

/* A layer's first call may compile. With `compiles` in the hello, so may the first of each token count. */
static bool may_compile(Subject *subject, const Message *request) {
    if (strcmp(text_or(request, "op", ""), "load") == 0) {
        subject->size_count = 0;
        return false;
    }
    bool by_size = request->tensor_count && strcmp(text_or(&subject->hello, "compiles", ""), "1") == 0;
    size_t tokens = by_size ? request->tensors->shape[0] : 0;
    for (int i = 0; i < MIN(subject->size_count, SIZES_KEPT); i++)
        if (subject->sizes_called[i] == tokens)
            return false;
    subject->sizes_called[subject->size_count++ % SIZES_KEPT] = tokens;
    return true;
}

void subject_exchange(Subject *subject, const Message *request, const char *expected_op, size_t max_data_bytes,
                      Reply *reply) {
    *reply = (Reply){.kind = REPLY_OK};
    if (!subject_start(subject, &reply->why)) {
        reply->kind = REPLY_NOT_STARTED;
        return;
    }
    if (!subject_has_features(subject, text_or(request, "features", ""), &reply->why)) {
        reply->kind = REPLY_UNSUPPORTED;
        return;
    }
    Channel *channel = &subject->channel;
    channel_allow(channel, may_compile(subject, request) ? subject->options.start_timeout : subject->options.timeout);
    process_log_forget_tail(&channel->log);

    bool sent = channel_expect_silence(channel, &reply->why) && channel_send(channel, request, &reply->why);
    bool answered = sent && channel_receive(channel, &reply->message, max_data_bytes, &reply->why) &&
                    channel_expect_silence(channel, &reply->why);
    if (!answered)
        blame_transfer(channel, sent, reply);
    if (!sent && reply->cause == CAUSE_CRASH)
        recover_last_words(channel, reply);
    bool goes_on = answered && interpret(expected_op, reply);
    if (subject->emulator.reports)
        hear_emulator(&subject->emulator, reply);
    if (!goes_on)
        end_process(subject);
    make_printable(reply->why.message);
}

static const Message *greet(void *subject, Error *why) {
    return subject_start(subject, why) ? subject_hello(subject) : NULL;
}

static void exchange(void *subject, const Message *request, const char *expected_op, size_t max_data_bytes,
                     Reply *reply) {
    subject_exchange(subject, request, expected_op, max_data_bytes, reply);
}

static uint64_t process_number(void *subject) {
    return subject_process_number(subject);
}

Respondent subject_respondent(Subject *subject) {
    return (Respondent){subject, greet, exchange, process_number};
}
