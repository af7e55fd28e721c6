#include "base/files.h"
#include "tests/support/check_main.h"

START_TEST(folders_are_made_and_listed_in_order) {
    Error error;
    Arena arena = {0};
    ASSERT_OK(folder_create(scratch_path("a//b/"), &error));
    for (int i = 19; i >= 0; i--)
        ASSERT_OK(file_write(scratch_path("a/b/%02d.%s", i, i < 16 ? "csv" : "txt"), "x", 1, &error));
    const char **names = folder_list(&arena, scratch_path("a/b"), ".csv", &error);
    ck_assert_str_eq(names[0], "00");
    ck_assert_str_eq(names[15], "15");
    ck_assert_ptr_null(names[16]);
    ck_assert(!folder_create(scratch_path("a/b/00.csv/c"), &error));
    ASSERT_CONTAINS(error.message, "00.csv: a file has that name");
    arena_free(&arena);
}
END_TEST

START_TEST(limits_and_full_disks_are_reported) {
    Error error;
    Text text = {0};
    ck_assert(!file_read(scratch_file("long", "12345"), 4, &text, &error));
    ASSERT_CONTAINS(error.message, "larger than the limit of 4 bytes");
    ck_assert(!file_write("/dev/full", "x", 1, &error));
    ASSERT_CONTAINS(error.message, "No space left");
    text_free(&text);
}
END_TEST

TEST_MAIN(folders_are_made_and_listed_in_order, limits_and_full_disks_are_reported)
