#include "harness/bisect/question.h"

#include "base/files.h"
#include "harness/cli/identity.h"

#include <string.h>

static void describe_question(const Bisect *bisect, const char *status, Environment *question) {
    const AttemptCommands *commands = &bisect->attempts->commands;
    const char *cases = digest_rows(bisect->rows, &question->arena);
    environment_set(question, "", "", ENV_STATUS, status);
    environment_set(question, "", "", "candidates", bisect->attempts->range->identity);
    environment_set(question, "", "", "cases", cases ? cases : "");
    environment_set(question, "", "", "subject", commands->subject.command);
    environment_set(question, "", "", "build", commands->build ? commands->build : "");
    environment_set(question, "", "", "recipe", commands->recipe ? commands->recipe_text : "");
    environment_set(question, "", "", "cause", CAUSE_NAMES[bisect->cause]);
}

static bool matches_earlier(const Environment *question, const Environment *earlier, const char *out, bool reopen,
                            Error *error) {
    for (const EnvEntry *entry = question->entries; entry < question->entries + question->count; entry++)
        if (strcmp(entry->key, ENV_STATUS) != 0 &&
            strcmp(entry->value, environment_get(earlier, "", "", entry->key)) != 0)
            return FAIL(error, "%s holds a bisect that differs in its %s; choose another folder with --out", out,
                        entry->key);
    return reopen || strcmp(environment_get(earlier, "", "", ENV_STATUS), "complete") != 0 ||
           FAIL(error,
                "%s holds a finished bisect; choose another folder with --out, or add --resume to try its "
                "skipped candidates again",
                out);
}

static bool record_question(const Bisect *bisect, const char *status, bool reopen, Error *error) {
    Environment question = {0}, earlier = {0};
    describe_question(bisect, status, &question);
    const char *out = bisect->attempts->out, *path = path_join(&question.arena, out, "question.csv");
    bool ok = !environment_out_of_memory(&question) || FAIL_NO_MEMORY(error);
    if (ok && path_exists(path))
        ok = environment_load(&earlier, path, error) && matches_earlier(&question, &earlier, out, reopen, error);
    else if (ok && bisect->attempts->count)
        ok = FAIL(error, "%s holds steps of something else; choose another folder with --out", out);
    ok = ok && environment_save(&question, path, error);
    environment_free(&question);
    environment_free(&earlier);
    return ok;
}

bool question_ask(const Bisect *bisect, bool reopen, Error *error) {
    return record_question(bisect, "incomplete", reopen, error);
}

bool question_close(const Bisect *bisect, Error *error) {
    return record_question(bisect, "complete", true, error);
}
