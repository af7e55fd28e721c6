#include "harness/fingerprint/fingerprint.h"

#include "base/numeric.h"
#include "harness/cli/command.h"
#include "harness/protocol/requests.h"
#include "harness/selection/selection.h"
#include "harness/trial/trial.h"

#include <inttypes.h>

/* `edges` has the ties and block maxima that tell scale rules apart. On `probe`, roundings in GEMM 2's sum cannot
 * stand in for those before it. */
static const DataFamily FAMILIES[] = {DATA_NORMAL, DATA_EDGES, DATA_PROBE};
enum { FAMILY_COUNT = COUNT_OF(FAMILIES) };

typedef struct {
    Subject *subject;
    int found, failed, unanswered;
    Recipe recipe; /* covers every case so far */
} Survey;

/* Each family has a cache of its own, which keeps its layer alive while all are studied. */
typedef struct {
    LayerCache *caches[FAMILY_COUNT];
    Trial trials[FAMILY_COUNT];
    CallRecord calls[FAMILY_COUNT];
    int call_count;
} Samples;

static void print_recipe(const Recipe *recipe) {
    Text text = {0};
    recipe_format(recipe, &text);
    printf("%s\n", text_string(&text));
    text_free(&text);
}

static bool take_samples(Survey *survey, Spec spec, Samples *samples, Error *error) {
    Recipe plain = recipe_plain(recipe_unknown());
    TrialOptions options = {.recipe = &plain, .skip_diagnosis = true};
    spec.call_count = spec.nan_rows = 0;
    spec.repeats = 1;
    spec.reduce = REDUCE_NONE;
    if (spec.operation != OPERATION_MOE)
        return FAIL(error, "fingerprint takes whole layers; for op=%s, `run` writes the recipe that it finds",
                    OPERATION_NAMES[spec.operation]);
    spec.rank = MAX(spec.rank, 0);
    for (int i = 0; i < FAMILY_COUNT; i++) {
        Trial *trial = &samples->trials[i];
        spec.data = FAMILIES[i];
        samples->caches[i] = layer_cache_create(error);
        if (!samples->caches[i] ||
            !trial_run(samples->caches[i], subject_respondent(survey->subject), &spec, &options, trial, error))
            return false;
        if (!trial->call_count) {
            printf("  no output: %s\n", trial->row.message);
            survey->failed += trial->row.verdict == VERDICT_FAIL;
            survey->unanswered += trial->not_started;
            samples->call_count = 0;
            return true;
        }
        samples->calls[samples->call_count++] = trial->calls[trial->call_count - 1]; /* the first may miss the rank */
    }
    return true;
}

static void print_findings(const Fingerprint *found, MatrixUnit unit, const Format *said) {
    if (!unit.measured)
        printf("  matrix unit: not measured; 24 bits are assumed\n");
    else if (unit.promote)
        printf("  matrix unit: keeps %d bits, and moves its sums to fp32 every %d terms\n", unit.bits, unit.promote);
    else
        printf("  matrix unit: keeps %d bits\n", unit.bits);
    if (found->activations != said)
        printf("  FAIL: the kernel uses %s activations, although it should use %s\n", found->activations->name,
               said->name);
    if (!found->explains)
        printf("  FAIL: no recipe explains the output; the nearest leaves %" PRId64 " of %" PRId64
               " elements outside%s. `moecheck run` can say why.\n",
               found->outside, found->elements, found->outside ? "" : ", but drifts");
    else if (*found->undecided)
        printf("  with so few experts a token, %s could also be bf16; top_k of 3 or more can tell\n", found->undecided);
    printf("  %s: ", found->explains ? "recipe" : "nearest");
    print_recipe(&found->recipe);
}

typedef struct {
    Subject *subject;
    const Spec *spec;
} Probed;

static bool call_subject(void *context, const Layer *layer, const Batch *batch, const float *logits, uint16_t *y) {
    const Probed *probed = context;
    Message load = {0}, run = {0};
    Reply ready = {0}, result = {0};
    const Tensor *output = NULL;
    request_load(&load, layer, probed->spec);
    subject_exchange(probed->subject, &load, "ready", 0, &ready);
    if (ready.kind == REPLY_OK) {
        size_t shape[] = {(size_t)batch->tokens, (size_t)layer->hidden};
        request_run(&run, layer, batch, message_get(&ready.message, "wants") ? logits : NULL);
        subject_exchange(probed->subject, &run, "result", shape[0] * shape[1] * sizeof *y, &result);
        if (result.kind == REPLY_OK)
            output = message_expect(&result.message, "y", element_dtype(layer->dtype), 2, shape, &result.why);
    }
    if (output)
        memcpy(y, output->data, tensor_bytes(output));
    message_free(&load);
    message_free(&run);
    message_free(&ready.message);
    message_free(&result.message);
    return output != NULL;
}

static bool study(Survey *survey, const Samples *samples, Error *error) {
    const Workload *workload = &samples->caches[0]->workload;
    MatrixUnit unit;
    Fingerprint found;
    if (!unit_probe(&workload->layer, workload->spec.tokens, call_subject, &(Probed){survey->subject, &workload->spec},
                    &unit, error) ||
        !fingerprint_find(samples->calls, samples->call_count, unit, &found, error))
        return false;
    const Format *said = samples->calls[0].layer.activations;
    print_findings(&found, unit, said);
    survey->failed += !found.explains || found.activations != said;
    if (found.explains)
        survey->recipe = survey->found++ ? recipe_covering(&survey->recipe, &found.recipe) : found.recipe;
    return true;
}

static bool survey_case(Survey *survey, const Spec *spec, Error *error) {
    put_printable(spec->name, stdout);
    printf("\n");
    fflush(stdout);
    Samples samples = {0};
    bool ok = take_samples(survey, *spec, &samples, error) && (!samples.call_count || study(survey, &samples, error));
    for (int i = 0; i < FAMILY_COUNT; i++) {
        trial_free(&samples.trials[i]);
        layer_cache_destroy(samples.caches[i]);
    }
    return ok;
}

static int run(const Args *args, Error *error) {
    SubjectSelection subjects = {0};
    SpecList cases = {0};
    Survey survey = {0};
    bool ok = select_one_subject(args, &subjects, error) && select_cases(args, NULL, &cases, error) &&
              (survey.subject = subject_create(&subjects.choices->options, error));
    for (size_t i = 0; ok && i < cases.count && !survey.unanswered; i++)
        ok = survey_case(&survey, &cases.specs[i], error);
    if (ok && survey.found)
        print_recipe(&survey.recipe);
    if (survey.subject)
        subject_destroy(survey.subject);
    spec_list_free(&cases);
    subject_selection_free(&subjects);
    if (!ok)
        return STATUS_USAGE;
    return survey.failed ? STATUS_FAILED : survey.found && !survey.unanswered ? STATUS_OK : STATUS_NO_VERDICT;
}

const Command COMMAND_FINGERPRINT = {
    .name = "fingerprint",
    .summary = "Find a kernel's recipe from its outputs",
    .usage = "SUBJECT CASES",
    .details =
        "Ignores what the kernel declares. For each case it measures the matrix unit, finds where the kernel rounds,\n"
        "and checks that it uses the activation format that it was asked for. The last line printed is the\n"
        "recipe, with the keys on which cases differ left out. Use top_k of 3 or more and at least 8 tokens.",
    .example = "moecheck fingerprint --kernel w4a8 --case model=gpt-oss-20b,activations=mxfp8,experts=4,tp=4",
    .groups = {&SUBJECT_FLAGS, &CASES_FLAGS, &TIMEOUT_FLAGS},
    .run = run,
};
