/* The innermost loops of split_product.c, which includes this once for each instruction set. It defines NAMED, TARGET,
 * BYTES; TOGETHER, the operands whose sums fit in registers; PRODUCTS(weights, pair), which multiplies each word's
 * halves by the pair's and adds both; ADD_PRODUCTS, which adds those to sums; and WIDENED(sums, part), which gives one
 * vector's worth of them as doubles. */

typedef int32_t NAMED(Words) __attribute__((vector_size(BYTES), may_alias));
typedef double NAMED(Reals) __attribute__((vector_size(BYTES), aligned(8), may_alias));

TARGET static void NAMED(dense)(const Strip *strip, const Plane *const planes[AT_ONCE], int count, int columns,
                                Sums *sums) {
    enum { PARTS = sizeof(Sums) / BYTES, UNROLLED = 32 / (PARTS * TOGETHER) };
    for (int first = 0; first < count; first += TOGETHER) {
        for (int i = first; i < first + TOGETHER; i++)
            if (planes[i]->next)
                prefetch(planes[i]->next, sizeof(Plane));
        NAMED(Words) held[PARTS * TOGETHER] = {0};
#pragma GCC unroll UNROLLED
        for (int pair = 0; pair < columns / 2; pair++) {
            const NAMED(Words) *weights = (const NAMED(Words) *)strip->pairs[pair];
#pragma GCC unroll 24
            for (int i = 0; i < PARTS * TOGETHER; i++)
                held[i] = (NAMED(Words))ADD_PRODUCTS(held[i], weights[i % PARTS],
                                                     ((const Pair *)planes[first + i / PARTS]->integers)[pair]);
        }
#pragma GCC unroll 24
        for (int i = 0; i < PARTS * TOGETHER; i++)
            ((NAMED(Words) *)sums[first + i / PARTS])[i % PARTS] = held[i];
    }
}

TARGET static void NAMED(finish)(const Strip *strip, const SplitSlice *operand, const Sums sums, double *out) {
    enum { PARTS = sizeof(Sums) / BYTES };
    NAMED(Reals) totals[2 * PARTS];
#pragma GCC unroll 16
    for (int i = 0; i < 2 * PARTS; i++)
        totals[i] = WIDENED(sums, i) * operand->first->unit;
    for (const Plane *plane = operand->first->next; plane; plane = plane->next) {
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
#undef TOGETHER
#undef PRODUCTS
#undef ADD_PRODUCTS
#undef WIDENED
