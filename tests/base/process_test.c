#include "base/files.h"
#include "base/process/process.h"
#include "base/process/process_log.h"
#include "tests/support/check_main.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_running(int pid) {
    char path[64];
    Text status = {0};
    Error error;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    bool running = file_read(path, 4096, &status, &error) && !strstr(text_string(&status), ") Z");
    text_free(&status);
    return running;
}

static void assert_ends(int pid) {
    ck_assert_int_gt(pid, 1);
    for (int i = 0; i < 2000 && is_running(pid); i++)
        usleep(10000);
    ck_assert(!is_running(pid));
}

START_TEST(output_status_and_last_words_are_reported) {
    Error error;
    RunResult result;
    RunOptions options = {.command = "pwd; printf 'no\\033[2J way\\n' >&2; exit 7", .folder = "/usr", .capture = true};
    ASSERT_OK(process_run(&options, &result, &error));
    ck_assert_int_eq(result.status, 7);
    ck_assert_str_eq(text_string(&result.output), "/usr\n");
    ck_assert_str_eq(result.summary, "exited with status 7; it last printed: no?[2J way");
    text_free(&result.output);
    ck_assert(!process_run(&(RunOptions){.command = "true", .folder = "/no/such/folder"}, &result, &error));
}
END_TEST

START_TEST(a_timeout_ends_even_children_that_ignore_sigterm) {
    Error error;
    RunResult result;
    RunOptions options = {.command = "trap '' TERM; sleep 600 & echo $!; wait", .timeout = 1, .capture = true};
    ASSERT_OK(process_run(&options, &result, &error));
    ck_assert(result.timed_out);
    assert_ends((int)strtol(text_string(&result.output), NULL, 10));
    text_free(&result.output);
}
END_TEST

START_TEST(children_end_when_their_starter_is_killed) {
    const char *path = scratch_path("child");
    pid_t starter = fork();
    if (!starter) {
        Error error;
        Process process;
        if (process_start(&process, "trap '' TERM; sleep 600 & echo $! >new; mv new child; wait", scratch_path("."),
                          &error))
            while (!path_exists(path))
                usleep(1000);
        raise(SIGKILL);
    }
    waitpid(starter, NULL, 0);
    Error error;
    Text child = {0};
    ASSERT_OK(file_read(path, 100, &child, &error));
    assert_ends((int)strtol(text_string(&child), NULL, 10));
    text_free(&child);
}
END_TEST

START_TEST(a_flood_leaves_a_bounded_log_with_its_end) {
    Error error;
    RunResult result;
    RunOptions options = {.command = "yes | head -c 20000000; echo the end", .log_path = scratch_path("log")};
    ASSERT_OK(process_run(&options, &result, &error));
    Text log = {0};
    ASSERT_OK(file_read(options.log_path, PROCESS_LOG_MAX_BYTES + 2 * PROCESS_LOG_TAIL_BYTES, &log, &error));
    ck_assert_str_eq(log.data + log.length - 10, "y\nthe end\n");
    text_free(&log);
}
END_TEST

TEST_MAIN(output_status_and_last_words_are_reported, a_timeout_ends_even_children_that_ignore_sigterm,
          children_end_when_their_starter_is_killed, a_flood_leaves_a_bounded_log_with_its_end)
