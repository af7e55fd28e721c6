#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    SpecList list = {0};
    Error error = {""};
    REQUIRE(spec_list_parse(&list, text, 0, &error) ? list.count > 0 : *error.message);
    check_cases(&list);
    spec_list_free(&list);
    free(text);
    return 0;
}
