#include "base/csv/csv_writer.h"

#include <csv.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_plain_number(const char *text) {
    char *end = NULL;
    (void)strtod(text, &end);
    return end != text && !*end && !text[strspn(text, "-.0123456789")];
}

/* Apostrophes are skipped so that text which already looks escaped is escaped again. A leading # or space would be
 * lost to a reader that knows comments and trims cells. */
static bool needs_escape(const char *text) {
    text += strspn(text, "'");
    return *text && strchr("=+-@# \t\r\n", *text) && !is_plain_number(text);
}

const char *csv_unescape(const char *cell) {
    return cell[0] == '\'' && needs_escape(cell) ? cell + 1 : cell;
}

static void begin_cell(CsvWriter *writer) {
    if (writer->within_row)
        text_append(&writer->pending, ",", 1);
    writer->within_row = true;
}

static void append_quoted(Text *out, const char *text, size_t length) {
    size_t most = 2 * length + 2;
    char *quoted = malloc(most);
    if (quoted)
        text_append(out, quoted, csv_write(quoted, most, text, length));
    else
        out->failed = true;
    free(quoted);
}

void csv_put_text(CsvWriter *writer, const char *text) {
    begin_cell(writer);
    Text escaped = {0};
    if (needs_escape(text)) {
        text_printf(&escaped, "'%s", text);
        writer->pending.failed |= escaped.failed;
        text = text_string(&escaped);
    }
    size_t length = strlen(text);
    /* Semicolons and tabs separate cells in some locales. */
    if (strpbrk(text, ",;\t\"\r\n") || (length && text[length - 1] == ' '))
        append_quoted(&writer->pending, text, length);
    else
        text_append(&writer->pending, text, length);
    text_free(&escaped);
}

void csv_put_integer(CsvWriter *writer, int64_t value) {
    begin_cell(writer);
    text_printf(&writer->pending, "%" PRId64, value);
}

void csv_put_number(CsvWriter *writer, double value, int digits) {
    begin_cell(writer);
    if (isnan(value))
        return;
    if (digits)
        text_printf(&writer->pending, "%.*g", digits, value);
    else
        text_append_number(&writer->pending, value);
}

void csv_end_row(CsvWriter *writer) {
    text_append(&writer->pending, "\n", 1);
    writer->within_row = false;
}

static void start(CsvWriter *writer, const char *path) {
    *writer = (CsvWriter){0};
    text_printf(&writer->path, "%s", path);
}

void csv_writer_init_schema(CsvWriter *writer, const char *path, const CsvColumn *columns) {
    start(writer, path);
    for (; columns->name; columns++)
        csv_put_text(writer, columns->name);
    csv_end_row(writer);
}

void csv_writer_init(CsvWriter *writer, const char *path, const char *const *columns) {
    start(writer, path);
    for (; *columns; columns++)
        csv_put_text(writer, *columns);
    csv_end_row(writer);
}

static bool write_failed(const CsvWriter *writer, Error *error) {
    return FAIL(error, "cannot write %s: %s", text_string(&writer->path), strerror(errno));
}

static bool write_pending(const CsvWriter *writer, Error *error) {
    for (size_t done = 0; done < writer->pending.length;) {
        ssize_t count = write(writer->descriptor, writer->pending.data + done, writer->pending.length - done);
        if (count < 0 && errno != EINTR)
            return write_failed(writer, error);
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool append_pending(const CsvWriter *writer, Error *error) {
    off_t size = lseek(writer->descriptor, 0, SEEK_END);
    if (write_pending(writer, error))
        return true;
    if (size >= 0 && ftruncate(writer->descriptor, size) != 0)
        error_add_context(error, "half a row is left");
    return false;
}

static bool create_from_draft(CsvWriter *writer, const char *draft, Error *error) {
    writer->descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    if (writer->descriptor < 0)
        return write_failed(writer, error);
    writer->created =
        write_pending(writer, error) && (rename(draft, text_string(&writer->path)) == 0 || write_failed(writer, error));
    if (!writer->created) {
        close(writer->descriptor);
        unlink(draft);
    }
    return writer->created;
}

static bool create(CsvWriter *writer, Error *error) {
    Text draft = {0};
    text_printf(&draft, "%s.partial", text_string(&writer->path));
    bool ok = draft.failed ? FAIL_NO_MEMORY(error) : create_from_draft(writer, text_string(&draft), error);
    text_free(&draft);
    return ok;
}

bool csv_writer_flush(CsvWriter *writer, Error *error) {
    if (writer->pending.failed || writer->path.failed)
        return FAIL_NO_MEMORY(error);
    if (!writer->pending.length)
        return true;
    if (!(writer->created ? append_pending(writer, error) : create(writer, error)))
        return false;
    writer->pending.length = 0;
    return true;
}

bool csv_writer_finish(CsvWriter *writer, Error *error) {
    /* Network file systems report a full disk only here. */
    bool ok = csv_writer_flush(writer, error) &&
              (fsync(writer->descriptor) == 0 || errno == EINVAL || write_failed(writer, error));
    csv_writer_free(writer);
    return ok;
}

void csv_writer_free(CsvWriter *writer) {
    if (writer->created)
        close(writer->descriptor);
    text_free(&writer->path);
    text_free(&writer->pending);
    *writer = (CsvWriter){0};
}
