/* The data families. A weight is a pure function of (seed, expert, row), and a token of (seed, index), so nothing is
 * stored and any rank's shard is a slice of the same layer. */
#pragma once

#include "cases/spec/spec.h"

enum { SEGMENT_COLUMNS = 4096, TABLE_WINDOWS = 1 << 16, TABLE_BYTES = TABLE_WINDOWS + 2 * SEGMENT_COLUMNS };

typedef struct Generator {
    uint64_t seed;
    DataFamily family;
    Layer layer;
    int columns;     /* in a row of the input */
    double gate_rms; /* of the pre-activations in the rows with the largest scales */
    double x_rms;
    int first_exponent, second_exponent; /* of the largest scales in W1 and W2 */
    /* A segment of a row is a random window of `codes`, XORed with one of `noise`. That costs no more than a copy. */
    uint8_t codes[TABLE_BYTES], noise[TABLE_BYTES];
    float scales[TABLE_WINDOWS + SEGMENT_COLUMNS / LEAST_BLOCK]; /* likewise, relative to a row's largest */
} Generator;

/* Chooses magnitudes that suit the layer. If `layer` has no source, the generator becomes it; static scales that are
 * 0 are set. */
void generator_init(Generator *generator, Layer *layer, DataFamily family, uint64_t seed);

void generate_weights(const void *generator, WeightWindow window, uint8_t *codes, float *scales);
void generate_values(const void *generator, WeightPart part, WeightWindow window, float *values);
/* Fills the tables. Returns the RMS of a row's values when its largest scale is 1. */
double generate_tables(Generator *generator);

/* One row of x, in the layer's dtype. `values` is scratch of the same length. */
void generate_token(const Generator *generator, int index, double *values, uint16_t *x);
/* Under a dynamic scale a tie cannot be judged, so values that would land on one move a step towards zero. */
void avoid_scaled_ties(const Layer *layer, uint16_t *x, int tokens);

/* The largest magnitude that activations can have under a static scale of 1. */
double static_range(const Format *format);

/* How far above the rest the few massive channels of `outliers` are. */
#define MASSIVE_FACTOR 24.0
