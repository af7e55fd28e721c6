#include "ref/stage/spread.h"

#include "base/numeric.h"

/* Hoeffding's bound at 7.5 fails for one element in 10^12. */
#define HOEFFDING_WIDTH 7.5
/* It needs weights of independent signs. A signed sum this many deviations out shows that they are not. */
#define SAME_SIGN_EVIDENCE 5.0

SpreadScratch spread_scratch(int columns, Arena *arena) {
    return (SpreadScratch){ARENA_NEW(arena, int, columns), ARENA_NEW(arena, bool, columns),
                           arena_scratch(arena, columns, sizeof(float[LANES])), ARENA_NEW(arena, float, LANES)};
}

static int list_channels(const SpreadScratch *scratch, int columns, const Operand *operands, int count) {
    enum { NEARLY_ALL = 3 }; /* with so many straddles for each channel, listing costs more than it saves */
    size_t straddles = 0;
    for (int i = 0; i < count; i++)
        straddles += (size_t)operands[i].straddle_count;
    bool all = straddles > (size_t)NEARLY_ALL * columns;
    memset(scratch->is_listed, all, (size_t)columns * sizeof *scratch->is_listed);
    for (const Operand *operand = operands; !all && operand < operands + count; operand++)
        for (int i = 0; i < operand->straddle_count; i++)
            scratch->is_listed[operand->straddles[i].channel] = true;
    int listed = 0;
    for (int channel = 0; channel < columns; channel++)
        if (scratch->is_listed[channel])
            scratch->channels[listed++] = channel;
    return listed;
}

/* Of factor × weight, over one list. */
typedef struct {
    _Alignas(64) float plain[LANES], absolute[LANES], square[LANES];
} LaneSums;

/* The sums just fill AVX2's registers. With `only_plain` the others are not written. */
ALWAYS_INLINE void sum_list(const SpreadScratch *scratch, const SortedStraddles *sorted, StraddleList list,
                            bool only_plain, LaneSums *restrict sums) {
    float plain[LANES], absolute[LANES], square[LANES];
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
        plain[lane] = absolute[lane] = square[lane] = scratch->zeros[lane];
    const Multiple *end = sorted->multiples + sorted->starts[list + 1];
    for (const Multiple *multiple = sorted->multiples + sorted->starts[list]; multiple < end; multiple++) {
        prefetch(scratch->columns[multiple[STRADDLES_AHEAD].channel], sizeof *scratch->columns);
        const float *weights = scratch->columns[multiple->channel];
        for (int lane = 0; lane < LANES; lane++) {
            float term = multiple->factor * weights[lane];
            plain[lane] += term;
            absolute[lane] += fabsf(term);
            square[lane] += term * term;
        }
    }
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        sums->plain[lane] = plain[lane];
        if (!only_plain) {
            sums->absolute[lane] = absolute[lane];
            sums->square[lane] = square[lane];
        }
    }
}

/* For LANES rows, whose weights were divided by `row_units`. Returns their share of the variance. */
ALWAYS_INLINE double spread_lanes(const SpreadScratch *scratch, const Operand *operand, const double *row_units,
                                  double *restrict shift, double *restrict radius) {
    LaneSums sums[STRADDLE_LISTS];
#pragma GCC unroll 1
    for (StraddleList list = RADII_UP; list <= OTHER_RADII; list++)
        sum_list(scratch, &operand->sorted, list, false, &sums[list]);
    sum_list(scratch, &operand->sorted, OTHER_SHIFTS, true, &sums[OTHER_SHIFTS]);
    const LaneSums *up = &sums[RADII_UP], *down = &sums[RADII_DOWN], *other = &sums[OTHER_RADII];
    /* These sums are fp32, and use weights from before any rounding to 16 bits. */
    double own_error =
        2 * (operand->straddle_count + 4) * EPSILON + 2 * precision_error(operand->recipe->dequant, ELEMENT_BF16);
    double variance = 0;
#pragma omp simd reduction(+ : variance)
    for (int lane = 0; lane < LANES; lane++) {
        float signed_sum = up->plain[lane] + down->plain[lane] + other->plain[lane];
        float square_sum = up->square[lane] + down->square[lane] + other->square[lane];
        double worst = up->absolute[lane] + down->absolute[lane] + other->absolute[lane];
        double unit = operand->unit * row_units[lane], deviation = sqrtf(square_sum);
        double likely = fabsf(signed_sum) > SAME_SIGN_EVIDENCE * deviation ? worst : HOEFFDING_WIDTH * deviation;
        shift[lane] = unit * (up->plain[lane] - down->plain[lane] + sums[OTHER_SHIFTS].plain[lane]);
        radius[lane] = unit * (lesser(worst, likely) + own_error * worst);
        variance += unit > 0 ? unit * unit * square_sum : 0;
    }
    return variance * operand->reach_factor;
}

ALWAYS_INLINE void spread_operands_body(const SpreadScratch *scratch, const Operand *operands, int count,
                                        const double *row_units, int row, Spread spread) {
    for (int i = 0; i < count; i++)
        spread.variance[i] += spread_lanes(scratch, &operands[i], row_units, spread.shift + i * spread.stride + row,
                                           spread.radius + i * spread.stride + row);
}
VECTORISED(static, spread_operands,
           (const SpreadScratch *scratch, const Operand *operands, int count, const double *row_units, int row,
            Spread spread),
           (scratch, operands, count, row_units, row, spread))

bool spread_compute(const SpreadScratch *scratch, const WeightTile *tile, const RowSummary *summaries,
                    const Operand *operands, int count, Spread spread) {
    int channels = list_channels(scratch, tile->columns, operands, count);
    if (!channels)
        return false;
    memset(spread.variance, 0, (size_t)count * sizeof *spread.variance);
    for (int row = 0; row < tile->rows; row += LANES) {
        double row_units[LANES] = {0};
        float factors[LANES] = {0};
        for (int lane = 0; lane < MIN(LANES, tile->rows - row); lane++) {
            row_units[lane] = greater(binade(summaries[row + lane].max), 0x1p-120);
            factors[lane] = (float)(1 / row_units[lane]);
        }
        dequantize_columns(tile, row, scratch->channels, channels, factors, scratch->columns);
        spread_operands(scratch, operands, count, row_units, row, spread);
    }
    return true;
}

void spread_project(const SpreadScratch *scratch, const WeightTile *tile, const Operand *operand, Element dtype,
                    const uint16_t *direction, double *sums) {
    int channels = list_channels(scratch, tile->columns, operand, 1);
    for (int row = 0; row < tile->rows; row += LANES) {
        int lanes = MIN(LANES, tile->rows - row);
        float factors[LANES] = {0};
        for (int lane = 0; lane < lanes; lane++)
            factors[lane] = half_to_float(dtype, direction[row + lane]);
        dequantize_columns(tile, row, scratch->channels, channels, factors, scratch->columns);
        for (int i = 0; i < channels; i++)
            for (int lane = 0; lane < lanes; lane++)
                sums[i] += scratch->columns[scratch->channels[i]][lane];
    }
}
