#include "base/csv/csv_writer.h"

#include "base/files.h"
#include "tests/support/check_main.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

static const CsvColumn COLUMNS[] = {{.name = "first"}, {.name = "second"}, {0}};

static void assert_file(const char *path, const char *expected) {
    Error error;
    Text text = {0};
    ASSERT_OK(file_read(path, 1 << 20, &text, &error));
    ck_assert_str_eq(text_string(&text), expected);
    text_free(&text);
}

START_TEST(formulas_become_text_and_numbers_stay_numbers) {
    Error error;
    CsvWriter writer;
    csv_writer_init(&writer, scratch_path("cells.csv"), (const char *[]){"a", NULL});
    for (const char *const *text = (const char *[]){"=1+1", "@x", "+1", "-2+3", "-2.5", "a;=b", "it's", NULL}; *text;
         text++)
        csv_put_text(&writer, *text);
    csv_put_integer(&writer, -7);
    csv_put_number(&writer, -0.001234567, 3);
    csv_put_number(&writer, NAN, 3);
    csv_put_number(&writer, 0.1, 0);
    csv_end_row(&writer);
    ASSERT_OK(csv_writer_finish(&writer, &error));
    assert_file(scratch_path("cells.csv"), "a\n'=1+1,'@x,'+1,'-2+3,-2.5,\"a;=b\",it's,-7,-0.00123,,0.1\n");
}
END_TEST

START_TEST(any_text_reads_back_unchanged) {
    enum { ROWS = 3000, LONGEST = 6 };
    static const char marks[] = "=+-@#'\" \t\r\n,;a1.";
    static char texts[ROWS][2][LONGEST + 1];
    unsigned seed = 1;
    Error error;
    CsvWriter writer;
    csv_writer_init_schema(&writer, scratch_path("random.csv"), COLUMNS);
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < 2; column++) {
            for (int i = rand_r(&seed) % LONGEST; i >= 0; i--)
                texts[row][column][i] = marks[rand_r(&seed) % (sizeof marks - 1)];
            csv_put_text(&writer, texts[row][column]);
        }
        csv_end_row(&writer);
    }
    ASSERT_OK(csv_writer_finish(&writer, &error));

    CsvTable table;
    ASSERT_OK(csv_table_read(&table, scratch_path("random.csv"), &(CsvSchema){.columns = COLUMNS}, &error));
    ck_assert_uint_eq(table.rows, ROWS);
    for (size_t row = 0; row < ROWS; row++)
        for (int column = 0; column < 2; column++)
            ck_assert_str_eq(csv_unescape(csv_table_text(&table, row, column)), texts[row][column]);
    csv_table_free(&table);
}
END_TEST

static bool add_row(CsvWriter *writer, const char *text, Error *error) {
    csv_put_text(writer, text);
    csv_end_row(writer);
    return csv_writer_flush(writer, error);
}

START_TEST(a_full_disk_is_reported_and_leaves_whole_rows) {
    const char *kept = scratch_file("kept.csv", "old\n"), *grown = scratch_path("grown.csv");
    char long_text[5000] = "";
    memset(long_text, 'x', sizeof long_text - 1);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});

    Error error, on_append, on_replace;
    CsvWriter growing, replacing;
    csv_writer_init(&growing, grown, (const char *[]){"a", NULL});
    csv_writer_init(&replacing, kept, (const char *[]){"a", NULL});
    bool began = add_row(&growing, "short", &error), appended = add_row(&growing, long_text, &on_append),
         replaced = add_row(&replacing, long_text, &on_replace);
    setrlimit(RLIMIT_FSIZE, &usual);
    csv_writer_free(&growing);
    csv_writer_free(&replacing);

    ck_assert(began && !appended && !replaced);
    ASSERT_CONTAINS(on_append.message, "grown.csv: File too large");
    assert_file(grown, "a\nshort\n");
    assert_file(kept, "old\n");
    ck_assert(!path_exists(scratch_path("kept.csv.partial")));
}
END_TEST

TEST_MAIN(formulas_become_text_and_numbers_stay_numbers, any_text_reads_back_unchanged,
          a_full_disk_is_reported_and_leaves_whole_rows)
