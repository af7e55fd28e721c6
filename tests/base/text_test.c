#include "base/arena.h"
#include "base/names.h"
#include "base/text.h"
#include "tests/support/check_main.h"

#include <stdint.h>

START_TEST(shell_words_are_quoted) {
    Text text = {0};
    text_append_shell_word(&text, "it's $(x)");
    ck_assert_str_eq(text_string(&text), "'it'\\''s $(x)'");
    text_free(&text);
}
END_TEST

START_TEST(escapes_and_broken_utf8_are_replaced) {
    char text[] = "a\033[2J\n\xc2\x9b\xff \xc3\xa9";
    make_printable(text);
    ck_assert_str_eq(text, "a?[2J ??? \xc3\xa9");
}
END_TEST

START_TEST(a_misspelt_name_gets_a_suggestion) {
    const char *const names[] = {"hidden", "top_k", NULL};
    Error error;
    int index = -1;
    ASSERT_OK(names_choose(names, "key", " Top K", &index, &error));
    ck_assert_int_eq(index, 1);
    ck_assert(!names_choose(names, "key", "hidedn", &index, &error));
    ASSERT_CONTAINS(error.message, "did you mean 'hidden'?");
    ck_assert_ptr_null(names_suggest(names, "notes"));
    ck_assert(!names_choose((const char *const[]){"", "crash", NULL}, "cause", "other", &index, &error));
    ASSERT_CONTAINS(error.message, "one of: (empty), crash");
}
END_TEST

START_TEST(arenas_grow_arrays_and_refuse_overflow) {
    Arena arena = {0};
    int *items = NULL;
    for (int i = 0; i < 100; i++) {
        items = arena_grow(&arena, items, i, sizeof *items);
        items[i] = i;
    }
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(items[i], i);
    ck_assert_ptr_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
    ck_assert(arena.failed);
    arena_free(&arena);
}
END_TEST

TEST_MAIN(shell_words_are_quoted, escapes_and_broken_utf8_are_replaced, a_misspelt_name_gets_a_suggestion,
          arenas_grow_arrays_and_refuse_overflow)
