#include "base/files.h"
#include "base/numeric.h"
#include "harness/subject/errors.h"
#include "harness/subject/subject.h"
#include "tests/support/check_main.h"

#include <unistd.h>

/* Subjects here are shell scripts that copy out messages saved beforehand. */
#define GREET "echo MOECHECK/1; cat hello; "
#define TAKE_REQUEST "head -c 1 >/dev/null; "
#define IDLE "; cat >/dev/null"

static void save(const char *file, const char *op, const char *key, const char *value, size_t tensor_bytes) {
    static const char zeros[1000];
    Error error;
    Message message = {0};
    message_set(&message, "op", "%s", op);
    message_set(&message, "arch", "test");
    message_set(&message, key, "%s", value);
    message_add(&message, (Tensor){"y", DTYPE_U8, 1, {tensor_bytes}, zeros, NULL});
    ASSERT_OK(message_save(&message, file, &error));
    message_free(&message);
}

static Subject *create(const char *command, double timeout) {
    Error error;
    ck_assert_int_eq(chdir(scratch_path(".")), 0);
    save("hello", "hello", "name", "mock\033[2J", 0);
    save("result", "result", "dispatch", "tile", 10);
    save("large", "result", "dispatch", "tile", 1000);
    save("declined", "unsupported", "message", "not this", 0);
    save("reshape", "error", "message", "shape '[-1, 90]' is invalid for input of size 8", 0);
    save("sticky", "error", "message", "HIP error: invalid device function", 0);
    Subject *subject = subject_create(&(SubjectOptions){command, "log", timeout, .start_timeout = 60}, &error);
    ck_assert_ptr_nonnull(subject);
    return subject;
}

static Reply ask(Subject *subject, size_t request_bytes) {
    Message request = {0};
    message_set(&request, "op", "load");
    message_add(&request,
                (Tensor){"w", DTYPE_U8, 1, {request_bytes}, arena_alloc(&request.arena, request_bytes, 1), NULL});
    Reply reply;
    subject_exchange(subject, &request, "result", 100, &reply);
    message_free(&request);
    message_free(&reply.message);
    return reply;
}

START_TEST(each_misbehaviour_has_its_cause) {
    enum { LARGER_THAN_A_PIPE = 4 << 20 };
    static const struct {
        const char *script;
        size_t request_bytes;
        ReplyKind kind;
        Cause cause;
        const char *why;
        bool survives;
    } cases[] = {
        {"printf 'loading\\n50%%'; " GREET TAKE_REQUEST "cat result" IDLE, 0, REPLY_OK, CAUSE_NONE, "", true},
        {GREET TAKE_REQUEST "cat declined" IDLE, LARGER_THAN_A_PIPE, REPLY_UNSUPPORTED, CAUSE_NONE, "not this", true},
        {GREET TAKE_REQUEST "cat reshape" IDLE, 0, REPLY_FAILED, CAUSE_RESHAPE, "invalid for input", true},
        {GREET TAKE_REQUEST "cat reshape", LARGER_THAN_A_PIPE, REPLY_FAILED, CAUSE_RESHAPE, "invalid for", false},
        {GREET TAKE_REQUEST "cat sticky" IDLE, 0, REPLY_FAILED, CAUSE_ERROR, "HIP error", false},
        {GREET TAKE_REQUEST "echo oops >&2; kill -KILL $$", 0, REPLY_FAILED, CAUSE_CRASH,
         "signal 9 (Killed); it last printed: oops", false},
        {GREET TAKE_REQUEST "sleep 600 & exit 4", 0, REPLY_FAILED, CAUSE_CRASH, "status 4", false},
        {GREET TAKE_REQUEST "head -c 20 result", 0, REPLY_FAILED, CAUSE_CRASH, "status 0", false},
        {GREET "yes >&2", 0, REPLY_FAILED, CAUSE_TIMEOUT, "did not answer within 0.2 s", false},
        {GREET "sleep 600", LARGER_THAN_A_PIPE, REPLY_FAILED, CAUSE_TIMEOUT, "did not read the request", false},
        {GREET TAKE_REQUEST "yes", LARGER_THAN_A_PIPE, REPLY_FAILED, CAUSE_PROTOCOL, "no reply was due", false},
        {GREET TAKE_REQUEST "echo a warning" IDLE, 0, REPLY_FAILED, CAUSE_PROTOCOL, "begins 'a warnin'", false},
        {GREET TAKE_REQUEST "cat large" IDLE, 0, REPLY_FAILED, CAUSE_PROTOCOL, "the limit is 100", false},
        {GREET TAKE_REQUEST "cat hello" IDLE, 0, REPLY_FAILED, CAUSE_PROTOCOL, "expected 'result'", false},
        {GREET TAKE_REQUEST "cat result result >two; cat two" IDLE, 0, REPLY_FAILED, CAUSE_PROTOCOL, "was due", false},
        {"echo No module named aiter >&2; exit 1", 0, REPLY_NOT_STARTED, CAUSE_NONE, "No module named aiter", false},
        {"printf 'MOECHECK/1\\r\\n'" IDLE, 0, REPLY_NOT_STARTED, CAUSE_NONE, "through a terminal", false},
        {"echo MOECHECK/2" IDLE, 0, REPLY_NOT_STARTED, CAUSE_NONE, "speaks MOECHECK/2", false},
        {"echo MOECHECK/1; cat sticky" IDLE, 0, REPLY_NOT_STARTED, CAUSE_NONE, "not 'hello': HIP error", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Subject *subject = create(cases[i].script, cases[i].cause == CAUSE_TIMEOUT ? 0.2 : 60);
        Reply reply = ask(subject, cases[i].request_bytes);
        ck_assert_msg(reply.kind == cases[i].kind && reply.cause == cases[i].cause, "%s: %s", cases[i].script,
                      reply.why.message);
        ASSERT_CONTAINS(reply.why.message, cases[i].why);
        ck_assert_int_eq(subject_process_number(subject) != 0, cases[i].survives);
        subject_destroy(subject);
    }
}
END_TEST

START_TEST(a_lost_subject_is_started_again_unless_it_has_changed) {
    Error error;
    Subject *subject = create("echo starting; " GREET TAKE_REQUEST, 60);
    unlink("log");
    ck_assert_int_eq(ask(subject, 0).cause, CAUSE_CRASH);
    ck_assert_int_eq(ask(subject, 0).cause, CAUSE_CRASH);
    ck_assert_str_eq(subject_name(subject), "mock?[2J");
    Text log = {0};
    ASSERT_OK(file_read("log", 100, &log, &error));
    ck_assert_str_eq(text_string(&log), "starting\nstarting\n");
    text_free(&log);
    save("hello", "hello", "name", "another", 0);
    ck_assert(!subject_start(subject, &error));
    ASSERT_CONTAINS(error.message, "is another after a restart");
    subject_destroy(subject);
}
END_TEST

START_TEST(a_declared_cause_is_kept_and_an_unknown_one_is_an_error) {
    ck_assert_int_eq(subject_error_cause("padding", "not padded"), CAUSE_PADDING);
    ck_assert_int_eq(subject_error_cause("error", "reshape() cannot change total number of elements"), CAUSE_RESHAPE);
    ck_assert_int_eq(subject_error_cause("", "no"), CAUSE_ERROR);
    ck_assert_int_eq(subject_error_cause("gremlins", "no"), CAUSE_ERROR);
}
END_TEST

TEST_MAIN(each_misbehaviour_has_its_cause, a_lost_subject_is_started_again_unless_it_has_changed,
          a_declared_cause_is_kept_and_an_unknown_one_is_an_error)
