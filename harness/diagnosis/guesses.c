#include "harness/diagnosis/guesses.h"

#include "kernels/faults/classes.h"

#include <math.h>

/* The order of gate and up does not matter to GEMM 2, nor an alignment that pads nothing. */
static bool repeats_a_default(const Fault *fault, const Layer *layer) {
    int align = fault_knob(fault, KNOB_ALIGN);
    return (fault_knob(fault, KNOB_GEMM) == GEMM_SECOND && fault_knob(fault, KNOB_ORDER) != ORDER_HALVES) ||
           (align > MX_BLOCK && layer->hidden % align == 0 && layer->intermediate % align == 0);
}

static bool add_guess(const Evidence *evidence, Guesses *guesses, const Fault *fault, Error *error) {
    if (repeats_a_default(fault, evidence->call.layer) || !fault_is_active(fault, &evidence->call))
        return true;
    guesses->faults = arena_grow(&evidence->inquiry->arena, guesses->faults, guesses->count, sizeof *fault);
    if (!guesses->faults)
        return FAIL_NO_MEMORY(error);
    guesses->faults[guesses->count++] = *fault;
    return true;
}

/* For the worst token, with d its error and c the change that a fault makes. */
typedef struct {
    double error, change, along; /* d·d, c·c and d·c */
} Projection;

static bool project(const Evidence *evidence, const Fault *fault, Projection *projection, Error *error) {
    Arena arena = {0};
    Agreement agreement;
    uint16_t *replayed = ARENA_NEW(&arena, uint16_t, evidence->right.hidden);
    bool ok = (replayed || FAIL_NO_MEMORY(error)) &&
              evidence_replay(evidence, &(Hypothesis){*fault, evidence->call.layer->activations}, 1,
                              &evidence->record->recipe, 1, &agreement, replayed, error);
    *projection = (Projection){0};
    for (int i = 0; ok && i < evidence->right.hidden; i++) {
        double expected = evidence_value(evidence, evidence_expected(evidence, 0)[i]);
        double d = evidence_value(evidence, evidence_got(evidence, 0)[i]) - expected,
               c = evidence_value(evidence, replayed[i]) - expected;
        *projection = (Projection){projection->error + d * d, projection->change + c * c, projection->along + d * c};
    }
    arena_free(&arena);
    return ok;
}

static double to_digits(double value, int digits) {
    double unit = pow(10, floor(log10(fabs(value))) + 1 - digits);
    return round(value / unit) * unit;
}

/* Least squares, then the round numbers nearby, since real factors are 2.5 or 1/2.5. A factor near 0 would explain
 * any missing term, and one that accounts for little of the error is not worth a replay. */
static bool fit_factor(const Evidence *evidence, Guesses *guesses, Fault fault, Error *error) {
    fault.knobs[KNOB_FACTOR] = 2;
    Projection doubled = {0};
    if (fault_is_active(&fault, &evidence->call) && !project(evidence, &fault, &doubled, error))
        return false;
    double factor = 1 + doubled.along / doubled.change;
    if (!(fabs(factor) > 0.02 && doubled.along * doubled.along > 0.5 * doubled.change * doubled.error))
        return true;
    const double factors[] = {to_digits(factor, 2), to_digits(factor, 3), 1 / to_digits(1 / factor, 2),
                              to_digits(factor, 6)};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        fault.knobs[KNOB_FACTOR] = factors[i];
        if (!add_guess(evidence, guesses, &fault, error))
            return false;
    }
    return true;
}

/* The tile that holds all the worst token's errors, in each of its experts. */
static bool fit_tile(const Evidence *evidence, Guesses *guesses, Fault fault, Error *error) {
    int tile = fault_knob(&fault, KNOB_TILE), top_k = evidence->call.layer->top_k, first = -1, last = -1;
    for (int column = 0; column < evidence->right.hidden; column++)
        if (evidence_is_outside(evidence, 0, column)) {
            first = first < 0 ? column : first;
            last = column;
        }
    for (int slot = 0; first >= 0 && first / tile == last / tile && slot < top_k; slot++) {
        fault.knobs[KNOB_COLUMN] = first - first % tile;
        fault.knobs[KNOB_EXPERT] = evidence->call.local_ids[(size_t)evidence->tokens[0] * top_k + slot];
        if (fault.knobs[KNOB_EXPERT] >= 0 && !add_guess(evidence, guesses, &fault, error))
            return false;
    }
    return true;
}

bool guess_parameters(const Evidence *evidence, const FaultClass *kind, Guesses *guesses, Error *error) {
    *guesses = (Guesses){0};
    int settings = fault_setting_count(kind), combinations = fault_combinations(kind);
    const Setting *fitted = settings && kind->settings[settings - 1].fitted ? &kind->settings[settings - 1] : NULL;
    for (int combination = 0; combination < combinations; combination++) {
        Fault fault = fault_default(kind);
        for (int i = settings - 1, rest = combination; i >= 0; rest /= kind->settings[i--].count)
            fault.knobs[kind->settings[i].knob] = kind->settings[i].values[rest % kind->settings[i].count];
        if (!(!fitted                       ? add_guess(evidence, guesses, &fault, error)
              : fitted->knob == KNOB_FACTOR ? fit_factor(evidence, guesses, fault, error)
                                            : fit_tile(evidence, guesses, fault, error)))
            return false;
    }
    return true;
}

/* The terms of a sum over K are nearly orthogonal, so the error projects wholly onto a cut that lies past the true
 * one, and a cut before it changes more than the error accounts for. Bisection finds where that turns. */
bool guess_cut(const Evidence *evidence, Gemm gemm, Guesses *guesses, Error *error) {
    enum { STEP = 4, COARSEST = 64 };
    *guesses = (Guesses){0};
    Fault fault = fault_default(&K_TAIL_DROPPED);
    fault.knobs[KNOB_GEMM] = gemm;
    int size = layer_matrix_columns(evidence->call.layer, gemm == GEMM_FIRST ? MATRIX_GATE : MATRIX_DOWN);
    int too_few = 0, enough = CEIL_DIV(size, STEP);
    while (enough - too_few > 1) {
        int middle = (too_few + enough) / 2;
        Projection cut;
        fault.knobs[KNOB_KEEP] = middle * STEP;
        if (!project(evidence, &fault, &cut, error))
            return false;
        *(cut.change > cut.error ? &too_few : &enough) = middle;
    }
    /* Round numbers go first, since channels that happen to be zero leave several cuts that fit. */
    for (int multiple = COARSEST; multiple >= STEP; multiple /= 2) {
        int below = MAX(too_few, 0) * STEP / multiple * multiple;
        for (int keep = below; keep <= below + multiple; keep += multiple) {
            fault.knobs[KNOB_KEEP] = keep;
            bool tried = multiple < COARSEST && keep % (2 * multiple) == 0;
            if (keep > 0 && !tried && !add_guess(evidence, guesses, &fault, error))
                return false;
        }
    }
    return true;
}
