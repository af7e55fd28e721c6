#include "ref/stage/strip.h"

#include "base/numeric.h"
#include "ref/format/code_value.h"

enum { BLOCKS = SPLIT_COLUMNS / MX_BLOCK };

/* In every array the rows lie side by side, so that each is a lane of a vector. */
typedef struct {
    _Alignas(64) uint32_t words[SPLIT_COLUMNS / 4][STRIP_ROWS];
    float codes[SPLIT_COLUMNS][STRIP_ROWS];
    float zeros[BLOCKS][STRIP_ROWS];
    float factors[BLOCKS][STRIP_ROWS]; /* a block's scale over the row's unit */
    double units[STRIP_ROWS];
    double square_sums[STRIP_ROWS], maxima[STRIP_ROWS]; /* in those units */
} Unpacked;

typedef int16_t HalfWord __attribute__((may_alias));

/* Adding it rounds, and leaves the integer in the lowest bits. */
#define SHIFTER 0x1.8p23F

ALWAYS_INLINE void load_words(int bits, Unpacked *work, const WeightTile *tile, TileSlice slice) {
    size_t row_bytes = (size_t)tile->columns * bits / 8;
    for (int row = 0; row < slice.rows; row++) {
        const uint8_t *codes = tile->codes + (slice.row + row) * row_bytes + slice.column * bits / 8;
        /* The CPU does not foresee that the next strip takes a few bytes from each of many rows. */
        if (slice.row + row + STRIP_ROWS < tile->rows)
            prefetch(codes + STRIP_ROWS * row_bytes, SPLIT_COLUMNS * bits / 8 + CACHE_LINE);
        for (int first = 0; first < slice.columns * bits / 32; first += bits)
#pragma GCC unroll 8
            for (int word = first; word < first + bits; word++)
                memcpy(&work->words[word][row], codes + 4 * word, 4);
    }
}

/* Finds for each row a unit that its scales are whole multiples of, so small that their products with codes are exact.
 */
ALWAYS_INLINE bool load_scales(Unpacked *work, const WeightTile *tile, TileSlice slice) {
    const Format *format = tile->format;
    double *units = work->units;
    size_t row_scales = (size_t)weight_row_scales(format, tile->columns);
    bool has_one = format->block % SPLIT_COLUMNS == 0;
    for (int row = 0; row < STRIP_ROWS; row++)
        units[row] = 0x1p128; /* above any scale, but finite for a row whose scales are all 0 */
    for (int block = 0; block < slice.columns / MX_BLOCK; block++) {
        size_t at = slice.row * row_scales + (format->block ? (slice.column + block * MX_BLOCK) / format->block : 0);
        float *scales = work->factors[block];
        for (int row = 0; row < STRIP_ROWS; row++)
            scales[row] = 1;
#pragma GCC unroll 4
        for (int row = 0; row < slice.rows; row++)
            scales[row] = tile->scales[at + row * row_scales];
        for (int row = 0; format->has_zeros && row < STRIP_ROWS; row++)
            work->zeros[block][row] = row < slice.rows ? tile->zeros[at + row * row_scales] : 0;
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++) {
            double grain = grain_of(scales[row]), size = fabsf(scales[row]);
            units[row] = lesser(units[row], has_one ? size : grain);
        }
    }
    int odd = 0;
    for (int block = 0; block < slice.columns / MX_BLOCK; block++)
#pragma omp simd reduction(| : odd)
        for (int row = 0; row < STRIP_ROWS; row++) {
            work->factors[block][row] = (float)(work->factors[block][row] / units[row]);
            odd |= !(fabsf(work->factors[block][row]) <= 0x1p16F);
        }
    return !odd;
}

ALWAYS_INLINE void add_block_size(Unpacked *work, int block, int row, double square_sum, double largest) {
    double factor = fabsf(work->factors[block][row]);
    work->square_sums[row] += square_sum * factor * factor;
    work->maxima[row] = greater(work->maxima[row], largest * factor);
}

/* Twice the magnitudes of four E2M1 codes, each in its code's place: 0 to 4 stay, and 5, 6 and 7 become 6, 8 and 12. */
ALWAYS_INLINE uint16_t doubled_magnitudes(uint16_t codes) {
    uint16_t fours = codes & 0x4444, above_four = codes & (uint16_t)(fours - (fours >> 2));
    uint16_t sevens = above_four & (uint16_t)(above_four << 1) & 0x2222;
    return (uint16_t)((codes & 0x7777) + above_four + sevens);
}

