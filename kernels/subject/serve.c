/* The subject's end of the pipe: takes over stdin and stdout, says hello and answers until the end of input. */
#include "base/text.h"
#include "kernels/subject/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    FILE *input, *output;
    Session session;
    Message incoming;
} Server;

static FILE *take_stream(int descriptor, int replacement, const char *mode) {
    int own = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return own >= 0 && dup2(replacement, descriptor) >= 0 ? fdopen(own, mode) : NULL;
}

static bool take_streams(Server *server, Error *error) {
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    server->input = take_stream(STDIN_FILENO, nothing, "rb");
    server->output = take_stream(STDOUT_FILENO, STDERR_FILENO, "wb");
    bool taken = (server->input && server->output) || FAIL(error, "cannot take stdin and stdout: %s", strerror(errno));
    close(nothing);
    /* So that the log has what a kernel printed just before it crashed. */
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
    return taken;
}

static bool write_bytes(void *context, const void *bytes, size_t count, Error *error) {
    return !count || fwrite(bytes, 1, count, context) == count || FAIL(error, "cannot reply: %s", strerror(errno));
}

static bool read_bytes(void *context, void *bytes, size_t count, Error *error) {
    Server *server = context;
    /* The old layer goes as soon as the header announces a new one, so that the two are never in memory together. */
    const char *op = message_get(&server->incoming, "op");
    if (op && !strcmp(op, "load"))
        session_unload(&server->session);
    return !count || fread(bytes, 1, count, server->input) == count || FAIL(error, "the input ends inside a request");
}

static bool send_and_free(Server *server, Message *message, Error *error) {
    bool sent = message_write(message, &(ByteSink){write_bytes, server->output}, error) &&
                (fflush(server->output) == 0 || FAIL(error, "cannot reply: %s", strerror(errno)));
    message_free(message);
    return sent;
}

static void set_printable(Message *message, const char *prefix, const char *name, const char *value) {
    char *key = arena_printf(&message->arena, "%s%s", prefix, name), *text = arena_strdup(&message->arena, value);
    if (key && text) {
        make_printable(key);
        make_printable(text);
        message_set(message, key, "%s", text);
    }
}

static bool say_hello(Server *server, Error *error) {
    const MoecheckSubject *subject = &server->session.subject;
    Message hello = {0};
    message_set(&hello, "op", "hello");
    set_printable(&hello, "", "name", subject->name);
    set_printable(&hello, "", "arch", subject->arch);
    set_printable(&hello, "", "device", subject->device ? subject->device : subject->arch);
    if (subject->features)
        set_printable(&hello, "", "features", subject->features);
    if (subject->options)
        set_printable(&hello, "", "options", subject->options);
    if (server->session.layer_buffers.fences_inputs)
        message_set(&hello, "sanitize", "1");
    for (const char *const *pair = subject->environment; pair && pair[0] && pair[1]; pair += 2)
        set_printable(&hello, "env.", pair[0], pair[1]);
    /* The first newline ends whatever was printed before. */
    fputs("\nMOECHECK/1\n", server->output);
    return send_and_free(server, &hello, error);
}

static bool has_more(FILE *input) {
    return ungetc(getc(input), input) != EOF;
}

static bool answer_next(Server *server, Error *error) {
    Message reply = {0};
    bool received = message_read(&server->incoming, &(ByteSource){read_bytes, server}, SIZE_MAX, error);
    if (received)
        session_answer(&server->session, &server->incoming, &reply);
    message_free(&server->incoming);
    server->incoming = (Message){0};
    return received && send_and_free(server, &reply, error);
}

int moecheck_serve(const MoecheckSubject *subject) {
    Error error;
    Server server = {0};
    bool going = session_open(&server.session, subject, &error) &&
                 (!isatty(STDIN_FILENO) ||
                  FAIL(&error, "this program speaks to moecheck; start it with: moecheck run --subject COMMAND")) &&
                 take_streams(&server, &error) && say_hello(&server, &error);
    while (going && has_more(server.input))
        going = answer_next(&server, &error);
    session_unload(&server.session);
    if (server.input)
        fclose(server.input);
    if (server.output)
        fclose(server.output);
    if (!going)
        fprintf(stderr, "%s: %s\n", server.session.subject.name ? subject->name : "subject", error.message);
    return going ? EXIT_SUCCESS : EXIT_FAILURE;
}
