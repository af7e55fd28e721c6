/* The innermost loops of split_product.c, which includes this once for each instruction set. It defines NAMED, TARGET,
 * BYTES, and ADD_PRODUCTS(sums, weights, pair), which multiplies each word's halves by the pair's and adds both. */

typedef int32_t NAMED(Words) __attribute__((vector_size(BYTES), may_alias));

TARGET static void NAMED(dense)(const Strip *strip, const Plane *const planes[AT_ONCE], int pairs, Sums *sums) {
    for (size_t row = 0; row < STRIP_ROWS; row += BYTES / sizeof(int32_t) * 2) {
        NAMED(Words) held[2 * AT_ONCE] = {0};
        for (int pair = 0; pair < pairs; pair++) {
#pragma GCC unroll 12
            for (int i = 0; i < 2 * AT_ONCE; i++)
                held[i] = (NAMED(Words))ADD_PRODUCTS(held[i], ((const NAMED(Words) *)&strip->pairs[pair][row])[i % 2],
                                                     ((const Pair *)planes[i / 2]->integers)[pair]);
        }
#pragma GCC unroll 12
        for (int i = 0; i < 2 * AT_ONCE; i++)
            ((NAMED(Words) *)&sums[i / 2][row])[i % 2] = held[i];
    }
}

TARGET static void NAMED(sparse)(const Strip *strip, const Plane *plane, Sums sums) {
    enum { PARTS = sizeof(Sums) / BYTES };
    NAMED(Words) held[PARTS] = {0};
    for (const uint8_t *pair = plane->pairs; pair < plane->pairs + plane->pair_count; pair++) {
#pragma GCC unroll 4
        for (int i = 0; i < PARTS; i++)
            held[i] += (NAMED(Words))ADD_PRODUCTS((NAMED(Words)){0}, ((const NAMED(Words) *)strip->pairs[*pair])[i],
                                                  ((const Pair *)plane->integers)[*pair]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < PARTS; i++)
        ((NAMED(Words) *)sums)[i] = held[i];
}

#undef NAMED
#undef TARGET
#undef BYTES
#undef ADD_PRODUCTS
