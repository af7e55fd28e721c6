/* Colour and progress. Both are for terminals: piped output is plain, and so is any with NO_COLOR or TERM=dumb. */
#pragma once

#include "base/text.h"

typedef enum { COLOUR_RED = 31, COLOUR_GREEN = 32, COLOUR_YELLOW = 33 } Colour;

/* To stdout; `text` is moecheck's own. */
void console_highlight(Colour colour, const char *text);
/* A line to stderr, made printable. */
void console_note(const char *format, ...) PRINTF_LIKE(1, 2);
/* To stderr: one line that is rewritten on a terminal, and elsewhere a line every half minute. */
void console_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void console_end_progress(void);
