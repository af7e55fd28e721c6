#include "reports/store/run_writer.h"

#include "base/files.h"
#include "tests/support/check_main.h"

#include <math.h>
#include <stdlib.h>

static void load_stored_run(RunFolder *folder) {
    const char *source = getenv("MOECHECK_SOURCE");
    Arena arena = {0};
    Error error;
    ASSERT_OK(run_folder_load(folder, path_join(&arena, source ? source : ".", "tests/reports/format-1"), &error));
    arena_free(&arena);
}

static void assert_is_stored_run(const RunFolder *folder) {
    ck_assert_int_eq(folder->state, RUN_COMPLETE);
    ck_assert_uint_eq(folder->count, 4);
    const ResultRow *failed = &folder->rows[0], *passed = &folder->rows[1], *declined = &folder->rows[3];
    ck_assert(failed->verdict == VERDICT_FAIL && failed->cause == CAUSE_MISMATCH && failed->outside == 1201);
    ck_assert_str_eq(failed->diagnosis, "clamp-dropped");
    ck_assert_int_eq(failed->mismatch_count, 3);
    ck_assert(failed->mismatches[2].token == 5 && failed->mismatches[2].got == 3.3125);
    const HeatMap *map = failed->heat_map;
    ck_assert(map->rows == 13 && map->columns == 64 && map->cells[1][2] == 9 && map->cells[1][3] == 0);
    ck_assert_str_eq(passed->case_name, "=plain");
    ck_assert(passed->gain == -0.000154652 && passed->noise == 2.15934e-05 && !passed->heat_map);
    ck_assert(declined->verdict == VERDICT_UNSUPPORTED && isnan(declined->rms_error));
    ck_assert_str_eq(environment_get(&folder->environment, "w4a16", "host", ENV_SUBJECT),
                     "--kernel w4a16 --fault clamp-dropped");
}

/* The folder was written by the first release. Every later one must go on reading it. */
START_TEST(format_1_still_opens) {
    RunFolder folder;
    load_stored_run(&folder);
    assert_is_stored_run(&folder);
    run_folder_free(&folder);
}
END_TEST

/* Adds whichever rows the folder lacks, as `run --resume` does. */
static void write_rows(const char *path, const RunFolder *rows, bool finish) {
    Error error;
    RunWriter *writer = run_writer_open(path, RUN_WRITER_RESUME, &error);
    ASSERT_OK(writer);
    environment_set(run_writer_environment(writer), "w4a16", "host", ENV_SUBJECT,
                    "--kernel w4a16 --fault clamp-dropped");
    for (size_t i = 0; i < rows->count; i++)
        if (!run_writer_find_earlier(writer, &rows->rows[i]))
            ASSERT_OK(run_writer_add(writer, &rows->rows[i], &error));
    if (finish)
        ASSERT_OK(run_writer_finish(writer, &error));
    run_writer_close(writer);
}

START_TEST(a_run_cut_at_any_byte_resumes_to_the_same_rows) {
    Error error;
    RunFolder stored, found;
    load_stored_run(&stored);
    write_rows(scratch_path("cut"), &stored, false);
    Text whole = {0}, environment = {0};
    ASSERT_OK(file_read(scratch_path("cut/results.csv"), 1 << 20, &whole, &error));
    ASSERT_OK(file_read(scratch_path("cut/env.csv"), 1 << 20, &environment, &error));
    size_t whole_rows = 0;
    for (size_t length = strcspn(whole.data, "\n") + 1; length < whole.length; length++) {
        scratch_file("cut/env.csv", environment.data);
        char *cut = strndup(whole.data, length);
        scratch_file("cut/results.csv", cut);
        free(cut);
        ASSERT_OK(run_folder_load(&found, scratch_path("cut"), &error));
        ck_assert(found.state == RUN_INCOMPLETE && found.count == whole_rows);
        run_folder_free(&found);
        whole_rows += whole.data[length] == '\n';
        if (length % 199 == 0 || length + 1 == whole.length) {
            write_rows(scratch_path("cut"), &stored, true);
            ASSERT_OK(run_folder_load(&found, scratch_path("cut"), &error));
            assert_is_stored_run(&found);
            run_folder_free(&found);
        }
    }
    text_free(&whole);
    text_free(&environment);
    run_folder_free(&stored);
}
END_TEST

START_TEST(a_folder_is_neither_shared_nor_overwritten) {
    Error error;
    RunWriter *first = run_writer_open(scratch_path("taken"), RUN_WRITER_NEW, &error);
    ASSERT_OK(first && run_writer_save(first, &error));
    ck_assert_ptr_null(run_writer_open(scratch_path("taken"), RUN_WRITER_RESUME, &error));
    ASSERT_CONTAINS(error.message, "in use by another moecheck");
    run_writer_close(first);
    ck_assert_ptr_null(run_writer_open(scratch_path("taken"), RUN_WRITER_NEW, &error));
    ASSERT_CONTAINS(error.message, "already holds a run");
}
END_TEST

START_TEST(a_spreadsheet_s_copy_reads_the_same) {
    Error error;
    RunFolder folder;
    const char *path =
        scratch_file("saved.csv", "\xEF\xBB\xBFNightly\r\n\r\nVerdict; RMS Error ;Notes;Spec;Arch;Kernel;Elements\r\n"
                                  "PASS;1,234;x;Hidden=64, tokens = 4,opt.Tile=A;gfx950;k;2880.0\r\n");
    ASSERT_OK(run_folder_load(&folder, path, &error));
    ck_assert(folder.count == 1 && folder.state == RUN_UNMARKED);
    ck_assert(folder.rows[0].verdict == VERDICT_PASS && folder.rows[0].rms_error == 1.234 &&
              folder.rows[0].elements == 2880);
    ck_assert_str_eq(folder.rows[0].spec, "hidden=64,tokens=4,opt.Tile=A");
    run_folder_free(&folder);
}
END_TEST

START_TEST(bad_rows_are_refused_with_their_place) {
    static const char *const cases[][2] = {
        {"2,k,host,s=1,pass,0.1", "bad.csv:2: column 'format': format 2 needs a newer moecheck"},
        {"1,k,host,s=1,pas,0.1", "did you mean 'pass'"},
        {"1,k,host,s=1,,0.1", "bad.csv:2: column 'verdict'"},
        {"1,k,host,s=1,pass,small", "bad.csv:2: column 'rms_error'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char content[200];
        snprintf(content, sizeof content, "format,kernel,arch,spec,verdict,rms_error\n%s\n", cases[i][0]);
        Error error;
        RunFolder folder;
        ck_assert(!run_folder_load(&folder, scratch_file("bad.csv", content), &error));
        ASSERT_CONTAINS(error.message, cases[i][1]);
        run_folder_free(&folder);
    }
}
END_TEST

TEST_MAIN(format_1_still_opens, a_run_cut_at_any_byte_resumes_to_the_same_rows,
          a_folder_is_neither_shared_nor_overwritten, a_spreadsheet_s_copy_reads_the_same,
          bad_rows_are_refused_with_their_place)
