/* The innermost loops of split_product.c, which includes this once for each instruction set. It defines NAMED, TARGET,
 * BYTES; PRODUCTS(weights, pair), which multiplies each word's halves by the pair's and adds both; ADD_PRODUCTS, which
 * adds those to sums; and WIDENED(sums, part), which gives one vector's worth of them as doubles. */

typedef int32_t NAMED(Words) __attribute__((vector_size(BYTES), may_alias));
typedef double NAMED(Reals) __attribute__((vector_size(BYTES), aligned(8), may_alias));

TARGET static void NAMED(dense)(const Strip *strip, const Plane *const planes[AT_ONCE], int pairs, Sums *sums) {
    enum { PARTS = BYTES / 16 }; /* as many as leave the sums in registers */
    for (size_t row = 0; row < STRIP_ROWS; row += BYTES / sizeof(int32_t) * PARTS) {
        NAMED(Words) held[PARTS * AT_ONCE] = {0};
        for (int pair = 0; pair < pairs; pair++) {
            const NAMED(Words) *weights = (const NAMED(Words) *)&strip->pairs[pair][row];
#pragma GCC unroll 24
            for (int i = 0; i < PARTS * AT_ONCE; i++)
                held[i] = (NAMED(Words))ADD_PRODUCTS(held[i], weights[i % PARTS],
                                                     ((const Pair *)planes[i / PARTS]->integers)[pair]);
        }
#pragma GCC unroll 24
        for (int i = 0; i < PARTS * AT_ONCE; i++)
            ((NAMED(Words) *)&sums[i / PARTS][row])[i % PARTS] = held[i];
    }
}

TARGET static void NAMED(finish)(const Strip *strip, const SplitSlice *operand, const Sums sums, double *out) {
    enum { PARTS = sizeof(Sums) / BYTES };
    NAMED(Reals) totals[2 * PARTS];
#pragma GCC unroll 16
    for (int i = 0; i < 2 * PARTS; i++)
        totals[i] = WIDENED(sums, i) * operand->first->unit;
    for (const Plane *plane = operand->first + 1; plane < operand->end; plane++) {
        NAMED(Words) held[PARTS] = {0};
        for (int pair = 0; pair < plane->pair_count; pair++) {
            const NAMED(Words) *weights = (const NAMED(Words) *)strip->pairs[plane->pairs[pair]];
#pragma GCC unroll 8
            for (int i = 0; i < PARTS; i++)
                held[i] += (NAMED(Words))PRODUCTS(weights[i], ((const Pair *)plane->integers)[pair]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < 2 * PARTS; i++)
            totals[i] += WIDENED(held, i) * plane->unit;
    }
#pragma GCC unroll 16
    for (int i = 0; i < 2 * PARTS; i++)
        ((NAMED(Reals) *)out)[i] += totals[i] * ((const NAMED(Reals) *)strip->units)[i];
}

#undef NAMED
#undef TARGET
#undef BYTES
#undef PRODUCTS
#undef ADD_PRODUCTS
#undef WIDENED
