#include "reports/store/spec_text.h"

#include "base/numeric.h"

#include <stdlib.h>
#include <string.h>

/* Where KEY=VALUE begins, or NULL. */
static const char *find_item(const char *spec, const char *key) {
    size_t length = strlen(key);
    for (const char *item = spec; (item = strstr(item, key)); item++)
        if ((item == spec || item[-1] == ',') && item[length] == '=')
            return item;
    return NULL;
}

void spec_text_value(const char *spec, const char *key, char *value, size_t size) {
    const char *item = find_item(spec, key), *text = item ? item + strlen(key) + 1 : "";
    snprintf(value, size, "%.*s", (int)strcspn(text, ","), text);
}

long spec_text_number(const char *spec, const char *key) {
    const char *item = find_item(spec, key);
    return item ? strtol(item + strlen(key) + 1, NULL, 10) : 0;
}

long spec_text_fewest_tokens(const char *spec) {
    long fewest = spec_text_number(spec, "tokens");
    const char *item = find_item(spec, "calls");
    for (char *rest = item ? strchr(item, '=') : NULL; rest && (*rest == '=' || *rest == '+');) {
        long tokens = strtol(rest + 1, &rest, 10);
        fewest = tokens > 0 ? MIN(fewest, tokens) : fewest;
    }
    return fewest > 0 ? MAX(1, fewest - spec_text_number(spec, "nan_rows")) : 0;
}

void spec_text_without(const char *spec, const char *key, Text *text) {
    const char *item = find_item(spec, key), *rest = spec;
    if (item) {
        text_append(text, spec, (size_t)(item - spec));
        rest = item + strcspn(item, ",");
        rest += *rest == ',';
    }
    text_append(text, rest, strlen(rest));
}
