#include "ref/stage/strip.h"

#include "base/numeric.h"
#include "ref/format/code_value.h"

enum { BLOCKS = SPLIT_COLUMNS / MX_BLOCK, CACHE_LINE = 64 };

/* In every array the rows lie side by side, so that each is a lane of a vector. */
typedef struct {
    _Alignas(64) uint32_t words[SPLIT_COLUMNS / 4][STRIP_ROWS];
    float codes[SPLIT_COLUMNS][STRIP_ROWS];
    float zeros[BLOCKS][STRIP_ROWS];
    float factors[BLOCKS][STRIP_ROWS]; /* a block's scale over the row's unit */
    double square_sums[STRIP_ROWS], maxima[STRIP_ROWS];
} Unpacked;

ALWAYS_INLINE void load_words(int bits, Unpacked *work, const WeightTile *tile, TileSlice slice) {
    size_t row_bytes = (size_t)tile->columns * bits / 8;
    for (int row = 0; row < slice.rows; row++) {
        const uint8_t *codes = tile->codes + (slice.row + row) * row_bytes + slice.column * bits / 8;
        /* The CPU does not foresee that the next strip takes a few bytes from each of many rows. */
        if (slice.row + row + STRIP_ROWS < tile->rows)
            for (int byte = 0; byte <= SPLIT_COLUMNS * bits / 8; byte += CACHE_LINE)
                __builtin_prefetch(codes + STRIP_ROWS * row_bytes + byte);
        for (int first = 0; first < slice.columns * bits / 32; first += bits)
#pragma GCC unroll 8
            for (int word = first; word < first + bits; word++)
                memcpy(&work->words[word][row], codes + 4 * word, 4);
    }
}

/* Finds for each row a unit that its scales are whole multiples of, so small that their products with codes are exact.
 */
ALWAYS_INLINE bool load_scales(Unpacked *work, const WeightTile *tile, TileSlice slice, double *units) {
    const Format *format = tile->format;
    size_t row_scales = (size_t)weight_row_scales(format, tile->columns);
    bool has_one = format->block % SPLIT_COLUMNS == 0;
    for (int row = 0; row < STRIP_ROWS; row++)
        units[row] = INFINITY;
    for (int block = 0; block < slice.columns / MX_BLOCK; block++) {
        size_t at = slice.row * row_scales + (format->block ? (slice.column + block * MX_BLOCK) / format->block : 0);
        float *scales = work->factors[block];
        for (int row = 0; row < STRIP_ROWS; row++)
            scales[row] = row < slice.rows ? tile->scales[at + row * row_scales] : 1;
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

/* Fills the codes' values, and the sizes of the rows in their units. */
ALWAYS_INLINE void decode(Element element, Unpacked *work, int blocks) {
    int bits = code_bits(element), per_word = 32 / bits;
    for (int row = 0; row < STRIP_ROWS; row++)
        work->square_sums[row] = work->maxima[row] = 0;
    for (int block = 0; block < blocks; block++) {
        float squares[STRIP_ROWS] = {0}, largest[STRIP_ROWS] = {0};
        for (int word = block * bits; word < (block + 1) * bits; word++) {
#pragma omp simd
            for (int row = 0; row < STRIP_ROWS; row++) {
                float square_sum = 0, most = largest[row];
#pragma GCC unroll 8
                for (int i = 0; i < per_word; i++) {
                    float code = code_value(element, work->words[word][row] >> i * bits);
                    code -= element == ELEMENT_UINT4 ? work->zeros[block][row] : 0;
                    work->codes[word * per_word + i][row] = code;
                    square_sum += code * code;
                    most = most > fabsf(code) ? most : fabsf(code);
                }
                squares[row] += square_sum;
                largest[row] = most;
            }
        }
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++) {
            double factor = fabsf(work->factors[block][row]);
            work->square_sums[row] += squares[row] * factor * factor;
            work->maxima[row] = greater(work->maxima[row], largest[row] * factor);
        }
    }
}

/* Adding it rounds, and leaves the integer in the lowest bits. */
#define SHIFTER 0x1.8p23F

ALWAYS_INLINE float fraction_of(float value) {
    return value - (value + SHIFTER - SHIFTER);
}

static bool list_remainders(Strip *strip, const Unpacked *work, int block, int row) {
    for (int column = block * MX_BLOCK; column < (block + 1) * MX_BLOCK; column++) {
        float left = fraction_of(work->codes[column][row] * work->factors[block][row]);
        if (left == 0)
            continue;
        if (strip->remainder_count == MOST_REMAINDERS)
            return false;
        strip->remainders[strip->remainder_count++] = (Remainder){row, column, left * strip->units[row]};
    }
    return true;
}

ALWAYS_INLINE bool round_block(Strip *strip, const Unpacked *work, int block) {
    uint32_t fractions[STRIP_ROWS] = {0}, any = 0;
    for (int first = block * MX_BLOCK; first < (block + 1) * MX_BLOCK; first += 8) {
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++)
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                float even = work->codes[first + 2 * i][row] * work->factors[block][row];
                float odd = work->codes[first + 2 * i + 1][row] * work->factors[block][row];
                strip->pairs[first / 2 + i][row] =
                    (int32_t)((float_bits(even + SHIFTER) & UINT16_MAX) | float_bits(odd + SHIFTER) << 16);
                fractions[row] |= float_bits(fraction_of(even)) | float_bits(fraction_of(odd));
            }
    }
#pragma omp simd reduction(| : any)
    for (int row = 0; row < STRIP_ROWS; row++)
        any |= fractions[row] << 1;
    for (int row = 0; any && row < STRIP_ROWS; row++)
        if (fractions[row] << 1 && !list_remainders(strip, work, block, row))
            return false;
    return true;
}

ALWAYS_INLINE bool fill(Element element, Strip *strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries) {
    Unpacked work;
    int blocks = slice.columns / MX_BLOCK;
    double scale_units[STRIP_ROWS], limit = split_limits(tile->format).weights;
    if (!load_scales(&work, tile, slice, scale_units))
        return false;
    if (slice.rows < STRIP_ROWS)
        memset(work.words, 0, sizeof work.words);
    load_words(code_bits(element), &work, tile, slice);
    decode(element, &work, blocks);
    double steps[STRIP_ROWS], total = 0;
#pragma omp simd reduction(+ : total)
    for (int row = 0; row < STRIP_ROWS; row++) {
        steps[row] = split_unit((SliceSize){work.square_sums[row], work.maxima[row]}, 1, limit);
        total += strip->units[row] = steps[row] * scale_units[row];
    }
    if (!isfinite(total))
        return false;
    strip->remainder_count = 0;
    for (int block = 0; block < blocks; block++) {
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++)
            work.factors[block][row] /= (float)steps[row];
        if (!round_block(strip, &work, block))
            return false;
    }
    for (int row = 0; row < slice.rows; row++) {
        RowSummary *summary = &summaries[slice.row + row];
        summary->square_sum += work.square_sums[row] * scale_units[row] * scale_units[row];
        summary->max = greater(summary->max, work.maxima[row] * scale_units[row]);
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
