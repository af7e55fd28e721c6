/* Values as people type them and spreadsheets save them: 2880.0, "2,880", 2.88E+03, 1,5, TRUE. A value that could
 * mean two things is refused. Errors quote the text and say what was expected; the caller adds where it stood. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* What the text's origin says about 1,702 and 2.000. */
typedef enum {
    NUMBERS_POINT, /* the command line and comma-separated files: the decimal mark is expected to be a point */
    NUMBERS_EITHER /* files separated by semicolons or tabs */
} NumberStyle;

bool parse_whole(const char *text, NumberStyle style, int64_t least, int64_t most, int64_t *value, Error *error);
bool parse_int(const char *text, NumberStyle style, int least, int most, int *value, Error *error);
bool parse_unsigned(const char *text, NumberStyle style, uint64_t *value, Error *error);
/* Also reads inf, nan, hexadecimal floats and percentages. */
bool parse_real(const char *text, NumberStyle style, double *value, Error *error);
bool parse_bool(const char *text, bool *value, Error *error);

/* Narrows `*length` bytes to what lies between white space, no-break and zero-width spaces included. */
const char *parse_trim(const char *text, size_t *length);
bool parse_is_blank(const char *text);
