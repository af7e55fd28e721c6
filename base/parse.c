#include "base/parse.h"

#include "base/names.h"
#include "base/numeric.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 96 };
#define DIGITS "0123456789"

/* The length of the space that `length` bytes begin or end with, or 0. */
static size_t space_length(const char *text, size_t length, bool at_end) {
    static const char *const wide[] = {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", "\xE2\x80\x8B", "\xEF\xBB\xBF"};
    if (!length)
        return 0;
    unsigned char edge = (unsigned char)text[at_end ? length - 1 : 0];
    if (edge < 0x80)
        return isspace(edge) != 0;
    for (size_t i = 0; i < COUNT_OF(wide); i++) {
        size_t size = strlen(wide[i]);
        if (size <= length && !memcmp(at_end ? text + length - size : text, wide[i], size))
            return size;
    }
    return 0;
}

const char *parse_trim(const char *text, size_t *length) {
    for (size_t size; (size = space_length(text, *length, false)); text += size)
        *length -= size;
    for (size_t size; (size = space_length(text, *length, true));)
        *length -= size;
    return text;
}

bool parse_is_blank(const char *text) {
    size_t length = strlen(text);
    parse_trim(text, &length);
    return !length;
}

/* Copies the text without the marks that keep a spreadsheet cell as text ('12 and ="12"), with ASCII minus signs,
 * and with every space or apostrophe inside it as one plain space. False if it is empty or too long. */
static bool plain_copy(const char *text, char copy[LONGEST_NUMBER]) {
    size_t length = strlen(text), used = 0;
    text = parse_trim(text, &length);
    if (length > 3 && !strncmp(text, "=\"", 2) && text[length - 1] == '"')
        text += 2, length -= 3;
    else if (length && *text == '\'')
        text++, length--;
    if (length >= LONGEST_NUMBER)
        return false;
    for (size_t i = 0, step; i < length; i += step) {
        size_t space = space_length(text + i, length - i, false);
        bool minus = !strncmp(text + i, "\xE2\x88\x92", 3), apostrophe = !strncmp(text + i, "\xE2\x80\x99", 3);
        step = space ? space : minus || apostrophe ? 3 : 1;
        copy[used++] = space || apostrophe || text[i] == '\'' ? ' ' : minus ? '-' : text[i];
    }
    copy[used] = '\0';
    return used > 0;
}

/* If `digits` begins like 12,345,678, where that part ends. */
static char *end_of_groups(char *digits) {
    size_t lead = strspn(digits, DIGITS);
    char *end = digits + lead, mark = *end;
    if (lead < 1 || lead > 3 || *digits == '0' || !mark || !strchr(",. _", mark))
        return NULL;
    while (*end == mark && strspn(end + 1, DIGITS) == 3)
        end += 4;
    return end > digits + lead && *end != mark ? end : NULL;
}

/* Rewrites a number in C's spelling. Only d,ddd and d.ddd have two readings; false if nothing settles which. */
static bool respell(char *number, NumberStyle style, bool whole) {
    char *digits = number + (*number == '-' || *number == '+'), *end = end_of_groups(digits);
    char *mark = digits + strspn(digits, DIGITS);
    if (end == mark + 4 && (*mark == ',' || *mark == '.') && *end != ',' && *end != '.') {
        bool round = !strncmp(mark + 1, "000", 3), point = style == NUMBERS_POINT;
        if (!*end && (whole ? round && !point : point && *mark == ','))
            return false;
        if (*end || !whole || (point && *mark == '.'))
            end = NULL;
    }
    char *to = digits;
    for (const char *from = digits; *from; from++)
        if (!end || from >= end || isdigit((unsigned char)*from))
            *to++ = *from == ',' ? '.' : *from;
    *to = '\0';
    return true;
}

static bool fail_ambiguous(const char *text, Error *error) {
    return FAIL(error,
                "'%.60s' is ambiguous: its mark may be a decimal mark or group thousands; write it without "
                "groups, and with a decimal point only if it has a fraction",
                text);
}

/* Spreadsheets round longer numbers when they show them with an exponent. */
static const double LARGEST_WITH_EXPONENT = 1e11;

static bool read_magnitude(const char *digits, uint64_t *magnitude) {
    char *end = NULL;
    if (!isdigit((unsigned char)*digits))
        return false;
    errno = 0;
    *magnitude = strtoull(digits, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);
    if (!errno && (!*end || (*end == '.' && !end[1 + strspn(end + 1, "0")])))
        return true;
    double value = strtod(digits, &end);
    if (*end || !strpbrk(digits, "eE") || value >= LARGEST_WITH_EXPONENT || value != floor(value))
        return false;
    *magnitude = (uint64_t)value;
    return true;
}

typedef enum { WHOLE_READ, WHOLE_AMBIGUOUS, WHOLE_INVALID } WholeOutcome;

static WholeOutcome read_whole(const char *text, NumberStyle style, bool *negative, uint64_t *magnitude) {
    char number[LONGEST_NUMBER] = "";
    if (!plain_copy(text, number))
        return WHOLE_INVALID;
    if (!respell(number, style, true))
        return WHOLE_AMBIGUOUS;
    *negative = *number == '-';
    return read_magnitude(number + (*negative || *number == '+'), magnitude) ? WHOLE_READ : WHOLE_INVALID;
}

bool parse_whole(const char *text, NumberStyle style, int64_t least, int64_t most, int64_t *value, Error *error) {
    bool negative = false;
    uint64_t magnitude = 0;
    WholeOutcome outcome = read_whole(text, style, &negative, &magnitude);
    if (outcome == WHOLE_AMBIGUOUS)
        return fail_ambiguous(text, error);
    if (outcome == WHOLE_READ && magnitude <= INT64_MAX) {
        int64_t found = negative ? -(int64_t)magnitude : (int64_t)magnitude;
        if (found >= least && found <= most) {
            *value = found;
            return true;
        }
    }
    return FAIL(error, "expected a whole number from %" PRId64 " to %" PRId64 ", not '%.60s'", least, most, text);
}

bool parse_int(const char *text, NumberStyle style, int least, int most, int *value, Error *error) {
    int64_t wide = 0;
    if (!parse_whole(text, style, least, most, &wide, error))
        return false;
    *value = (int)wide;
    return true;
}

bool parse_unsigned(const char *text, NumberStyle style, uint64_t *value, Error *error) {
    bool negative = false;
    uint64_t magnitude = 0;
    WholeOutcome outcome = read_whole(text, style, &negative, &magnitude);
    if (outcome == WHOLE_AMBIGUOUS)
        return fail_ambiguous(text, error);
    if (outcome != WHOLE_READ || (negative && magnitude))
        return FAIL(error, "expected a whole number from 0 to %" PRIu64 " with all its digits, not '%.60s'", UINT64_MAX,
                    text);
    *value = magnitude;
    return true;
}

bool parse_real(const char *text, NumberStyle style, double *value, Error *error) {
    char number[LONGEST_NUMBER] = "", *end = number;
    bool fits = plain_copy(text, number);
    if (fits && !respell(number, style, false))
        return fail_ambiguous(text, error);
    double found = fits ? strtod(number, &end) : 0;
    bool percent = !strcmp(end, "%") || !strcmp(end, " %");
    if (end == number || (*end && !percent))
        return FAIL(error, "expected a number, not '%.60s'", text);
    *value = percent ? found / 100 : found;
    return true;
}

bool parse_bool(const char *text, bool *value, Error *error) {
    /* In pairs. Spreadsheets save booleans in the user's language. */
    static const char *const words[] = {"false", "true",   "no",   "yes",  "n",    "y",     "off",       "on", "f",
                                        "t",     "falsch", "wahr", "faux", "vrai", "falso", "verdadero", NULL};
    char word[LONGEST_NUMBER] = "";
    int index = plain_copy(text, word) ? names_find(words, word) : -1;
    if (index < 0 && !parse_int(text, NUMBERS_POINT, 0, 1, &index, error))
        return FAIL(error, "expected 0, 1, true or false, not '%.60s'", text);
    *value = index % 2;
    return true;
}
