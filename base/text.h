/* A growing string. Start from {0}. After a failed allocation `failed` is set and further appends do nothing. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdio.h>

typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} Text;

void text_append(Text *text, const char *bytes, size_t count);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends `word` so that /bin/sh reads it as exactly one word. */
void text_append_shell_word(Text *text, const char *word);
/* Appends the shortest decimal that reads back as `value`. */
void text_append_number(Text *text, double value);
/* Never NULL. */
const char *text_string(const Text *text);
void text_free(Text *text);

/* Replaces control characters, and bytes that are not UTF-8, so that foreign text cannot drive a terminal.
 * Newlines and tabs become spaces. */
void make_printable(char *text);
/* Writes `text` as make_printable would leave it. */
void put_printable(const char *text, FILE *stream);
