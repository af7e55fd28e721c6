#include "base/names.h"
#include "base/process/process.h"
#include "harness/run/run.h"
#include "harness/selection/random_case.h"
#include "harness/subject/kernels.h"

/* Formats that are declined this often, and never taken, are not drawn again. */
enum { MOST_REFUSALS = 8, MOST_PAIRS = MOST_NAMED_ROWS * MOST_NAMED_ROWS };

typedef struct {
    const Format *weights;
    const Format *activations;
    int refusals;
    bool taken;
} FormatPair;

static bool suits_a_subject(const Run *run, const Spec *spec) {
    for (size_t i = 0; i < run->subject_count; i++)
        if (formats_may_suit(run->subjects[i].choice->formats, spec))
            return true;
    return false;
}

static int list_pairs(const Run *run, const FormatFilter *filter, FormatPair *pairs) {
    int count = 0;
    for (const Format *weights = WEIGHT_FORMATS; weights->name; weights++)
        for (const Format *activations = ACTIVATION_FORMATS; activations->name; activations++) {
            Spec spec = {.weights = weights, .activations = activations};
            if (activations != ACTIVATIONS_AUTO && format_filter_keeps(filter, &spec) && suits_a_subject(run, &spec))
                pairs[count++] = (FormatPair){weights, activations, 0, false};
        }
    return count;
}

static bool try_draw(Run *run, FormatPair *pair, uint64_t seed, Error *error) {
    SpecList drawn = {0}, rows = {0};
    bool ok = random_case_draw(&drawn, seed, pair->weights, pair->activations, error) &&
              spec_list_add_rows(&rows, drawn.specs, error);
    for (size_t i = 0; ok && i < rows.count; i++)
        ok = run_optional_row(run, &rows.specs[i], &pair->taken, error);
    spec_list_free(&rows);
    spec_list_free(&drawn);
    return ok;
}

bool run_fuzz(Run *run, const FormatFilter *filter, uint64_t seed, double seconds, Error *error) {
    FormatPair pairs[MOST_PAIRS];
    int count = list_pairs(run, filter, pairs);
    double end = seconds_now() + seconds;
    for (int turn = 0; count && run_live_subjects(run) && seconds_now() < end; seed++) {
        FormatPair *pair = &pairs[turn % count];
        if (!try_draw(run, pair, seed, error))
            return false;
        if (!pair->taken && ++pair->refusals == MOST_REFUSALS)
            *pair = pairs[--count];
        else
            turn++;
    }
    return true;
}
