#include "kernels/emulator/isa/matrix_sums.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/wave.h"

#include <fenv.h>
#include <limits.h>

/* Products are exact in a double, so it does not matter whether they are fused. */
LANE_LOOPS __attribute__((noinline)) static void sum_in_doubles(const Product *product, double *restrict sums) {
    enum { ROWS = 4, COLUMNS = 16 };
    int size = product->size;
    for (int row = 0; row < size; row += ROWS)
        for (int column = 0; column < size; column += COLUMNS) {
            double tile[ROWS][COLUMNS];
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++)
                    tile[i][j] = product->sums[(row + i) * size + column + j];
            const double *a = product->a + row, *b = product->b + column;
            for (int k = 0; k < product->depth; k++, a += size, b += size)
                for (int i = 0; i < ROWS; i++)
#pragma omp simd
                    for (int j = 0; j < COLUMNS; j++)
                        tile[i][j] += a[i] * b[j];
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++)
                    sums[(row + i) * size + column + j] = tile[i][j];
        }
}

/* Returns the rounded sum, and what the rounding lost. */
static double two_sum(double a, double b, double *lost) {
    double sum = a + b, part = sum - a;
    *lost = (a - (sum - part)) + (b - part);
    return sum;
}

/* Shewchuk's expansion: doubles that do not overlap, from the least, whose sum is exact. */
static double sum_to_odd(const Product *product, int row, int column) {
    double parts[MOST_MATRIX_ELEMENTS / 16 + 1] = {product->sums[row * product->size + column]};
    int count = 1;
    for (int k = 0; k < product->depth; k++) {
        double term = product->a[k * product->size + row] * product->b[k * product->size + column];
        int kept = 0;
        for (int i = 0; i < count; i++) {
            term = two_sum(term, parts[i], &parts[kept]);
            kept += parts[kept] != 0;
        }
        parts[kept] = term;
        count = kept + 1;
    }
    double sum = parts[--count], lost = 0;
    while (count && lost == 0)
        sum = two_sum(sum, parts[--count], &lost);
    return lost != 0 && !(bits_of_double(sum) & 1) ? nextafter(sum, copysign(INFINITY, lost)) : sum;
}

/* Whether every sum within `error` of this one rounds to the same fp32. */
static bool rounds_surely(double sum, double error) {
    return !isfinite(sum) || (float)(sum - error) == (float)(sum + error);
}

static double largest_magnitude(const double *values, int count, int stride) {
    double largest = 0;
    for (int i = 0; i < count; i++)
        largest = MAX(largest, fabs(values[i * stride]));
    return largest;
}

void sum_exactly(Product *product) {
    double sums[COUNT_OF(product->sums)], a_bounds[MOST_MATRIX_SIZE], b_bounds[MOST_MATRIX_SIZE];
    int size = product->size, depth = product->depth;
    feclearexcept(FE_INEXACT);
    sum_in_doubles(product, sums);
    if (fetestexcept(FE_INEXACT)) {
        for (int i = 0; i < size; i++) {
            a_bounds[i] = largest_magnitude(product->a + i, depth, size);
            b_bounds[i] = largest_magnitude(product->b + i, depth, size);
        }
        for (int row = 0, i = 0; row < size; row++)
            for (int column = 0; column < size; column++, i++)
                if (!rounds_surely(sums[i], 0x1p-51 * depth *
                                                (fabs(product->sums[i]) + depth * a_bounds[row] * b_bounds[column])))
                    sums[i] = sum_to_odd(product, row, column);
    }
    memcpy(product->sums, sums, sizeof(double) * size * size);
}

enum { NO_EXPONENT = INT_MIN / 2 };

typedef struct {
    double value;
    int exponent; /* that of the largest term, not normalised */
} Partial;

static int exponent_in(double value, int least) {
    return value == 0 ? NO_EXPONENT : MAX(ilogb(value), least);
}

static double floored(double value, int exponent, int bits) {
    return exponent < NO_EXPONENT / 2 ? value : ldexp(floor(ldexp(value, bits - exponent)), exponent - bits);
}

/* Eight products, `stride` apart, each cut toward zero 24 bits below the largest. */
static Partial fuse(const double *a, const double *b, int stride, SmallFloat a_format, SmallFloat b_format) {
    Partial partial = {0, NO_EXPONENT};
    for (int k = 0; k < 8 * stride; k += stride)
        if (a[k] * b[k] != 0)
            partial.exponent =
                MAX(partial.exponent, exponent_in(a[k], 1 - a_format.bias) + exponent_in(b[k], 1 - b_format.bias));
    for (int k = 0; k < 8 * stride; k += stride)
        partial.value += copysign(floored(fabs(a[k] * b[k]), partial.exponent, 24), a[k] * b[k]);
    return partial;
}

static double accumulate(Partial dot, double sum, bool drops_small_sum) {
    int sum_exponent = exponent_in(sum, -126), exponent = MAX(dot.exponent, sum_exponent);
    if (drops_small_sum && sum_exponent < exponent - 25)
        sum = 0;
    double total = floored(dot.value, exponent, 32) + floored(sum, exponent, 24);
    return (float)floored(total, exponent_in(total, -126), 31);
}

static double published_sum(const Product *product, int row, int column, SmallFloat a_format, SmallFloat b_format) {
    int size = product->size;
    bool halves = a_format.bits == 8; /* its even and odd products are fused apart */
    double sum = product->sums[row * size + column];
    for (int k = 0; k < product->depth && isfinite(sum); k += 8 << halves) {
        const double *a = product->a + k * size + row, *b = product->b + k * size + column;
        Partial dot = fuse(a, b, size << halves, a_format, b_format);
        if (halves) {
            Partial odd = fuse(a + size, b + size, 2 * size, a_format, b_format);
            int exponent = MAX(dot.exponent, odd.exponent);
            dot = (Partial){floored(dot.value, exponent, 24) + floored(odd.value, exponent, 24), exponent};
        }
        sum = accumulate(dot, sum, halves);
    }
    return sum;
}

void sum_as_published(Product *product, SmallFloat a_format, SmallFloat b_format) {
    double plain[COUNT_OF(product->sums)] = {0};
    sum_in_doubles(product, plain);
    for (int i = 0; i < product->size * product->size; i++)
        product->sums[i] = isfinite(plain[i])
                               ? published_sum(product, i / product->size, i % product->size, a_format, b_format)
                               : plain[i];
}
