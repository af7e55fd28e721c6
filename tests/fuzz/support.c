#include "tests/fuzz/support.h"

static struct {
    const char *path;
    const uint8_t *data;
    size_t size;
} offered;

void offer_file(const char *path, const uint8_t *data, size_t size) {
    offered.path = path;
    offered.data = data;
    offered.size = size;
}

/* The linker's --wrap sends calls to these. */
bool offered_file_read(const char *path, size_t max_bytes, Text *text, Error *error) __asm__("__wrap_file_read");
bool no_path_exists(const char *path) __asm__("__wrap_path_exists");
bool no_path_is_folder(const char *path) __asm__("__wrap_path_is_folder");

bool offered_file_read(const char *path, size_t max_bytes, Text *text, Error *error) {
    (void)max_bytes;
    if (!offered.path || strcmp(path, offered.path) != 0)
        return FAIL(error, "%s: no such file", path);
    offered.path = NULL;
    text_append(text, (const char *)offered.data, offered.size);
    return true;
}

bool no_path_exists(const char *path) {
    (void)path;
    return false;
}

bool no_path_is_folder(const char *path) {
    return no_path_exists(path);
}

static void check_case(const Spec *spec) {
    SpecList rows = {0}, again = {0};
    Text first = {0}, second = {0};
    Error error;
    REQUIRE(spec_validate(spec, &error) && spec_list_add_rows(&rows, spec, &error) && rows.count);
    spec_format(&rows.specs[rows.count - 1], &first);
    REQUIRE(spec_list_parse(&again, first.data, 1, &error) && again.count == 1);
    spec_format(again.specs, &second);
    REQUIRE(!strcmp(first.data, second.data));
    text_free(&first), text_free(&second);
    spec_list_free(&rows), spec_list_free(&again);
}

void check_cases(const SpecList *list) {
    if (list->count)
        check_case(list->specs);
    if (list->count > 1)
        check_case(&list->specs[list->count - 1]);
}
