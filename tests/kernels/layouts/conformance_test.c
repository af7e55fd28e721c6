/* Against what upstream's own functions returned and raised. */
#include "base/csv/csv_table.h"
#include "base/message/message.h"
#include "harness/cli/command.h"
#include "kernels/layouts/layout.h"
#include "tests/support/check_main.h"

#include <string.h>

enum { MOST_WORDS = 32 };

/* Runs `moecheck layout` with the parameters of an index row that are settings, as opposed to results. */
static int run_layout(const char *name, const char *parameters, bool inverse, const char *in, const char *out) {
    Arena arena = {0};
    const char *words[MOST_WORDS] = {"layout", name, in, out, "--inverse"};
    int count = inverse ? 5 : 4;
    char *rest = arena_strdup(&arena, parameters);
    for (const char *pair; (pair = strsep(&rest, ";"));)
        if (strncmp(pair, "pad=", 4) != 0 && strncmp(pair, "silent=", 7) != 0 && !strstr(pair, "_len="))
            words[count++] = arena_printf(&arena, "--set=%s", pair);
    words[count] = NULL;
    int status = command_dispatch((char *const *)words);
    arena_free(&arena);
    return status;
}

static void assert_same_bytes(const char *got_path, const char *wanted_path, const char *wanted_name) {
    Error error;
    Message got = {0}, wanted = {0};
    ASSERT_OK(message_map(&got, got_path, &error) && message_map(&wanted, wanted_path, &error));
    const Tensor *a = message_tensor(&got, "output"), *b = message_tensor(&wanted, wanted_name);
    ck_assert_msg(tensor_bytes(a) == tensor_bytes(b) && memcmp(a->data, b->data, tensor_bytes(a)) == 0,
                  "%s of %s differs", wanted_name, wanted_path);
    message_free(&got);
    message_free(&wanted);
}

START_TEST(every_vector_matches_in_both_directions) {
    enum { FILE_NAME, LAYOUT, PARAMETERS };
    const CsvColumn columns[] = {{.name = "file"}, {.name = "layout"}, {.name = "parameters"}, {0}};
    Error error;
    CsvTable table;
    ASSERT_OK(csv_table_read(&table, vector_path("layouts/index.csv"), &(CsvSchema){.columns = columns}, &error));
    ck_assert_uint_ge(table.rows, 24);
    for (size_t row = 0; row < table.rows; row++) {
        const char *name = csv_table_text(&table, row, LAYOUT), *parameters = csv_table_text(&table, row, PARAMETERS);
        const char *vector = vector_path("layouts/%s", csv_table_text(&table, row, FILE_NAME));
        const char *arranged = scratch_path("arranged"), *plain = scratch_path("plain");
        int status =
            strstr(parameters, "silent=1") || strstr(vector, "e8m0_shuffle_e3_n48") ? STATUS_FAILED : STATUS_OK;
        ck_assert_msg(run_layout(name, parameters, false, vector, arranged) == status, "%s", vector);
        assert_same_bytes(arranged, vector, "output");
        ck_assert_msg(run_layout(name, "silent=", true, arranged, plain) == status, "%s", vector);
        if (!strstr(parameters, "expert_mask=1")) /* which drops ids */
            assert_same_bytes(plain, vector, "input");
    }
    csv_table_free(&table);
}
END_TEST

enum { NAME, EXPERTS, ROWS, COLS, GATE_UP, OUTCOME, ERROR_TEXT, BYTES, MISPLACED, FOREIGN };

static size_t size_in(const CsvTable *table, size_t row, int column) {
    Error error;
    int64_t value = 0;
    ASSERT_OK(csv_table_whole(table, row, column, 0, INT64_MAX, &value, &error));
    return (size_t)value;
}

START_TEST(every_reshape_outcome_is_predicted) {
    const CsvColumn columns[] = {{.name = "layout"},
                                 {.name = "E"},
                                 {.name = "N"},
                                 {.name = "cols"},
                                 {.name = "gate_up"},
                                 {.name = "outcome"},
                                 {.name = "error"},
                                 {.name = "output_bytes"},
                                 {.name = "misplaced_pct"},
                                 {.name = "foreign_expert_bytes"},
                                 {0}};
    const char *const outcomes[] = {"ok", "ok_padded", "silent", "error"};
    Error error;
    CsvTable table;
    ASSERT_OK(
        csv_table_read(&table, vector_path("layouts/reshape-outcomes.csv"), &(CsvSchema){.columns = columns}, &error));
    ck_assert_uint_ge(table.rows, 150);
    for (size_t row = 0; row < table.rows; row++) {
        Layout layout = LAYOUT_COUNT;
        const char *listed = csv_table_text(&table, row, MISPLACED);
        double misplaced = 0;
        ASSERT_OK(layout_choose(csv_table_text(&table, row, NAME), &layout, &error));
        ASSERT_OK(parse_is_blank(listed) || parse_real(listed, NUMBERS_POINT, &misplaced, &error));
        LayoutOutcome outcome =
            layout_check(layout, (LayoutShape){size_in(&table, row, EXPERTS), size_in(&table, row, ROWS),
                                               size_in(&table, row, COLS), .gate_up = size_in(&table, row, GATE_UP)});
        ck_assert_str_eq(outcomes[outcome.fit], csv_table_text(&table, row, OUTCOME));
        ck_assert_str_eq(outcome.fit == FIT_REFUSED ? outcome.message : "", csv_table_text(&table, row, ERROR_TEXT));
        ck_assert_uint_eq(outcome.bytes, size_in(&table, row, BYTES));
        ck_assert_double_eq_tol(100 * outcome.misplaced, misplaced, 0.0501);
        ck_assert_uint_eq(outcome.foreign_bytes, size_in(&table, row, FOREIGN));
    }
    csv_table_free(&table);
}
END_TEST

CONFORMANCE_MAIN(every_vector_matches_in_both_directions, every_reshape_outcome_is_predicted)
