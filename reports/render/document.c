#include "reports/render/document.h"

#include "base/files.h"
#include "base/numeric.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

enum { LONGEST_TEXT = 1024, LONGEST_COMMAND = 4096, WIDEST_PADDED = 48, MOST_COLUMNS = 16 };

/* Long text is cut, at a character's edge, so that one row cannot fill a summary. */
static void copy_printable(char copy[LONGEST_TEXT], const char *text) {
    size_t length = strnlen(text, LONGEST_TEXT - 4);
    while (length && ((unsigned char)text[length] & 0xC0) == 0x80)
        length--;
    snprintf(copy, LONGEST_TEXT, "%.*s%s", (int)length, text, text[length] ? "..." : "");
    make_printable(copy);
}

/* Whether the character at `at` could be read as Markdown. Names such as fp8_static and 2880-wide stay as they are. */
static bool is_markup(const char *text, size_t at) {
    char mark = text[at];
    if (mark == '_')
        return !(at && isalnum((unsigned char)text[at - 1]) && isalnum((unsigned char)text[at + 1]));
    if (mark == '.' || mark == ')')
        return at && strspn(text, "0123456789") == at && text[at + 1] == ' ';
    return strchr(at ? "\\`*[]|~$#" : "\\`*[]|~$#+-=", mark);
}

/* No escape keeps a forge from notifying @name, but a space of no width does. */
static const char *entity_for(char mark) {
    static const char marks[] = "<>&@";
    static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "@&#8203;"};
    const char *found = strchr(marks, mark);
    return found ? entities[found - marks] : NULL;
}

static void append_literal(Document *document, const char *text) {
    char copy[LONGEST_TEXT];
    copy_printable(copy, text + strspn(text, " \t\r\n"));
    if (document->style == DOCUMENT_PLAIN) {
        text_printf(&document->text, "%s", copy);
        return;
    }
    for (size_t at = 0; copy[at]; at++) {
        const char *entity = entity_for(copy[at]);
        if (!entity && is_markup(copy, at))
            text_append(&document->text, "\\", 1);
        text_append(&document->text, entity ? entity : &copy[at], entity ? strlen(entity) : 1);
    }
}

static void begin_block(Document *document) {
    if (document->text.length)
        text_printf(&document->text, "\n");
    document->in_list = false;
}

static void append_line(Document *document, const char *format, va_list arguments) {
    char line[LONGEST_TEXT];
    vsnprintf(line, sizeof line, format, arguments);
    append_literal(document, line);
    text_printf(&document->text, "\n");
}

void document_heading(Document *document, int level, const char *format, ...) {
    begin_block(document);
    if (document->style == DOCUMENT_MARKDOWN)
        text_printf(&document->text, "%.*s ", level, "######");
    va_list arguments;
    va_start(arguments, format);
    append_line(document, format, arguments);
    va_end(arguments);
}

void document_paragraph(Document *document, const char *format, ...) {
    begin_block(document);
    va_list arguments;
    va_start(arguments, format);
    append_line(document, format, arguments);
    va_end(arguments);
}

/* Indented code, which no text can close as it could a fence. A command is whole or left out. */
static void append_command(Document *document, const char *command) {
    char copy[LONGEST_COMMAND];
    if (!*command || snprintf(copy, sizeof copy, "%s", command) >= (int)sizeof copy)
        return;
    make_printable(copy);
    text_printf(&document->text, document->style == DOCUMENT_MARKDOWN ? "\n      %s\n\n" : "    %s\n", copy);
}

void document_item(Document *document, const char *title, const char *detail, const char *command) {
    bool markdown = document->style == DOCUMENT_MARKDOWN;
    if (markdown && !document->in_list)
        begin_block(document);
    document->in_list = true;
    text_printf(&document->text, markdown ? "- " : "  ");
    append_literal(document, title);
    if (*detail) {
        text_printf(&document->text, markdown ? "\\\n  " : "\n    ");
        append_literal(document, detail);
    }
    text_printf(&document->text, "\n");
    append_command(document, command);
}

static void append_markdown_table(Document *document, const char *const *cells, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column++) {
            text_printf(&document->text, "| ");
            append_literal(document, cells[row * columns + column]);
            text_printf(&document->text, " ");
        }
        text_printf(&document->text, "|\n");
        for (size_t column = 0; row == 0 && column < columns; column++)
            text_printf(&document->text, column + 1 < columns ? "| --- " : "| --- |\n");
    }
}

static void append_plain_table(Document *document, const char *const *cells, size_t rows, size_t columns) {
    size_t widths[MOST_COLUMNS] = {0};
    for (size_t i = 0; i < rows * columns; i++)
        widths[i % columns] = MAX(widths[i % columns], strnlen(cells[i], WIDEST_PADDED));
    for (size_t i = 0; i < rows * columns; i++) {
        size_t column = i % columns;
        text_printf(&document->text, "  ");
        append_literal(document, cells[i]);
        if (column + 1 == columns)
            text_printf(&document->text, "\n");
        else
            text_printf(&document->text, "%*s", (int)(widths[column] - strnlen(cells[i], WIDEST_PADDED)), "");
    }
}

void document_table(Document *document, const char *const *cells, size_t rows, size_t columns) {
    if (document->style == DOCUMENT_MARKDOWN) {
        begin_block(document);
        append_markdown_table(document, cells, rows, columns);
    } else if (columns <= MOST_COLUMNS) {
        append_plain_table(document, cells, rows, columns);
    }
}

bool document_save(Document *document, const char *path, Error *error) {
    bool ok = path && !document->text.failed
                  ? file_write(path, text_string(&document->text), document->text.length, error)
                  : FAIL_NO_MEMORY(error);
    text_free(&document->text);
    return ok;
}

void document_print(Document *document) {
    fputs(text_string(&document->text), stdout);
    text_free(&document->text);
}

const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}
