/* A summary that is written once and comes out as Markdown or as plain text for a terminal. Every text is taken
 * literally: nothing in it becomes markup or an escape sequence. Start from {.style = ...}. */
#pragma once

#include "base/text.h"

typedef enum { DOCUMENT_PLAIN, DOCUMENT_MARKDOWN } DocumentStyle;

typedef struct {
    DocumentStyle style;
    Text text;
    bool in_list;
} Document;

void document_heading(Document *document, int level, const char *format, ...) PRINTF_LIKE(3, 4);
void document_paragraph(Document *document, const char *format, ...) PRINTF_LIKE(2, 3);
/* A list item. `detail` and `command` go beneath it unless they are "". */
void document_item(Document *document, const char *title, const char *detail, const char *command);
/* `cells` is [rows][columns]; the first row is the header. */
void document_table(Document *document, const char *const *cells, size_t rows, size_t columns);

/* Both free the text. */
bool document_save(Document *document, const char *path, Error *error);
void document_print(Document *document);

/* "s", unless there is one. */
const char *plural(size_t count);
