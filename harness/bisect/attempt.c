#include "harness/bisect/attempt.h"

#include "base/files.h"
#include "base/process/process.h"

#include <string.h>

static const char *next_folder(Attempts *attempts) {
    return arena_printf(&attempts->arena, "%s/steps/%03d", attempts->out, attempts->count + 1);
}

static Attempt *load_attempt(Attempts *attempts, const char *folder, Error *error) {
    Attempt *attempt = ARENA_NEW(&attempts->arena, Attempt, 1);
    if (!attempt) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    *attempts->end = attempt;
    attempts->end = &attempt->next;
    attempts->count++;
    return run_folder_load(&attempt->folder, folder, error) ? attempt : NULL;
}

bool attempts_open(Attempts *attempts, Error *error) {
    attempts->end = &attempts->first;
    const Attempt *last = NULL;
    for (const char *folder; (folder = next_folder(attempts));) {
        const char *environment = path_join(&attempts->arena, folder, ENV_FILE);
        if (!environment || !path_exists(environment))
            break;
        last = load_attempt(attempts, folder, error);
        if (!last)
            return false;
    }
    /* A bisect that was killed never got to its clean-up. */
    if (last && last->folder.state == RUN_INCOMPLETE && !*run_folder_fact(&last->folder, ATTEMPT_CLEANED))
        visit_clean_up(&(Visit){.commands = &attempts->commands,
                                .range = attempts->range,
                                .candidate = run_folder_fact(&last->folder, ATTEMPT_CANDIDATE)});
    return !attempts->arena.failed || FAIL_NO_MEMORY(error);
}

static Attempt *find_earlier(const Attempts *attempts, const char *candidate, Purpose purpose) {
    for (Attempt *attempt = attempts->first; attempt; attempt = attempt->next) {
        const RunFolder *folder = &attempt->folder;
        if (!attempt->used && folder->state == RUN_COMPLETE &&
            strcmp(run_folder_fact(folder, ATTEMPT_CANDIDATE), candidate) == 0 &&
            strcmp(run_folder_fact(folder, ATTEMPT_PURPOSE), PURPOSE_NAMES[purpose]) == 0 &&
            !(attempts->retry_obstacles && *run_folder_fact(folder, ATTEMPT_OBSTACLE)))
            return attempt;
    }
    return NULL;
}

static Attempt *make_attempt(Attempts *attempts, Visit *visit, Error *error) {
    const char *folder = next_folder(attempts);
    visit->command_log = path_join(&attempts->arena, folder, "commands.log");
    visit->subject_log = path_join(&attempts->arena, folder, "subject.log");
    bool ok = (!attempts->arena.failed || FAIL_NO_MEMORY(error)) && (!interrupted() || FAIL(error, "interrupted")) &&
              benches_plan(&attempts->benches, visit->chase, error);
    visit->writer = ok ? run_writer_open(folder, RUN_WRITER_NEW, error) : NULL;
    ok = visit->writer && visit_candidate(visit, error);
    run_writer_close(visit->writer);
    return ok ? load_attempt(attempts, folder, error) : NULL;
}

const RunFolder *attempts_next(Attempts *attempts, const char *candidate, Purpose purpose, const Chase *chase,
                               bool reuse, Error *error) {
    Attempt *attempt = reuse ? find_earlier(attempts, candidate, purpose) : NULL;
    if (!attempt)
        attempt = make_attempt(
            attempts,
            &(Visit){&attempts->commands, attempts->range, &attempts->benches, candidate, purpose, .chase = chase},
            error);
    if (!attempt)
        return NULL;
    attempt->used = true;
    return &attempt->folder;
}

void attempts_close(Attempts *attempts) {
    for (Attempt *attempt = attempts->first; attempt; attempt = attempt->next)
        run_folder_free(&attempt->folder);
    benches_free(&attempts->benches);
    arena_free(&attempts->arena);
}

Finding attempt_finding(const Chase *chase, const RunFolder *attempt) {
    Finding finding = chase_judge_rows(chase, attempt);
    const char *obstacle = run_folder_fact(attempt, ATTEMPT_OBSTACLE);
    if (finding.outcome == OUTCOME_SKIP && !finding.row && *obstacle) {
        finding.why.length = 0;
        text_printf(&finding.why, "%s", obstacle);
    }
    return finding;
}
