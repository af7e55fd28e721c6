#include "cases/import/json_file.h"

#include "base/files.h"

#include <string.h>

/* Python writes Infinity and NaN, which JSON lacks, as bare words. They become null. */
static void append_strict(Text *text, const char *bytes, size_t count) {
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    bool in_string = false;
    size_t copied = 0;
    for (size_t i = 0; i < count; i++) {
        in_string ^= bytes[i] == '"';
        i += in_string && bytes[i] == '\\';
        for (const char *const *word = words; !in_string && word < words + 3; word++)
            if (bytes[i] == **word && count - i >= strlen(*word) && !memcmp(bytes + i, *word, strlen(*word))) {
                text_append(text, bytes + copied, i - copied);
                text_printf(text, "null");
                copied = i + strlen(*word);
                i = copied - 1;
            }
    }
    text_append(text, bytes + copied, count - copied);
}

json_t *json_file_parse(const char *path, const char *bytes, size_t count, Error *error) {
    size_t mark = count >= 3 && !memcmp(bytes, "\xEF\xBB\xBF", 3) ? 3 : 0;
    Text strict = {0};
    json_error_t problem;
    append_strict(&strict, bytes + mark, count - mark);
    json_t *root = json_loadb(text_string(&strict), strict.length, JSON_DECODE_INT_AS_REAL, &problem);
    bool strict_failed = strict.failed;
    text_free(&strict);
    if (json_is_object(root))
        return root;
    if (root)
        error_format(error, "%s: expected a JSON object", path);
    else if (strict_failed || !*problem.text || json_error_code(&problem) == json_error_out_of_memory)
        error_format(error, "%s: out of memory", path);
    else
        error_format(error, "%s:%d: not valid JSON: %s", path, problem.line, problem.text);
    json_decref(root);
    return NULL;
}

json_t *json_file_read(const char *path, size_t max_bytes, Error *error) {
    Text content = {0};
    bool ok = file_read(path, max_bytes, &content, error);
    json_t *root = ok ? json_file_parse(path, text_string(&content), content.length, error) : NULL;
    text_free(&content);
    return root;
}
