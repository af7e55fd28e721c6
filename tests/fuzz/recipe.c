#include "ref/recipe/recipe.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    Recipe recipe, again;
    Text canonical = {0};
    Error error = {""};
    if (recipe_parse(&recipe, text, &error)) {
        recipe_format(&recipe, &canonical);
        REQUIRE(recipe_parse(&again, canonical.data, &error) && recipe_equal(&recipe, &again));
    } else {
        REQUIRE(*error.message);
    }
    text_free(&canonical);
    free(text);
    return 0;
}
