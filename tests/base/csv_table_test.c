#include "base/csv/csv_table.h"
#include "base/numeric.h"
#include "tests/support/check_main.h"

enum { NAME, HIDDEN, ALPHA };
static const CsvColumn COLUMNS[] = {
    {"name", NULL, false}, {"hidden", "hidden_size model_dim", true}, {"alpha", NULL, false}, {0}};
static const CsvSchema TYPED = {.columns = COLUMNS}, WRITTEN = {COLUMNS, .whole_rows = true};

static CsvTable parsed(const char *text, const CsvSchema *schema) {
    CsvTable table;
    Error error;
    ASSERT_OK(csv_table_parse(&table, "t.csv", text, strlen(text), schema, &error));
    return table;
}

static void assert_refused(const char *text, const CsvSchema *schema, const char *message) {
    CsvTable table;
    Error error;
    ck_assert_msg(!csv_table_parse(&table, "t.csv", text, strlen(text), schema, &error), "%s", text);
    ASSERT_CONTAINS(error.message, message);
    csv_table_free(&table);
}

static void assert_is_the_sample(CsvTable *table) {
    Error error;
    int hidden = 0;
    double alpha = 0;
    ck_assert_uint_eq(table->rows, 1);
    ck_assert_str_eq(csv_table_text(table, 0, NAME), "a");
    ASSERT_OK(csv_table_int(table, 0, HIDDEN, 1, 9999, &hidden, &error));
    ASSERT_OK(parse_real(csv_table_text(table, 0, ALPHA), table->numbers, &alpha, &error));
    ck_assert_int_eq(hidden, 2880);
    ck_assert_double_eq(alpha, 1.702);
    csv_table_free(table);
}

START_TEST(every_way_of_saving_gives_the_same_table) {
    const char *const files[] = {
        "name,hidden,alpha\na,2880,1.702",
        "\xEF\xBB\xBFname,hidden,alpha\r\na,2880,1.702\r\n",
        "name,hidden,alpha\ra,2880,1.702\r",
        "sep=;\nName;Hidden Size;ALPHA\na;2.880;1,702\n;;\n",
        "\talpha\tname\tmodel_dim\n\t1.702\ta\t2880.0\n",
        "Shapes, \"March\nname\n\n alpha , notes, hidden,name,\n# a, \"comment\n1.702,5\" x,\"2,880\", a ,,\n",
        "#,name,hidden,alpha\n\"# saved, by a spreadsheet\",,,\n1,a,2880,1.702\n",
        "name,hidden,alpha,date\nname,hidden,alpha,date\na,2880,1.702\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CsvTable table = parsed(files[i], &TYPED);
        assert_is_the_sample(&table);
    }
}
END_TEST

START_TEST(utf16_is_converted) {
    const char *text = "name\thidden\talpha\r\na\t2880\t1.702\r\n";
    char wide[128] = "\xFF\xFE";
    for (size_t i = 0; text[i]; i++)
        wide[2 + 2 * i] = text[i];
    CsvTable table;
    Error error;
    ASSERT_OK(csv_table_parse(&table, "t.csv", wide, 2 + 2 * strlen(text), &TYPED, &error));
    assert_is_the_sample(&table);
}
END_TEST

START_TEST(quoted_text_is_exact_and_lines_are_counted) {
    CsvTable table = parsed("# about it,,\nname,hidden,extra\n\" a,\"\"b\"\"\r\n\n# c \",1,x\n\nd,two\n", &TYPED);
    Error error;
    int hidden = 0;
    ck_assert_str_eq(table.description, "about it");
    ck_assert_str_eq(csv_table_text(&table, 0, NAME), " a,\"b\"\r\n\n# c ");
    ck_assert_str_eq(table.names[table.known_columns], "extra");
    ck_assert_str_eq(csv_table_text(&table, 0, table.known_columns), "x");
    ck_assert(!csv_table_int(&table, 1, HIDDEN, 1, 9, &hidden, &error));
    ck_assert_str_eq(error.message, "t.csv:7: column 'hidden': expected a whole number from 1 to 9, not 'two'");
    csv_table_free(&table);
}
END_TEST

START_TEST(mistakes_are_named) {
    assert_refused("", &TYPED, "t.csv:1: expected a header row");
    assert_refused("a,2880\n", &TYPED, "expected a header row");
    assert_refused("name,alpha\n", &TYPED, "no column 'hidden'");
    assert_refused("\nhidden,alpah\n", &TYPED, "t.csv:2: unknown column 'alpah'; did you mean 'alpha'?");
    assert_refused("modle_dim\n1\n", &TYPED, "did you mean 'hidden'?");
    assert_refused("hidden,model_dim\n", &TYPED, "both mean 'hidden'");
    assert_refused("name,hidden\na,1\nhidden,name,alpha\n2,b,3\n", &TYPED, "t.csv:3: 3 cells");
    assert_refused("name,hidden\na,2,880\n", &TYPED, "t.csv:2: 3 cells, but the header has 2");
    assert_refused("name,hidden\n\"a,1\nb,2\n", &TYPED, "t.csv:2: a quote opens here");
    assert_refused("name,hidden\n\"a,1\n\"b\",2\n", &WRITTEN, "t.csv:2: a quote opens here");
    assert_refused("name,hidden,alpha\na,1\nb,2,3\n", &WRITTEN, "t.csv:2: 2 cells");
}
END_TEST

START_TEST(a_written_file_loses_no_row_unseen) {
    const char *const files[] = {"name,hidden,alpha\n#7,1,2\nb,2", "name,hidden,alpha\n#7,1,2\n\"b"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CsvTable table = parsed(files[i], &WRITTEN);
        ck_assert(table.torn);
        ck_assert_uint_eq(table.rows, 1);
        ck_assert_str_eq(csv_table_text(&table, 0, NAME), "#7");
        csv_table_free(&table);
    }
}
END_TEST

START_TEST(files_that_cannot_be_read_are_named) {
    CsvTable table;
    Error error;
    ck_assert(!csv_table_read(&table, scratch_path("absent.csv"), &TYPED, &error));
    ASSERT_CONTAINS(error.message, "absent.csv: No such file");
    ck_assert(!csv_table_read(&table, scratch_path("."), &TYPED, &error));
    ASSERT_CONTAINS(error.message, "Is a directory");
    ASSERT_OK(csv_table_read(&table, scratch_file("t.csv", "name,hidden,alpha\na,2880,1.702\n"), &TYPED, &error));
    assert_is_the_sample(&table);
}
END_TEST

TEST_MAIN(every_way_of_saving_gives_the_same_table, utf16_is_converted, quoted_text_is_exact_and_lines_are_counted,
          mistakes_are_named, a_written_file_loses_no_row_unseen, files_that_cannot_be_read_are_named)
