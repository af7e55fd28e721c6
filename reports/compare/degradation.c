#include "reports/compare/degradation.h"

#include "base/numeric.h"
#include "ref/recipe/keys.h"
#include "reports/store/spec_text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double GROWTH_ALLOWED = 1.25;
static const double ERROR_FLOOR = 0x1p-11;    /* an eighth of the spacing of bf16 values, at best */
static const double WORST_ELEMENTS_MOVED = 8; /* how many may take the largest error by chance */
static const double TOTAL_GROWTH_ALLOWED = 1.1;
static const double FAILURE_GROWTH_ALLOWED = 1.5;

/* The row's figures are its worst call's, which may be its smallest. */
static double smallest_call_elements(const ResultRow *row) {
    char op[16];
    spec_text_value(row->spec, "op", op, sizeof op);
    const char *width = !strcmp(op, "route") ? "top_k" : !strcmp(op, "stage1") ? "intermediate" : "hidden";
    double elements = (double)spec_text_number(row->spec, width) * (double)spec_text_fewest_tokens(row->spec);
    return fmax(elements > 0 ? elements : (double)row->elements, 1);
}

static double larger_or_zero(double a, double b) {
    return fmax(fmax(a, b), 0);
}

/* The largest rms_error of `after` that a change in the order of sums could explain. NaN if `before` has none. */
static double error_allowed(const ResultRow *before, const ResultRow *after) {
    double grown = GROWTH_ALLOWED * before->rms_error, steps = larger_or_zero(before->noise, after->noise);
    double largest = larger_or_zero(before->max_error, after->max_error);
    double sampling = WORST_ELEMENTS_MOVED * largest * largest / smallest_call_elements(after);
    return sqrt(grown * grown + steps * steps + sampling + ERROR_FLOOR * ERROR_FLOOR);
}

static void add_reason(Text *why) {
    if (why->length)
        text_printf(why, "; ");
}

static void check_error(const ResultRow *before, const ResultRow *after, Text *why) {
    double allowed = error_allowed(before, after);
    if (after->rms_error > allowed) {
        add_reason(why);
        text_printf(why, "the RMS error grew from %.3g%% to %.3g%% of the signal, and noise explains up to %.3g%%",
                    100 * before->rms_error, 100 * after->rms_error, 100 * allowed);
    }
}

/* On a few tokens of a small layer, another order of sums moves it too. */
static void check_total_error(const ResultRow *before, const ResultRow *after, Text *why) {
    double largest = larger_or_zero(before->max_error, after->max_error);
    double sampling = WORST_ELEMENTS_MOVED * largest * largest / smallest_call_elements(after);
    double grown = TOTAL_GROWTH_ALLOWED * before->total_error, steps = larger_or_zero(before->noise, after->noise);
    if (after->total_error >
        sqrt(grown * grown + fmin(steps * steps, after->rms_error * after->rms_error) + sampling)) {
        add_reason(why);
        text_printf(why, "the error against the unquantised layer grew from %.3g%% to %.3g%%",
                    100 * before->total_error, 100 * after->total_error);
    }
}

static void check_recipe(const ResultRow *before, const ResultRow *after, Text *why) {
    if (after->basis == BASIS_CLASS && before->basis != BASIS_CLASS) {
        add_reason(why);
        text_printf(why, "no recipe fits any more, and the kernel passes only in the class");
    }
    if (after->basis == BASIS_CLASS || before->basis == BASIS_CLASS)
        return;
    if (!*before->recipe || !*after->recipe || strcmp(before->recipe, after->recipe) == 0)
        return;
    Recipe recipes[2];
    Error error;
    bool known = recipe_parse(&recipes[0], before->recipe, &error) && recipe_parse(&recipes[1], after->recipe, &error);
    /* Activations that are not quantised are rounded whether `glu` says f32 or their type. */
    const Format *activations = format_find(ACTIVATION_FORMATS, after->activations);
    if (known && activations && !format_is_scaled(activations) && recipes[0].glu == PRECISION_F32)
        recipes[0].glu = precision_of(activations->code);
    if (known && !recipe_loses_more(&recipes[0], &recipes[1]))
        return;
    add_reason(why);
    text_printf(why, "the recipe %s, from %s to %s",
                known ? "became less precise" : "changed in a way that this release cannot read", before->recipe,
                after->recipe);
}

typedef struct {
    int fewest, most;
} BitRange;

/* `formats` are joined by +. Those that this release does not know are passed over. */
static BitRange activation_bits(const char *formats) {
    BitRange range = {0};
    while (*formats) {
        char name[32];
        size_t length = strcspn(formats, "+");
        snprintf(name, sizeof name, "%.*s", (int)length, formats);
        formats += length + (formats[length] == '+');
        const Format *format = format_find(ACTIVATION_FORMATS, name);
        int bits = format && format != ACTIVATIONS_AUTO ? ELEMENTS[format->code].bits : 0;
        if (bits)
            range = (BitRange){range.fewest ? MIN(range.fewest, bits) : bits, MAX(range.most, bits)};
    }
    return range;
}

static void check_activations(const ResultRow *before, const ResultRow *after, Text *why) {
    BitRange was = activation_bits(before->activations), is = activation_bits(after->activations);
    if (is.fewest && (is.fewest < was.fewest || is.most < was.most)) {
        add_reason(why);
        text_printf(why, "the activations became less precise, from %s to %s", before->activations, after->activations);
    }
}

/* Before rows had a basis, `probe` chose other channels of a layer with more than one tile of them. */
static bool rows_share_data(const ResultRow *before, const ResultRow *after) {
    return strcmp(after->data, "probe") != 0 || !before->basis == !after->basis ||
           spec_text_number(after->spec, "intermediate") <= FP8_BLOCK;
}

bool row_is_degraded(const ResultRow *before, const ResultRow *after, Text *why) {
    size_t length = why->length;
    check_activations(before, after, why);
    check_recipe(before, after, why);
    if (rows_share_data(before, after)) {
        check_error(before, after, why);
        check_total_error(before, after, why);
    }
    return why->length > length || why->failed;
}

/* Both figures are needed: one wild element has a larger RMS error than an output of zeros. */
bool failure_has_grown(const ResultRow *before, const ResultRow *after, Text *why) {
    if (!rows_share_data(before, after))
        return false;
    size_t length = why->length;
    double steps = larger_or_zero(before->noise, after->noise);
    if (after->rms_error > hypot(FAILURE_GROWTH_ALLOWED * before->rms_error, hypot(steps, ERROR_FLOOR))) {
        add_reason(why);
        text_printf(why, "the RMS error grew from %.3g%% to %.3g%% of the signal", 100 * before->rms_error,
                    100 * after->rms_error);
    }
    if ((double)after->outside > FAILURE_GROWTH_ALLOWED * (double)before->outside + WORST_ELEMENTS_MOVED) {
        add_reason(why);
        text_printf(why, "the wrong elements grew from %" PRId64 " to %" PRId64, before->outside, after->outside);
    }
    return why->length > length || why->failed;
}
