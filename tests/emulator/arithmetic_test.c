#include "base/numeric.h"
#include "kernels/emulator/isa/matrix_sums.h"
#include "ref/format/element.h"
#include "tests/support/check_main.h"

/* The reference's codecs share no code with these, and are held to upstream's vectors. */
static const struct {
    const SmallFloat *format;
    Element element;
} TWINS[] = {{&HALF, ELEMENT_FP16},         {&BRAIN, ELEMENT_BF16}, {&E4M3, ELEMENT_E4M3FN},
             {&E5M2, ELEMENT_E5M2},         {&E2M1, ELEMENT_E2M1},  {&E4M3_FNUZ, ELEMENT_E4M3FNUZ},
             {&E5M2_FNUZ, ELEMENT_E5M2FNUZ}};

static bool same_value(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

START_TEST(small_floats_agree_with_the_reference) {
    for (size_t i = 0; i < COUNT_OF(TWINS); i++) {
        SmallFloat format = *TWINS[i].format;
        Element element = TWINS[i].element;
        int wrong = 0;
        for (uint32_t code = 0; code >> format.bits == 0; code++) {
            double value = element_decode(element, code), step = value - element_decode(element, code - 1);
            wrong += !same_value(small_decode(format, code), value);
            /* The value, the tie above it, and each side of that. */
            const double shares[] = {0, 0.499, 0.5, 0.501, 3};
            for (size_t j = 0; j < 2 * COUNT_OF(shares) && isfinite(step); j++) {
                double near = value + shares[j / 2] * step;
                wrong +=
                    !same_value(small_decode(format, small_encode(format, near, j % 2 ? NEAREST_SATURATING : NEAREST)),
                                element_decode(element, element_encode(element, near, TIES_EVEN, j % 2)));
            }
        }
        ck_assert_msg(!wrong, "%s: %d wrong", ELEMENTS[element].name, wrong);
    }
}
END_TEST

static Product product;

static float first_sum(double start, const double *terms, int count) {
    product = (Product){.size = 16, .depth = count, .sums = {start}};
    for (int k = 0; k < count; k++) {
        product.a[16 * k] = terms[k];
        product.b[16 * k] = 1;
    }
    sum_exactly(&product);
    return (float)product.sums[0];
}

START_TEST(a_sum_is_rounded_once) {
    ck_assert(first_sum(1, (double[]){0x1p-24}, 1) == 1);
    ck_assert(first_sum(1, (double[]){0x1p-24, 0x1p-90}, 2) == 1 + 0x1p-23);
    ck_assert(first_sum(1 + 0x1p-23, (double[]){0x1p-24, -0x1p-90}, 2) == 1 + 0x1p-23);
    ck_assert(first_sum(3, (double[]){0x1p100, 0.25, -0x1p100}, 3) == 3.25);
    ck_assert(isnan(first_sum(0.1, (double[]){INFINITY, -INFINITY}, 2)));
}
END_TEST

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 40);
}

/* Codes are drawn from `least` to `least + count - 1`, with either sign. */
static uint64_t digest_of_published_sums(SmallFloat format, int depth, uint32_t least, uint32_t count) {
    uint64_t state = 1, digest = 0;
    for (int round = 0; round < 8; round++) {
        product = (Product){.size = 16, .depth = depth};
        for (int i = 0; i < 2 * 16 * depth; i++) {
            uint32_t draw = next_random(&state);
            *(i % 2 ? &product.b[i / 2] : &product.a[i / 2]) =
                (draw & 1 ? -1.0 : 1.0) * small_decode(format, least + draw / 2 % count);
        }
        for (int i = 0; i < 16 * 16; i++)
            product.sums[i] = ldexp((double)next_random(&state) - 0x800000, 5 * round - 40);
        sum_as_published(&product, format, format);
        for (int i = 0; i < 16 * 16; i++)
            digest = digest * 1000003 + bits_of_float((float)product.sums[i]);
    }
    return digest;
}

/* The digests are of what mmasim 2.1.1 gives for CDNA3 on the same 2,048 sums. */
START_TEST(published_sums_are_those_of_mma_sim) {
    ck_assert_uint_eq(digest_of_published_sums(E4M3_FNUZ, 32, 0, 128), 0x22B901092EBD2268U);
    ck_assert_uint_eq(digest_of_published_sums(HALF, 16, 0, 0x5000), 0x132F4EB353DD5232U);
    ck_assert_uint_eq(digest_of_published_sums(BRAIN, 16, 0x3900, 0x900), 0xEE0A6ABA4A662EA5U);
}
END_TEST

TEST_MAIN(small_floats_agree_with_the_reference, a_sum_is_rounded_once, published_sums_are_those_of_mma_sim)