/* Of one of four codes. E2M1's values are doubled. */
ALWAYS_INLINE int16_t nibble_value(Element element, uint16_t codes, int place) {
    int16_t at_top = (int16_t)(codes << (12 - 4 * place)), sign = at_top >> 15;
    int16_t magnitude = (int16_t)(doubled_magnitudes(codes) >> 4 * place & 15);
    return (int16_t)(element == ELEMENT_UINT4  ? (uint16_t)at_top >> 12
                     : element == ELEMENT_INT4 ? at_top >> 12
                                               : (magnitude ^ sign) - sign);
}

/* 4-bit codes times their factors are small integers already. Each half of a word gives one half of four pairs. */
ALWAYS_INLINE bool take_whole(Element element, Strip *strip, Unpacked *work, int blocks, double limit) {
    enum { HALVES = 2 * STRIP_ROWS, WORDS = MX_BLOCK / 8 };
    int odd = 0;
    for (int block = 0; block < blocks; block++) {
        uint32_t factors[STRIP_ROWS], zeros[STRIP_ROWS];
#pragma omp simd reduction(| : odd)
        for (int row = 0; row < STRIP_ROWS; row++) {
            float zero = element == ELEMENT_UINT4 ? work->zeros[block][row] : 0;
            factors[row] = (uint16_t)(int32_t)work->factors[block][row] * 0x10001U;
            zeros[row] = (float_bits(zero + SHIFTER) & 31) * 0x10001U;
            odd |= zero != (float)(int32_t)(zeros[row] & 31);
        }
        int16_t squares[HALVES], largest[HALVES];
#pragma omp simd
        for (int half = 0; half < HALVES; half++) {
            int16_t square_sum = 0, most = 0;
#pragma GCC unroll 16
            for (int i = 0; i < 4 * WORDS; i++) {
                uint16_t codes = (uint16_t)((const HalfWord *)work->words[block * WORDS + i / 4])[half];
                int16_t code = (int16_t)(nibble_value(element, codes, i % 4) - ((const HalfWord *)zeros)[half]);
                int16_t square = (int16_t)(code * code);
                ((HalfWord *)strip->pairs[block * 4 * WORDS + i])[half] =
                    (int16_t)(code * ((const HalfWord *)factors)[half]);
                square_sum = (int16_t)(square_sum + square);
                most = MAX(most, square);
            }
            squares[half] = square_sum;
            largest[half] = most;
        }
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++)
            add_block_size(work, block, row, squares[2 * row] + squares[2 * row + 1],
                           sqrtf(MAX(largest[2 * row], largest[2 * row + 1])));
    }
#pragma omp simd reduction(| : odd)
    for (int row = 0; row < STRIP_ROWS; row++) {
        strip->units[row] = work->units[row] *= element == ELEMENT_E2M1 ? 0.5 : 1;
        odd |= (work->square_sums[row] > limit * limit) | (work->maxima[row] > INT16_MAX);
    }
    return !odd;
}

ALWAYS_INLINE void decode_bytes(Element element, Unpacked *work, int block) {
    float squares[STRIP_ROWS] = {0}, largest[STRIP_ROWS] = {0};
    for (int word = block * MX_BLOCK / 4; word < (block + 1) * MX_BLOCK / 4; word++) {
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++) {
            float square_sum = 0, most = largest[row];
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                float code = work->codes[word * 4 + i][row] = code_value(element, work->words[word][row] >> i * 8);
                square_sum += code * code;
                most = most > fabsf(code) ? most : fabsf(code);
            }
            squares[row] += square_sum;
            largest[row] = most;
        }
    }
#pragma omp simd
    for (int row = 0; row < STRIP_ROWS; row++)
        add_block_size(work, block, row, squares[row], largest[row]);
}

ALWAYS_INLINE float fraction_of(float value) {
    return value - (value + SHIFTER - SHIFTER);
}

