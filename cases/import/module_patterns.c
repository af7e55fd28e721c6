#include "cases/import/module_patterns.h"

#include "base/numeric.h"
#include "base/text.h"

#include <fnmatch.h>
#include <regex.h>
#include <string.h>

/* A config does not say what its modules are called, so every usual name is tried. */
static const char *const MODELS[] = {"model.", "", "language_model.model.", "model.language_model."};
static const char *const BLOCKS[] = {"mlp.", "block_sparse_moe.", "feed_forward.", "ffn.", "mixer.", "moe.", ""};
static const char *const MODULES[] = {"experts", "experts.0.down_proj", "experts.0.w2", "experts.down_proj"};

/* Python's syntax as far as configs use it. Counted repeats are refused: regcomp writes them out, without a limit. */
static bool compile(regex_t *regex, const char *python) {
    Text posix = {0};
    text_printf(&posix, "^(");
    for (const char *at = python; *at; at++) {
        if (!strncmp(at, "\\d", 2))
            text_printf(&posix, "[0-9]"), at++;
        else if (!strncmp(at, "(?:", 3))
            text_printf(&posix, "("), at += 2;
        else
            text_append(&posix, at, 1);
    }
    text_printf(&posix, ")");
    bool ok = !posix.failed && !strstr(posix.data, "(?") && !strchr(python, '{') &&
              regcomp(regex, posix.data, REG_EXTENDED | REG_NOSUB) == 0;
    text_free(&posix);
    return ok;
}

bool pattern_names_experts(const char *pattern, int layer) {
    enum { LONGEST_PATTERN = 1000 };
    regex_t regex;
    bool is_regex = !strncmp(pattern, "re:", 3), found = false;
    if (strlen(pattern) > LONGEST_PATTERN || (is_regex && !compile(&regex, pattern + 3)))
        return false;
    for (size_t i = 0; !found && i < COUNT_OF(MODELS) * COUNT_OF(BLOCKS) * COUNT_OF(MODULES); i++) {
        char name[128];
        size_t rest = i / COUNT_OF(MODELS);
        snprintf(name, sizeof name, "%slayers.%d.%s%s", MODELS[i % COUNT_OF(MODELS)], layer,
                 BLOCKS[rest % COUNT_OF(BLOCKS)], MODULES[rest / COUNT_OF(BLOCKS)]);
        found = (is_regex ? regexec(&regex, name, 0, NULL, 0) : fnmatch(pattern, name, 0)) == 0;
    }
    if (is_regex)
        regfree(&regex);
    return found;
}

bool patterns_name_experts(const json_t *patterns, int layer) {
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (pattern && pattern_names_experts(pattern, layer))
            return true;
    }
    return false;
}
