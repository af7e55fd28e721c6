#include "harness/cli/console.h"

#include "base/process/process.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PLAIN_PROGRESS_SECONDS = 30, LINE_BYTES = 2048 };

static int progress_width; /* of the line that is on the terminal */

static bool is_terminal(int descriptor) {
    const char *kind = getenv("TERM");
    return isatty(descriptor) && !(kind && strcmp(kind, "dumb") == 0);
}

void console_highlight(Colour colour, const char *text) {
    const char *refusal = getenv("NO_COLOR");
    if (is_terminal(STDOUT_FILENO) && !(refusal && *refusal))
        printf("\033[1;%dm%s\033[0m", (int)colour, text);
    else
        fputs(text, stdout);
}

void console_note(const char *format, ...) {
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_printable(line);
    console_end_progress();
    fflush(stdout);
    fprintf(stderr, "moecheck: %s\n", line);
}

static void show_now_and_then(const char *line) {
    static double due;
    if (due && seconds_now() < due)
        return;
    if (due)
        fprintf(stderr, "%s\n", line);
    due = seconds_now() + PLAIN_PROGRESS_SECONDS;
}

void console_progress(const char *format, ...) {
    bool terminal = is_terminal(STDERR_FILENO);
    struct winsize window = {0};
    bool sized = terminal && ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line,
              sized && window.ws_col < sizeof line ? window.ws_col
              : terminal                           ? 80
                                                   : sizeof line,
              format, arguments);
    va_end(arguments);
    make_printable(line);
    if (!terminal) {
        show_now_and_then(line);
        return;
    }
    fprintf(stderr, "\r%-*s", progress_width, line);
    progress_width = (int)strlen(line);
}

void console_end_progress(void) {
    if (progress_width)
        fprintf(stderr, "\r%*s\r", progress_width, "");
    progress_width = 0;
}