ALWAYS_INLINE bool round_block(Strip *strip, const Unpacked *work, int block) {
    uint32_t inexact[STRIP_ROWS] = {0}; /* a bit for each column */
    for (int first = block * MX_BLOCK; first < (block + 1) * MX_BLOCK; first += 2 * PAIR_DISTANCE) {
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++) {
            uint32_t columns = 0;
#pragma GCC unroll 4
            for (int i = 0; i < PAIR_DISTANCE; i++) {
                float low = work->codes[first + i][row] * work->factors[block][row];
                float high = work->codes[first + i + PAIR_DISTANCE][row] * work->factors[block][row];
                strip->pairs[first / 2 + i][row] =
                    (int32_t)((float_bits(low + SHIFTER) & UINT16_MAX) | float_bits(high + SHIFTER) << 16);
                columns |=
                    (fraction_of(low) != 0 ? 1U << i : 0) | (fraction_of(high) != 0 ? 1U << (i + PAIR_DISTANCE) : 0);
            }
            inexact[row] |= columns << first % MX_BLOCK;
        }
    }
    uint64_t rows = 0;
#pragma omp simd reduction(| : rows)
    for (uint64_t row = 0; row < STRIP_ROWS; row++)
        rows |= (uint64_t)(inexact[row] != 0) << row;
    for (; rows; rows &= rows - 1)
        for (int row = __builtin_ctzll(rows); inexact[row]; inexact[row] &= inexact[row] - 1) {
            int column = block * MX_BLOCK + __builtin_ctz(inexact[row]);
            if (strip->remainder_count == MOST_REMAINDERS)
                return false;
            strip->remainders[strip->remainder_count++] = (Remainder){
                row, column, fraction_of(work->codes[column][row] * work->factors[block][row]) * strip->units[row]};
        }
    return true;
}

/* 8-bit codes get the finest unit that the limit allows, and the smallest of them leave remainders. */
ALWAYS_INLINE bool take_rounded(Element element, Strip *strip, Unpacked *work, int blocks, double limit) {
    for (int block = 0; block < blocks; block++)
        decode_bytes(element, work, block);
    double steps[STRIP_ROWS], total = 0;
#pragma omp simd reduction(+ : total)
    for (int row = 0; row < STRIP_ROWS; row++) {
        steps[row] = split_unit((SliceSize){work->square_sums[row], work->maxima[row]}, 1, limit);
        total += strip->units[row] = steps[row] * work->units[row];
    }
    bool holds = isfinite(total);
    for (int block = 0; holds && block < blocks; block++) {
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++)
            work->factors[block][row] /= (float)steps[row];
        holds = round_block(strip, work, block);
    }
    return holds;
}

ALWAYS_INLINE bool fill(Element element, Strip *strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries) {
    Unpacked work;
    int blocks = slice.columns / MX_BLOCK;
    double limit = split_limits(tile->format).weights;
    if (!load_scales(&work, tile, slice))
        return false;
    if (slice.rows < STRIP_ROWS)
        memset(work.words, 0, sizeof work.words);
    load_words(code_bits(element), &work, tile, slice);
    for (int row = 0; row < STRIP_ROWS; row++)
        work.square_sums[row] = work.maxima[row] = 0;
    strip->remainder_count = 0;
    if (code_bits(element) == 4 ? !take_whole(element, strip, &work, blocks, limit)
                                : !take_rounded(element, strip, &work, blocks, limit))
        return false;
    for (int row = 0; row < slice.rows; row++) {
        RowSummary *summary = &summaries[slice.row + row];
        summary->square_sum += work.square_sums[row] * work.units[row] * work.units[row];
        summary->max = greater(summary->max, work.maxima[row] * work.units[row]);
    }
    return true;
}

ALWAYS_INLINE void strip_fill_body(Strip *strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries) {
    strip->holds = slice.columns % MX_BLOCK == 0;
    for (int row = slice.row; tile->format->fast == FAST_NONE && row < slice.row + slice.rows; row++)
        strip->holds &= !(summaries[row].grain > 0); /* only dequantize_slice finds the grain of such codes */
    strip->holds = strip->holds && FOR_SMALL_CODE(tile->format->code, false, fill, strip, tile, slice, summaries);
}
VECTORISED(extern, strip_fill, (Strip * strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries),
           (strip, tile, slice, summaries))

static bool is_small(Element element, const Format *format) {
    return format->has_zeros == (element == ELEMENT_UINT4);
}

bool strip_takes(const Format *format) {
    return FOR_SMALL_CODE(format->code, false, is_small, format) && format->block % MX_BLOCK == 0;
}
