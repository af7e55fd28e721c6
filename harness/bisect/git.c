#include "harness/bisect/range.h"

#include "base/files.h"
#include "base/process/process.h"
#include "reports/store/key_index.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The exit status of `git bisect` when its answer is a range. */
enum { ONLY_SKIPPED_LEFT = 2 };

typedef struct {
    Range range;
    const char *repository, *offered;
    const char *none[1];
    KeyIndex tried;
    bool has_worktree, started;
    Arena arena;
} GitRange;

/* Runs git in `folder` with the words, which end with NULL, and returns what it printed, less the last newline. */
static char *run_git(Arena *arena, const char *folder, const char *const *words, Error *error) {
    Text command = {0};
    text_printf(&command, "git -C ");
    text_append_shell_word(&command, folder);
    for (const char *const *word = words; *word; word++) {
        text_printf(&command, " ");
        text_append_shell_word(&command, *word);
    }
    /* Stopping git halfway would leave its locks behind. */
    RunOptions options = {.command = text_string(&command), .capture = true, .uninterruptible = true};
    RunResult result = {0};
    bool ok = (!command.failed || FAIL_NO_MEMORY(error)) && process_run(&options, &result, error);
    bool is_range = result.status == ONLY_SKIPPED_LEFT && strcmp(words[0], "bisect") == 0;
    if (ok && result.status != 0 && !is_range)
        ok = FAIL(error, "git %s %s %.400s", words[0], result.summary, text_string(&result.output));
    size_t length = result.output.length - (result.output.length > 0);
    char *output = ok ? arena_printf(arena, "%.*s", (int)length, text_string(&result.output)) : NULL;
    if (ok && !output)
        (void)FAIL_NO_MEMORY(error);
    text_free(&result.output);
    text_free(&command);
    return output;
}
#define GIT(arena, folder, error, ...) run_git(arena, folder, (const char *const[]){__VA_ARGS__, NULL}, error)

const char *git_head(Arena *arena) {
    Error ignored;
    const char *head = GIT(arena, ".", &ignored, "rev-parse", "HEAD");
    return head ? head : "HEAD";
}

static bool check_out(Range *range, const char *candidate, Error *error) {
    return GIT(&((GitRange *)range)->arena, range->folder, error, "checkout", "--quiet", "--force", "--detach",
               candidate);
}

static const char *describe(Range *range, const char *candidate) {
    GitRange *git = (GitRange *)range;
    Error ignored;
    const char *words = GIT(&git->arena, git->repository, &ignored, "log", "-1", "--no-show-signature",
                            "--format=%s (%an, %as)", candidate, "--");
    return words ? words : "";
}

