#include "base/files.h"
#include "harness/cli/command.h"
#include "harness/selection/selection.h"
#include "planner/output.h"
#include "reports/store/key_index.h"

#include <string.h>

static const char DEFAULT_ARCHS[] = "gfx90a,gfx942,gfx950,gfx1250";
/* A plan of up to this many rows is explained in full without --why. */
enum { FEW_ROWS = 4 };

typedef struct {
    RuleSet rules;
    SpecList cases;
    const char **archs;
    size_t arch_count;
    const char *forced;
    bool why;
    CsvWriter writer;
    KeyIndex planned;
    size_t verdicts[VERDICT_UNSUPPORTED + 1], warnings;
    Arena arena;
} Session;

static bool add_archs(Session *session, const char *list, Error *error) {
    char *rest = arena_strdup(&session->arena, list);
    if (!rest)
        return FAIL_NO_MEMORY(error);
    for (const char *typed, *arch; (typed = strsep(&rest, ",|"));) {
        if (!rules_choose_arch(&session->rules, typed, &arch, error))
            return FAIL_WITHIN(error, "--arch");
        size_t index = 0;
        while (index < session->arch_count && strcmp(session->archs[index], arch) != 0)
            index++;
        if (index < session->arch_count)
            continue;
        session->archs = arena_grow(&session->arena, session->archs, session->arch_count, sizeof *session->archs);
        if (!session->archs)
            return FAIL_NO_MEMORY(error);
        session->archs[session->arch_count++] = arch;
    }
    return true;
}

static bool read_flags(Session *session, const Args *args, Error *error) {
    const char *rules = args_text(args, "rules"), *list;
    int forced = -1;
    if (!rules_load(&session->rules, rules ? rules : DEFAULT_RULES, error) ||
        !args_choice(args, "backend", session->rules.backends, &forced, error))
        return false;
    session->forced = forced < 0 ? NULL : session->rules.backends[forced];
    for (int at = 0; (list = args_next(args, "arch", &at));)
        if (!add_archs(session, list, error))
            return false;
    if ((session->arch_count == 0 && !add_archs(session, DEFAULT_ARCHS, error)) ||
        !select_cases(args, NULL, &session->cases, error))
        return false;
    session->why = args_has(args, "why") || session->cases.count * session->arch_count <= FEW_ROWS;
    return true;
}

static bool plan_on_arch(Session *session, const Spec *spec, const char *spec_text, const char *arch, Error *error) {
    Arena arena = {0};
    Plan plan;
    bool ok = plan_make(&plan, &session->rules, spec, arch, session->forced, &arena, error);
    if (ok) {
        plan_print(&plan, session->why, stdout);
        plan_put_row(&plan, spec_text, session->rules.name, session->forced, &session->writer);
        session->verdicts[plan.verdict]++;
        session->warnings += plan.verdict == VERDICT_PASS && plan.finding_count > 0;
    }
    arena_free(&arena);
    return ok;
}

static bool plan_case(Session *session, size_t index, Error *error) {
    const Spec *spec = &session->cases.specs[index];
    Text text = {0};
    spec_format(spec, &text);
    bool is_new = key_index_add(&session->planned, text_string(&text), index) == index;
    bool ok = (!text.failed && !session->planned.failed) || FAIL_NO_MEMORY(error);
    for (size_t i = 0; ok && is_new && i < session->arch_count; i++)
        ok = plan_on_arch(session, spec, text_string(&text), session->archs[i], error);
    text_free(&text);
    return ok;
}

static void print_summary(const Session *session) {
    fputs("\nrules ", stdout);
    put_printable(session->rules.name, stdout);
    printf(": %zu passed", session->verdicts[VERDICT_PASS]);
    if (session->warnings > 0)
        printf(" (%zu with a warning)", session->warnings);
    printf(", %zu failed, %zu unsupported\n", session->verdicts[VERDICT_FAIL], session->verdicts[VERDICT_UNSUPPORTED]);
}

static bool plan_all(Session *session, const char *folder, Error *error) {
    const char *path = path_join(&session->arena, folder ? folder : "", "plan.csv");
    if (!path)
        return FAIL_NO_MEMORY(error);
    if (folder && !folder_create(folder, error))
        return false;
    csv_writer_init(&session->writer, path, PLAN_COLUMNS);
    for (size_t i = 0; i < session->cases.count; i++)
        if (!plan_case(session, i, error))
            return false;
    print_summary(session);
    if (!folder)
        return true;
    bool replaced = path_exists(path);
    if (!csv_writer_finish(&session->writer, error))
        return false;
    fputs(replaced ? "replaced " : "wrote ", stdout);
    put_printable(path, stdout);
    putchar('\n');
    return true;
}

static int exit_status(const Session *session, bool allow_unsupported, Error *error) {
    const size_t *verdicts = session->verdicts;
    if (verdicts[VERDICT_FAIL] > 0)
        return STATUS_FAILED;
    if (verdicts[VERDICT_PASS] > 0 && (allow_unsupported || verdicts[VERDICT_UNSUPPORTED] == 0))
        return STATUS_OK;
    error_format(error, "no verdict: the rules have no backend for %s",
                 verdicts[VERDICT_PASS] > 0 ? "some cases (--allow-unsupported accepts that)" : "any case");
    return STATUS_NO_VERDICT;
}

static int run(const Args *args, Error *error) {
    Session session = {0};
    int status = STATUS_USAGE;
    if (read_flags(&session, args, error) && plan_all(&session, args_text(args, "out"), error)) {
        error->message[0] = '\0'; /* a name that was tried one way and found another may have left one */
        status = exit_status(&session, args_has(args, "allow-unsupported"), error);
    }
    csv_writer_free(&session.writer);
    key_index_free(&session.planned);
    spec_list_free(&session.cases);
    rules_free(&session.rules);
    arena_free(&session.arena);
    return status;
}

const Command COMMAND_PLAN = {
    .name = "plan",
    .summary = "Predict backend choice, padding and reshape failures without a GPU",
    .usage = "CASES [--arch A] [--backend B] [--rules NAME|FILE] [--out DIR]",
    .details = "Follows a serving stack's rules to the backend that each case gets on each arch, then checks the\n"
               "padded shapes against that backend's layouts. `moecheck compare` shows what differs between two plans.",
    .example = "moecheck plan --case 'model=gpt-oss-120b,activations=bf16|fp8_static,tp=1|2|4|8' --arch MI355X\n"
               "moecheck plan --case model=gpt-oss-20b --arch gfx942 --rules incident-5 --out before",
    .flags = (const Flag[]){{"arch", "A",
                             "a gfx name or a product such as MI355X (default: gfx90a, gfx942, gfx950, gfx1250)", true},
                            {"backend", "B", "consider only this backend", false},
                            {"rules", "NAME|FILE",
                             "vllm-0.35 (default), vllm, incident-3, incident-5, or a CSV file of your own", false},
                            {"out", "DIR", "write DIR/plan.csv", false},
                            {"why", NULL, "say why each other backend was not chosen, however long the plan", false},
                            {"allow-unsupported", NULL, "accept cases that no backend takes", false},
                            {0}},
    .groups = {&CASES_FLAGS},
    .run = run,
};
