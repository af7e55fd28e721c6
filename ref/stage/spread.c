#include "ref/stage/spread.h"

#include "base/numeric.h"

/* Hoeffding's bound at 7.5 fails for one element in 10^12. */
#define HOEFFDING_WIDTH 7.5
/* It needs weights of independent signs. A signed sum this many deviations out shows that they are not. */
#define SAME_SIGN_EVIDENCE 5.0

SpreadScratch spread_scratch(int columns, Arena *arena) {
    return (SpreadScratch){ARENA_NEW(arena, int, columns), ARENA_NEW(arena, bool, columns),
                           arena_scratch(arena, columns, sizeof(float[LANES]))};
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

typedef struct {
    _Alignas(64) float moved[LANES], signed_sum[LANES], absolute_sum[LANES], square_sum[LANES];
} LaneSums;

/* Registers cannot hold all the sums, so each is fetched once for this many straddles. */
enum { RUN = 4 };

ALWAYS_INLINE void add_run(const SpreadScratch *scratch, const Straddle run[RUN], LaneSums *restrict sums) {
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        float moved = sums->moved[lane], signed_sum = sums->signed_sum[lane];
        float absolute_sum = sums->absolute_sum[lane], square_sum = sums->square_sum[lane];
#pragma GCC unroll 4
        for (int i = 0; i < RUN; i++) {
            float weight = scratch->columns[run[i].channel][lane], term = run[i].radius * weight;
            moved += run[i].shift * weight;
            signed_sum += term;
            absolute_sum += fabsf(term);
            square_sum += term * term;
        }
        sums->moved[lane] = moved;
        sums->signed_sum[lane] = signed_sum;
        sums->absolute_sum[lane] = absolute_sum;
        sums->square_sum[lane] = square_sum;
    }
}

/* `next` is the list that will be wanted after the operand's. */
ALWAYS_INLINE void add_straddles(const SpreadScratch *scratch, const Operand *operand, const Straddle *next,
                                 LaneSums *sums) {
    const Straddle *straddles = operand->straddles;
    int count = operand->straddle_count, first = 0;
    for (; first + RUN <= count; first += RUN) {
        __builtin_prefetch(next + first, 0, 2);
        const Straddle *ahead = straddles + MIN(first + 2 * RUN, count - RUN);
#pragma GCC unroll 4
        for (int i = 0; i < RUN; i++)
            prefetch(scratch->columns[ahead[i].channel], sizeof *scratch->columns);
        add_run(scratch, straddles + first, sums);
    }
    if (first < count) {
        Straddle last[RUN];
        for (int i = 0; i < RUN; i++)
            last[i] = first + i < count ? straddles[first + i] : (Straddle){.channel = straddles[first].channel};
        add_run(scratch, last, sums);
    }
}

/* For LANES rows, whose weights were divided by `row_units`. Returns their share of the variance. */
ALWAYS_INLINE double spread_lanes(const SpreadScratch *scratch, const Operand *operand, const Straddle *next,
                                  const double *row_units, double *restrict shift, double *restrict radius) {
    LaneSums sums = {0};
    add_straddles(scratch, operand, next, &sums);
    /* These sums are fp32, and use weights from before any rounding to 16 bits. */
    double own_error =
        2 * (operand->straddle_count + 4) * EPSILON + 2 * precision_error(operand->recipe->dequant, ELEMENT_BF16);
    double variance = 0;
#pragma omp simd reduction(+ : variance)
    for (int lane = 0; lane < LANES; lane++) {
        double unit = operand->unit * row_units[lane], deviation = sqrtf(sums.square_sum[lane]),
               worst = sums.absolute_sum[lane];
        double likely =
            fabsf(sums.signed_sum[lane]) > SAME_SIGN_EVIDENCE * deviation ? worst : HOEFFDING_WIDTH * deviation;
        shift[lane] = unit * sums.moved[lane];
        radius[lane] = unit * (lesser(worst, likely) + own_error * worst);
        variance += unit > 0 ? unit * unit * sums.square_sum[lane] : 0;
    }
    return variance * operand->reach_factor;
}

ALWAYS_INLINE void spread_operands_body(const SpreadScratch *scratch, const Operand *operands, int count,
                                        const double *row_units, int row, Spread spread) {
    for (int i = 0; i < count; i++)
        spread.variance[i] +=
            spread_lanes(scratch, &operands[i], operands[(i + 1) % count].straddles, row_units,
                         spread.shift + i * spread.stride + row, spread.radius + i * spread.stride + row);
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