/* What is left between the good commits and the bad one. Lines that begin with - are the good commits next to it. */
static bool find_boundary(GitRange *git, Boundary *boundary, Error *error) {
    char *lines = GIT(&git->arena, git->range.folder, error, "rev-list", "--boundary", "--topo-order", "--reverse",
                      "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*");
    if (!lines)
        return false;
    *boundary = (Boundary){.suspects = ARENA_NEW(&git->arena, const char *, strlen(lines) / 40 + 1)};
    if (!boundary->suspects)
        return FAIL_NO_MEMORY(error);
    for (char *rest, *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (*line != '-')
            boundary->suspects[boundary->suspect_count++] = line;
        else if (!boundary->last_good || key_index_find(&git->tried, line + 1) == OUTCOME_GOOD)
            boundary->last_good = line + 1;
    return (boundary->last_good && boundary->suspect_count) ||
           FAIL(error, "the failure is older than the point where the two ends part; choose an older good commit");
}

static bool next(Range *range, const char **candidate, Boundary *boundary, Error *error) {
    GitRange *git = (GitRange *)range;
    if (!git->started &&
        !GIT(&git->arena, range->folder, error, "bisect", "start", "--no-checkout", range->bad, range->good))
        return false;
    git->started = true;
    git->offered = GIT(&git->arena, range->folder, error, "rev-parse", "BISECT_HEAD");
    if (!git->offered)
        return false;
    /* When git has finished, BISECT_HEAD stays at a commit that has been tried. */
    *candidate = key_index_find(&git->tried, git->offered) == KEY_ABSENT ? git->offered : NULL;
    return *candidate || find_boundary(git, boundary, error);
}

static bool mark(Range *range, Outcome outcome, Error *error) {
    static const char *const verbs[] = {"good", "bad", "skip"};
    GitRange *git = (GitRange *)range;
    key_index_add(&git->tried, git->offered, outcome);
    if (git->tried.failed)
        return FAIL_NO_MEMORY(error);
    /* git ends by showing the commit's changes, which a partial clone may be unable to fetch. */
    Boundary boundary;
    return GIT(&git->arena, range->folder, error, "bisect", verbs[outcome], git->offered) ||
           (find_boundary(git, &boundary, &(Error){""}) && boundary.suspect_count == 1);
}

static void remove_worktree(GitRange *git) {
    Error ignored;
    GIT(&git->arena, git->repository, &ignored, "worktree", "remove", "--force", "--force", git->range.folder);
}

static void close_git(Range *range) {
    GitRange *git = (GitRange *)range;
    if (git->has_worktree)
        remove_worktree(git);
    key_index_free(&git->tried);
    arena_free(&git->arena);
    free(git);
}

static const char *resolve(GitRange *git, const char *name, size_t length, Error *error) {
    const char *revision = arena_printf(&git->arena, "%.*s^{commit}", (int)length, name);
    const char *commit = revision ? GIT(&git->arena, git->repository, error, "rev-parse", "--verify", "--quiet",
                                        "--end-of-options", revision)
                                  : NULL;
    if (!commit)
        error_format(error, "--git: '%.*s' is not a commit of the repository at %s", (int)length, name,
                     git->repository);
    return commit;
}

static bool read_ends(GitRange *git, const char *ends, Error *error) {
    Range *range = &git->range;
    const char *dots = strstr(ends, "..");
    if (!dots || dots == ends || !dots[2] || dots[2] == '.')
        return FAIL(error, "--git: expected GOOD..BAD, such as v0.1.4..HEAD, not '%.200s'", ends);
    if (!GIT(&git->arena, git->repository, error, "rev-parse", "--git-dir"))
        return FAIL_WITHIN(error, "--git: run this inside the repository, or name it with --repo");
    range->good = resolve(git, ends, (size_t)(dots - ends), error);
    range->bad = range->good ? resolve(git, dots + 2, strlen(dots + 2), error) : NULL;
    if (!range->bad)
        return false;
    range->identity = arena_printf(&git->arena, "%s..%s", range->good, range->bad);
    if (!range->identity)
        return FAIL_NO_MEMORY(error);
    const char *between = GIT(&git->arena, git->repository, error, "rev-list", "--count", range->identity, "--");
    if (!between)
        return false;
    range->count = strtoul(between, NULL, 10) + 1;
    key_index_add(&git->tried, range->good, OUTCOME_GOOD);
    key_index_add(&git->tried, range->bad, OUTCOME_BAD);
    return range->count > 1 || FAIL(error, "--git: %.200s holds no commit; the good one comes first", ends);
}

static bool add_worktree(GitRange *git, const char *out, Error *error) {
    char absolute[PATH_MAX];
    if (!realpath(out, absolute))
        return FAIL(error, "cannot find the folder %s", out);
    git->range.folder = path_join(&git->arena, absolute, ".moecheck-worktree");
    if (!git->range.folder)
        return FAIL_NO_MEMORY(error);
    remove_worktree(git); /* that of a bisect that was killed */
    git->has_worktree = GIT(&git->arena, git->repository, error, "worktree", "add", "--quiet", "--force", "--detach",
                            git->range.folder, git->range.good);
    return git->has_worktree;
}

Range *range_open_git(const char *repository, const char *ends, const char *out, Error *error) {
    GitRange *git = calloc(1, sizeof *git);
    if (!git) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    git->repository = repository;
    git->range = (Range){.candidates = git->none,
                         .check_out = check_out,
                         .describe = describe,
                         .next = next,
                         .mark = mark,
                         .close = close_git};
    if (read_ends(git, ends, error) && add_worktree(git, out, error))
        return &git->range;
    close_git(&git->range);
    return NULL;
}
