#include "base/csv/csv_writer.h"
#include "base/files.h"
#include "base/process/process.h"
#include "harness/cli/command.h"
#include "harness/scores/fault_scores.h"
#include "harness/selection/selection.h"

#include <string.h>

static const char *const COLUMNS[] = {"fault",      "rows",     "failed", "named",        "misnamed",
                                      "first_case", "seconds",  "cosine", "aiter_cosine", "triton",
                                      "aiter_fp8",  "allclose", NULL};

typedef struct {
    const FaultClass *kinds[FAULT_CLASS_COUNT + 1]; /* ends with NULL */
    int kind_count;
    Scorer scorer;
    CsvWriter csv;
    bool writes_csv;
    Score total; /* counts faults, not rows */
} Job;

static bool choose_faults(Job *job, const Args *args, Error *error) {
    for (const FaultClass *const *kind = FAULT_CLASSES; *kind; kind++) {
        bool chosen = !args_has(args, "only");
        const char *name;
        for (int at = 0; (name = args_next(args, "only", &at));) {
            Fault fault;
            if (strchr(name, ':'))
                return FAIL(error, "--only takes a fault's name, without parameters");
            if (!fault_parse(&fault, name, error))
                return FAIL_WITHIN(error, "--only");
            chosen = chosen || fault.kind == *kind;
        }
        if (chosen)
            job->kinds[job->kind_count++] = *kind;
    }
    return true;
}

static bool open_job(Job *job, const Args *args, Error *error) {
    uint64_t seed = 0;
    const char *folder = args_text(args, "out");
    job->scorer.quick = args_has(args, "quick");
    if (!choose_faults(job, args, error) || !args_unsigned(args, "seed", &seed, error) ||
        !select_timeouts(args, &job->scorer.timeouts, error) || !scorer_open(&job->scorer, seed, error))
        return false;
    if (!folder)
        return true;
    const char *path = path_join(&job->scorer.arena, folder, "faults.csv");
    if (!(path || FAIL_NO_MEMORY(error)) || !folder_create(folder, error))
        return false;
    csv_writer_init(&job->csv, path, COLUMNS);
    job->writes_csv = true;
    return csv_writer_flush(&job->csv, error);
}

static void print_line(const char *name, const Score *score) {
    printf("%-24s %5d %8d %6d %8d", name, score->judged, score->failed, score->named, score->misnamed);
    for (int tolerance = 0; tolerance < TOLERANCE_COUNT; tolerance++)
        printf("  %*d", (int)strlen(TOLERANCE_NAMES[tolerance]), score->rejected[tolerance]);
    printf("\n");
    fflush(stdout);
}

static bool report(Job *job, const char *name, const Score *score, Error *error) {
    print_line(name, score);
    if (!job->writes_csv)
        return true;
    const int counts[] = {score->judged, score->failed, score->named, score->misnamed};
    csv_put_text(&job->csv, name);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        csv_put_integer(&job->csv, counts[i]);
    csv_put_text(&job->csv, score->first_failure);
    csv_put_number(&job->csv, score->seconds, 3);
    for (int tolerance = 0; tolerance < TOLERANCE_COUNT; tolerance++)
        csv_put_integer(&job->csv, score->rejected[tolerance]);
    csv_end_row(&job->csv);
    return csv_writer_flush(&job->csv, error);
}

static void add_fault(Score *total, const Score *score) {
    total->judged++;
    total->failed += score->failed > 0;
    total->named += score->named > 0;
    total->misnamed += score->misnamed > 0;
    for (int tolerance = 0; tolerance < TOLERANCE_COUNT; tolerance++)
        total->rejected[tolerance] += score->rejected[tolerance] > 0;
}

static int score_all(Job *job, Error *error) {
    interrupts_catch();
    printf("%-24s %5s %8s %6s %8s", "rows rejected", "of", "moecheck", "named", "misnamed");
    for (int tolerance = 0; tolerance < TOLERANCE_COUNT; tolerance++)
        printf("  %s", TOLERANCE_NAMES[tolerance]);
    printf("\n");
    Score score;
    for (const FaultClass *const *kind = job->kinds; *kind; kind++) {
        if (!score_fault(&job->scorer, *kind, &score, error) || !report(job, (*kind)->name, &score, error))
            return STATUS_NO_VERDICT;
        add_fault(&job->total, &score);
    }
    if (!score_right_kernels(&job->scorer, job->kinds, &score, error) || !report(job, "right kernels", &score, error) ||
        (job->writes_csv && !csv_writer_finish(&job->csv, error)))
        return STATUS_NO_VERDICT;
    *error = (Error){""}; /* a step that succeeded may have left a message about something that it tried */
    const Score *total = &job->total;
    print_line("faults caught", total);
    printf("\n%d of %d caught, %d named, %d misnamed, %d false alarms\n", total->failed, total->judged, total->named,
           total->misnamed, score.failed);
    return total->failed == total->judged && !total->misnamed && !score.failed ? STATUS_OK : STATUS_FAILED;
}

static int run(const Args *args, Error *error) {
    Job job = {0};
    int status = open_job(&job, args, error) ? score_all(&job, error) : STATUS_USAGE;
    csv_writer_free(&job.csv);
    scorer_close(&job.scorer);
    return status;
}

const Command COMMAND_FAULTS = {
    .name = "faults",
    .summary = "Measure what moecheck and the usual tolerances catch",
    .usage = "[--quick] [--only FAULT]... [--out DIR]",
    .details = "Runs every fault of `moecheck list faults` on the gate and limits suites, then the right built-in\n"
               "kernels on the same rows, and counts the rows that each check rejects. Exits with 1 if moecheck\n"
               "misses or misnames a fault, or rejects a right kernel.",
    .example = "moecheck faults --quick\n"
               "moecheck faults --only ties-away --out scores",
    .flags = (const Flag[]){{"quick", NULL, "one small case for each fault, in place of the suites", false},
                            {"only", "FAULT", "score this fault and not the others", true},
                            {"seed", "N", "the seed of the cases' data (default: 0)", false},
                            {"out", "DIR", "also write DIR/faults.csv", false},
                            {0}},
    .groups = {&TIMEOUT_FLAGS},
    .run = run,
};
