/* mock-subject COMMAND: passes requests on to a real subject, but misbehaves in the way that a case's opt.mock names.
 * So that one case can meet several kernels, a variable can name the way instead: MOCK_a for opt.mock=a, or MOCK_ALL.
 * With MOCK_TOKENS, it spoils only calls of that size. MOCK_NAME and MOCK_VERSION go into its hello, and MOCK_EXIT is
 * its exit status. MOCK_OPTIONS are its options. MOCK_WHEN, as in "ep=2 bias=0", limits its mischief to such layers.
 * It declines those of MOCK_DECLINE: as they are loaded or, with MOCK_DECLINES_CALLS, called. */
#include "base/files.h"
#include "harness/subject/subject.h"
#include "ref/format/element.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char mischief[64];
static Text last; /* what `reuse` was last given on this layer */

static bool read_input(void *context, void *bytes, size_t count, Error *error) {
    (void)context;
    return fread(bytes, 1, count, stdin) == count || FAIL(error, "end of input");
}

static bool write_output(void *context, const void *bytes, size_t count, Error *error) {
    (void)context;
    return (fwrite(bytes, 1, count, stdout) == count && fflush(stdout) == 0) || FAIL(error, "end of output");
}

static bool is(const char *name) {
    return strcmp(mischief, name) == 0;
}

static void refuse(Message *reply, const char *op, const char *text) {
    message_set(reply, "op", "%s", op);
    message_set(reply, "message", "%s", text);
}

/* Leaves its own number and a child's in the file `pids`, and hangs unless the file `released` exists. */
static void hang(void) {
    if (path_exists("released"))
        return;
    pid_t child = fork();
    char pids[64];
    Error error;
    if (child)
        file_write("pids", pids, (size_t)snprintf(pids, sizeof pids, "%d %d\n", (int)getpid(), (int)child), &error);
    sleep(600);
    _exit(1);
}

static void multiply(Tensor *y, double factor) {
    uint16_t *values = (uint16_t *)y->data;
    for (size_t i = 0; i < tensor_elements(y); i++)
        values[i] = bf16_from_double(factor * bf16_to_float(values[i]));
}

/* Puts back what the tensor held in the last call, if that was of the same size. */
static void reuse(const Tensor *tensor) {
    if (last.length == tensor_bytes(tensor)) {
        memcpy((void *)tensor->data, last.data, last.length);
        return;
    }
    last.length = 0;
    text_append(&last, tensor->data, tensor_bytes(tensor));
}

static void spoil_result(Message *reply) {
    Tensor *y = &reply->tensors[0];
    if (is("zero") || is("vague-zero"))
        multiply(y, 0);
    if (is("crash"))
        raise(SIGKILL);
    else if (is("hang"))
        hang();
    else if (is("garbage"))
        puts("[aiter] import [module_moe_ck2stages] under /opt/aiter");
    else if (is("wrong-shape"))
        y->shape[0]--;
    else if (is("wrong-value"))
        ((uint16_t *)y->data)[3] = 0x4700;
    else if (is("escapes"))
        refuse(reply, "error", "\033]0;title\007\033[2J=1+1\nsecond line");
    else if (is("decline-calls"))
        refuse(reply, "unsupported", "not today");
    else if (is("louder"))
        multiply(y, 1.25);
    else if (is("stale-output"))
        reuse(y);
    else if (is("fallback"))
        message_set(reply, "dispatch", "fallback");
    else if (is("vague") || is("vague-zero"))
        message_set(reply, "recipe", "bits=8");
    for (size_t i = 0; is("no-nan") && i < tensor_elements(y); i++)
        ((uint16_t *)y->data)[i] *= !isnan(bf16_to_float(((const uint16_t *)y->data)[i]));
    for (int i = 0; is("flood") && i < 100000; i++)
        fprintf(stderr, "\033[31m%100d\n", i);
}

static bool is_layer(const Message *load, const char *settings) {
    char copy[256], *rest = copy;
    snprintf(copy, sizeof copy, "%s", settings);
    for (char *wanted; (wanted = strsep(&rest, " "));) {
        const char *key = strsep(&wanted, "=");
        if (strcmp(wanted, strcmp(key, "bias") ? message_get(load, key) : message_tensor(load, "b1") ? "1" : "0") != 0)
            return false;
    }
    return true;
}

static void choose_mischief(const Message *request) {
    const char *asked = message_get(request, "opt.mock");
    char variable[64];
    snprintf(variable, sizeof variable, "MOCK_%s", asked ? asked : "");
    const char *chosen = getenv(getenv(variable) ? variable : "MOCK_ALL");
    snprintf(mischief, sizeof mischief, "%s", chosen ? chosen : asked ? asked : "");
    const char *when = getenv("MOCK_WHEN"), *declined = getenv("MOCK_DECLINE");
    if (when && !is_layer(request, when))
        *mischief = '\0';
    if (declined && is_layer(request, declined))
        snprintf(mischief, sizeof mischief, "%s", getenv("MOCK_DECLINES_CALLS") ? "decline-calls" : "decline");
}

static void pass_call_on(Subject *real, const Message *request, Reply *reply) {
    const char *only = getenv("MOCK_TOKENS");
    if (is("stale-routing"))
        reuse(message_tensor(request, "topk_ids"));
    subject_exchange(real, request, "result", SIZE_MAX, reply);
    if (reply->kind == REPLY_OK && (!only || strtoul(only, NULL, 10) == reply->message.tensors[0].shape[0]))
        spoil_result(&reply->message);
}

static bool answer(Subject *real, Error *error) {
    Message request = {0};
    Reply reply = {0};
    bool ok = message_read(&request, &(ByteSource){read_input, NULL}, SIZE_MAX, error);
    if (ok && strcmp(message_get(&request, "op"), "load") == 0) {
        choose_mischief(&request);
        last.length = 0;
        subject_exchange(real, &request, "ready", 0, &reply);
        if (is("reshape"))
            refuse(&reply.message, "error",
                   "RuntimeError: shape '[-1, 90, 2, 16]' is invalid for input of size 8294400");
        else if (is("indivisible"))
            refuse(&reply.message, "error", "AssertionError: K=1440 is not divisible by 256");
        else if (is("decline"))
            refuse(&reply.message, "unsupported", "not today");
    } else if (ok) {
        pass_call_on(real, &request, &reply);
    }
    ok = ok && message_write(&reply.message, &(ByteSink){write_output, NULL}, error);
    message_free(&reply.message);
    message_free(&request);
    return ok;
}

int main(int argc, char **argv) {
    Error error;
    Subject *real =
        argc == 2 ? subject_create(&(SubjectOptions){argv[1], .timeout = 600, .start_timeout = 600}, &error) : NULL;
    const char *name = getenv("MOCK_NAME"), *version = getenv("MOCK_VERSION");
    Message hello = {0};
    message_set(&hello, "op", "hello");
    message_set(&hello, "name", "%s", name ? name : "mock");
    message_set(&hello, "arch", "test");
    message_set(&hello, "env.version", "%s", version ? version : "1");
    const char *options = getenv("MOCK_OPTIONS");
    message_set(&hello, "options", "%s", options ? options : "");
    puts("warming up\nMOECHECK/1");
    bool going = real && message_write(&hello, &(ByteSink){write_output, NULL}, &error);
    while (going)
        going = answer(real, &error);
    message_free(&hello);
    subject_destroy(real);
    const char *status = getenv("MOCK_EXIT");
    return status ? (int)strtol(status, NULL, 10) : 0;
}
