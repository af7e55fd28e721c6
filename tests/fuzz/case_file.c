#include "cases/case_file.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SpecList list = {0};
    Error error = {""};
    offer_file("cases.csv", data, size);
    REQUIRE(case_file_read(&list, "cases.csv", NULL, 0, &error) || strstr(error.message, "cases.csv"));
    check_cases(&list);
    spec_list_free(&list);
    return 0;
}
