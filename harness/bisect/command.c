#include "harness/bisect/command.h"

#include <string.h>

#define REFERENCE "${" CANDIDATE_VARIABLE "}"

/* Walks through shell text, knowing which quotes it is in. */
typedef struct {
    const char *at;
    char quote; /* ', " or 0 */
} Cursor;

static bool at_placeholder(const Cursor *cursor) {
    return cursor->at[0] == '{' && cursor->at[1] == '}';
}

/* Moves past one character, or past a backslash and what it protects. */
static void advance(Cursor *cursor) {
    char mark = *cursor->at++;
    if (mark == '\\' && cursor->quote != '\'' && *cursor->at)
        cursor->at++;
    else if (mark == cursor->quote)
        cursor->quote = 0;
    else if (!cursor->quote && (mark == '\'' || mark == '"'))
        cursor->quote = mark;
}

void bisect_command(const char *pattern, const char *candidate, const char *folder, Text *command) {
    if (folder) {
        text_printf(command, "cd ");
        text_append_shell_word(command, folder);
        text_printf(command, " || exit; ");
    }
    text_printf(command, "export " CANDIDATE_VARIABLE "=");
    text_append_shell_word(command, candidate);
    text_printf(command, "; ");
    for (Cursor cursor = {pattern, 0}; *cursor.at;) {
        const char *from = cursor.at;
        if (at_placeholder(&cursor)) {
            text_printf(command, "%s",
                        cursor.quote == '"'    ? REFERENCE
                        : cursor.quote == '\'' ? "'\"" REFERENCE "\"'"
                                               : "\"" REFERENCE "\"");
            cursor.at += 2;
        } else {
            advance(&cursor);
            text_append(command, from, (size_t)(cursor.at - from));
        }
    }
}

typedef struct {
    const char *text;
    size_t length;
    bool has_placeholder;
} Word;

static bool next_word(Cursor *cursor, Word *word) {
    static const char separators[] = " \t\n;&|()";
    cursor->at += strspn(cursor->at, separators);
    *word = (Word){.text = cursor->at};
    for (; *cursor->at && (cursor->quote || !strchr(separators, *cursor->at)); advance(cursor))
        word->has_placeholder |= at_placeholder(cursor);
    word->length = (size_t)(cursor->at - word->text);
    return word->length > 0;
}

static bool names_program(Word word, const char *program) {
    size_t length = strlen(program), start = word.length - length;
    return word.length >= length && strncmp(word.text + start, program, length) == 0 &&
           (start == 0 || word.text[start - 1] == '/');
}

/* -c, or a bundle of short options such as -lc. */
static bool announces_script(Word word) {
    return word.length >= 2 && word.length <= 5 && word.text[0] == '-' && word.text[1] != '-' &&
           word.text[word.length - 1] == 'c';
}

static bool is_parsed_twice(const char *pattern) {
    Cursor cursor = {pattern, 0};
    bool is_script = false, rest_is_script = false;
    for (Word word; next_word(&cursor, &word);) {
        if (word.has_placeholder && (is_script || rest_is_script))
            return true;
        is_script = announces_script(word);
        rest_is_script |= names_program(word, "ssh") || names_program(word, "eval");
    }
    return false;
}

bool bisect_command_check(const char *pattern, const char *candidate, Error *error) {
    bool is_plain = !strpbrk(candidate, " \t\n\"'\\`$;&|<>(){}[]*?#~");
    return is_plain || !is_parsed_twice(pattern) ||
           FAIL(
               error,
               "'%.200s' has shell characters, and a second shell (ssh, eval or -c) would read it as part of '%.300s'; "
               "pass {} to a script as an argument, or read $" CANDIDATE_VARIABLE " there",
               candidate, pattern);
}

bool bisect_digest_command(const char *pattern, Text *digest_pattern) {
    Cursor cursor = {pattern, 0};
    Word engine = {0}, image = {0};
    for (Word word; next_word(&cursor, &word);) {
        if (!engine.text && (names_program(word, "docker") || names_program(word, "podman")))
            engine = word;
        else if (engine.text && word.has_placeholder)
            image = word;
    }
    if (image.text)
        text_printf(digest_pattern, "%.*s image inspect --format '{{.RepoDigests}} {{.Id}}' %.*s", (int)engine.length,
                    engine.text, (int)image.length, image.text);
    return image.text;
}
