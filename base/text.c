#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(Text *text, size_t extra) {
    if (!text->failed && text->length + extra >= text->capacity) {
        size_t capacity = 2 * (text->length + extra) + 64;
        char *data = realloc(text->data, capacity);
        text->failed = !data;
        if (data) {
            text->data = data;
            text->capacity = capacity;
        }
    }
    return !text->failed;
}

void text_append(Text *text, const char *bytes, size_t count) {
    if (!reserve(text, count))
        return;
    memcpy(text->data + text->length, bytes, count);
    text->length += count;
    text->data[text->length] = '\0';
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t count = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!reserve(text, count))
        return;
    va_start(arguments, format);
    vsnprintf(text->data + text->length, count + 1, format, arguments);
    va_end(arguments);
    text->length += count;
}

void text_append_shell_word(Text *text, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
    if (*word && !word[strspn(word, plain)]) {
        text_printf(text, "%s", word);
        return;
    }
    text_printf(text, "'");
    for (; *word; word++)
        text_append(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_printf(text, "'");
}

void text_append_number(Text *text, double value) {
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    text_printf(text, "%s", digits);
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

void text_free(Text *text) {
    free(text->data);
    *text = (Text){0};
}

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static int printable_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return bytes[0] >= 0x20 && bytes[0] != 0x7F;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4)
        return 0;
    int length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    unsigned point = bytes[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3F);
    }
    static const unsigned least[] = {0, 0, 0xA0, 0x800, 0x10000}; /* 0x80 to 0x9F are controls too */
    bool surrogate = point >= 0xD800 && point <= 0xDFFF, unassignable = point == 0xFFFE || point == 0xFFFF;
    return point >= least[length] && point <= 0x10FFFF && !surrogate && !unassignable ? length : 0;
}

static char stand_in(char byte) {
    return byte == '\n' || byte == '\r' || byte == '\t' ? ' ' : '?';
}

void make_printable(char *text) {
    while (*text) {
        int length = printable_length(text);
        if (!length)
            *text = stand_in(*text);
        text += length ? length : 1;
    }
}

void put_printable(const char *text, FILE *stream) {
    while (*text) {
        int length = printable_length(text);
        if (length)
            fwrite(text, 1, (size_t)length, stream);
        else
            fputc(stand_in(*text), stream);
        text += length ? length : 1;
    }
}
