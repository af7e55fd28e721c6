#include "reports/store/cells.h"

#include "base/csv/csv_writer.h"
#include "cases/spec/spec_keys.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

const char *cell_text(const CsvTable *table, size_t row, int column) {
    return csv_unescape(csv_table_text(table, row, column));
}

/* Figures are small, so 1,234 and 1.234 are both a little over one, whatever the file's locale. */
bool cell_figure(const CsvTable *table, size_t row, int column, double *value, Error *error) {
    const char *text = csv_table_text(table, row, column);
    *value = NAN;
    if (parse_is_blank(text))
        return true;
    char pointed[64];
    const char *comma = strchr(text, ',');
    if (comma && comma == strrchr(text, ',') && !strchr(text, '.') && strlen(text) < sizeof pointed) {
        snprintf(pointed, sizeof pointed, "%.*s.%s", (int)(comma - text), text, comma + 1);
        text = pointed;
    }
    return parse_real(text, NUMBERS_POINT, value, error) || CSV_FAIL_WITHIN(table, row, column, error);
}

void fold_case(char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        text[i] = (char)tolower((unsigned char)text[i]);
}

static bool begins_free_text(const char *item) {
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(item, "=,"), item);
    int key = csv_columns_find(SPEC_KEY_NAMES, name);
    return key < 0 ? strncasecmp(item, "opt.", 4) == 0 : spec_key_is_text((SpecKey)key);
}

const char *cell_spec(const CsvTable *table, size_t row, int column, Arena *arena) {
    const char *text = cell_text(table, row, column);
    char *spec = arena_strdup(arena, text);
    if (!spec || !strpbrk(text, " ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        return spec;
    char *out = spec;
    bool verbatim = false, item_begins = true;
    for (; *text; text++) {
        if (*text == ' ' && (item_begins || !verbatim))
            continue;
        if (item_begins)
            verbatim = begins_free_text(text);
        item_begins = *text == ',';
        *out++ = verbatim ? *text : (char)tolower((unsigned char)*text);
    }
    *out = '\0';
    return spec;
}
