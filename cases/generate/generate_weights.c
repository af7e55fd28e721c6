#include "base/numeric.h"
#include "cases/generate/generate.h"
#include "cases/generate/generate_random.h"
#include "ref/format/rounding.h"

/* FP8 codes are drawn with this RMS, which uses the top of their range without reaching NaN. */
#define FP8_RMS 100.0
/* The zero point in `probe`'s W2, and the largest scale under a tensor's scale. */
enum { PROBE_ZERO = 8, TOP_BLOCK_EXPONENT = 8 };

/* Where every code is a number, codes are drawn uniformly. The others are drawn as Gaussian values. */
static bool takes_any_bits(const Format *format) {
    return ELEMENTS[format->code].kind == KIND_FINITE || element_is_integer(format->code);
}

/* To three places. */
static double uniform_rms(Element element) {
    double square_sum = 0, count = 1 << ELEMENTS[element].bits;
    for (unsigned code = 0; code < count; code++)
        square_sum += element_decode(element, code) * element_decode(element, code);
    return round(1000 * sqrt(square_sum / count)) / 1000;
}

/* The power of two that takes E2M1's values to the top of the format's range. */
static double lattice_unit(const Format *format) {
    return format_is_scaled(format) ? binade(ELEMENTS[format->code].max / 6) : 1;
}

static double code_rms(const Generator *generator) {
    const Format *format = generator->layer.weights;
    if (format->has_zeros) /* the difference of two uniform codes */
        return ELEMENTS[format->code].max / sqrt(6);
    if (takes_any_bits(format))
        return uniform_rms(format->code);
    if (generator->family == DATA_LATTICE)
        return uniform_rms(ELEMENT_E2M1) * lattice_unit(format);
    return format_is_scaled(format) ? FP8_RMS : 1;
}

/* Each of these bits of a block's random byte halves its scale. `lattice` has less spread, so that its sums fit even
 * a matrix unit with few bits. */
static unsigned block_spread(const Generator *generator) {
    return !generator->layer.weights->block ? 0 : generator->family == DATA_LATTICE ? 1 : 3;
}

static unsigned table_code(const Generator *generator, uint32_t word) {
    bool lattice = generator->family == DATA_LATTICE;
    double value = lattice ? element_decode(ELEMENT_E2M1, word & 15) : word % 251 ? gaussian(word) : 0;
    const Format *format = generator->layer.weights;
    if (!format_is_scaled(format))
        return half_from_double(format->code, value);
    return element_encode(format->code, value * (lattice ? lattice_unit(format) : FP8_RMS), TIES_EVEN, true);
}

static float table_scale(const Generator *generator, uint8_t noise) {
    unsigned halvings = noise & block_spread(generator);
    bool power_of_two = format_is_mx(generator->layer.weights) || generator->family == DATA_LATTICE;
    float scale = (halvings & 1 ? 0.5F : 1) * (halvings & 2 ? 0.5F : 1) *
                  (power_of_two ? 1 : 0.7512345F + 0x1p-7F * (float)(noise >> 2));
    return (float)round_to_step(scale, binade(scale) / (1 << ELEMENTS[generator->layer.weights->scale].mantissa_bits));
}

double generate_tables(Generator *generator) {
    const Format *format = generator->layer.weights;
    for (int i = 0; i < TABLE_BYTES; i += 2) {
        Draw random = draw(generator->seed, STREAM_TABLES, (uint32_t)i, 0, 0);
        unsigned pair = takes_any_bits(format) ? random.word[0] : table_code(generator, random.word[0]);
        if (!takes_any_bits(format) && format_is_scaled(format))
            pair |= table_code(generator, random.word[1]) << 8;
        generator->codes[i] = (uint8_t)pair;
        generator->codes[i + 1] = (uint8_t)(pair >> 8);
        generator->noise[i] = (uint8_t)random.word[2];
        generator->noise[i + 1] = (uint8_t)random.word[3];
    }
    for (size_t i = 0; i < COUNT_OF(generator->scales); i++)
        generator->scales[i] = table_scale(generator, generator->noise[i]);
    unsigned spread = block_spread(generator);
    return code_rms(generator) * (spread == 3 ? 0.625 : spread == 1 ? 0.79 : 1);
}

ALWAYS_INLINE void mix_bytes_body(uint8_t *restrict out, const uint8_t *codes, const uint8_t *noise, uint8_t mask,
                                  size_t bytes) {
#pragma omp simd
    for (size_t i = 0; i < bytes; i++)
        out[i] = codes[i] ^ (noise[i] & mask);
}
VECTORISED(static, mix_bytes, (uint8_t * out, const uint8_t *codes, const uint8_t *noise, uint8_t mask, size_t bytes),
           (out, codes, noise, mask, bytes))

/* 16-bit weights have no scales, so the row's is added to their exponents. Those that would be subnormal become 0. */
ALWAYS_INLINE void mix_halves_body(uint8_t *restrict out, const uint8_t *codes, const uint8_t *noise, uint16_t mask,
                                   int16_t least, int16_t shift, size_t bytes) {
#pragma omp simd
    for (size_t i = 0; i < bytes; i += 2) {
        uint16_t code, flips;
        memcpy(&code, codes + i, 2);
        memcpy(&flips, noise + i, 2);
        code = (int16_t)(code & 0x7FFF) >= least ? (uint16_t)((code ^ (flips & mask)) + shift) : 0;
        memcpy(out + i, &code, 2);
    }
}
VECTORISED(static, mix_halves,
           (uint8_t * out, const uint8_t *codes, const uint8_t *noise, uint16_t mask, int16_t least, int16_t shift,
            size_t bytes),
           (out, codes, noise, mask, least, shift, bytes))

/* A run of columns within one segment of one row. */
typedef struct {
    int offset, columns;
    int exponent;
    Draw code_windows, scale_windows;
} Run;

static void fill_codes(const Generator *generator, Run run, uint8_t *out) {
    const Format *format = generator->layer.weights;
    bool lattice = generator->family == DATA_LATTICE;
    size_t offset = weight_row_bytes(format, run.offset), bytes = weight_row_bytes(format, run.columns);
    const uint8_t *codes = generator->codes + (run.code_windows.word[0] % TABLE_WINDOWS & ~1U) + offset;
    const uint8_t *noise = generator->noise + run.code_windows.word[1] % TABLE_WINDOWS + offset;
    int unit = 1 << ELEMENTS[format->code].mantissa_bits;
    if (!format_is_scaled(format))
        mix_halves(out, codes, noise, lattice ? 0x8000 : 0x800F, (int16_t)(MAX(1, 1 - run.exponent) * unit),
                   (int16_t)(run.exponent * unit), bytes);
    else
        mix_bytes(out, codes, noise, takes_any_bits(format) ? 0xFF : lattice ? 0x80 : 0x83, bytes);
}

static void fill_scales(const Generator *generator, const Run *run, int count, float *restrict out) {
    int block = generator->layer.weights->block;
    const float *relative =
        generator->scales + run->scale_windows.word[2] % TABLE_WINDOWS + (block ? run->offset / block : 0);
    float top = (float)double_from_bits((uint64_t)(1023 + run->exponent) << 52);
#pragma omp simd
    for (int i = 0; i < count; i++)
        out[i] = top * relative[i];
}

static Draw row_draw(const Generator *generator, Stream stream, WeightWindow window, int row, int segment) {
    return draw(generator->seed, stream, (uint32_t)window.expert, (uint32_t)row, (uint32_t)segment * 4 + window.matrix);
}

/* Rows that share their scales share this draw. Gate and up share a per-tensor scale. */
static Draw scale_draw(const Generator *generator, WeightWindow window, int row, int segment, Draw own) {
    const Format *format = generator->layer.weights;
    if (!format_is_scaled(format) || (format->block && format->block_rows == 1))
        return own;
    if (format->block_rows == ALL_ROWS && window.matrix == MATRIX_UP)
        window.matrix = MATRIX_GATE;
    return row_draw(generator, STREAM_SCALES, window, row / format->block_rows, format->block ? segment : 0);
}

/* The least step from row to row that visits every channel, and brings 128 rows to each tile of 128 channels. */
static int probe_stride(int channels) {
    for (int stride = CEIL_DIV(channels, FP8_BLOCK);; stride++) {
        int a = channels, b = stride;
        while (b) {
            int rest = a % b;
            a = b;
            b = rest;
        }
        if (a == 1)
            return stride;
    }
}

/* In `probe`, each row of W2 keeps one channel, with a code that is not zero. */
static void keep_one_channel(const Generator *generator, WeightWindow window, int row, uint32_t first_channel,
                             int exponent, uint8_t *codes) {
    const Format *format = generator->layer.weights;
    int channels = generator->layer.global_intermediate;
    int column = (int)((first_channel % (1U << 30) + (int64_t)row * probe_stride(channels)) % channels) - window.column;
    int zero = format->has_zeros ? PROBE_ZERO : 0;
    memset(codes, zero * 0x11, weight_row_bytes(format, window.columns));
    if (column < 0 || column >= window.columns)
        return;
    uint32_t word = row_draw(generator, STREAM_CODES, window, row, 0).word[0];
    unsigned code = (word & 8) | (2 + word % 3);
    double value = element_decode(ELEMENT_E2M1, code);
    value = format_is_scaled(format) ? value * lattice_unit(format) + zero : ldexp(value, exponent);
    pack_code(format->code, codes, (size_t)column, element_encode(format->code, value, TIES_EVEN, true));
}

static int expert_exponent(const Generator *generator, bool down, Draw expert) {
    return (down ? generator->second_exponent : generator->first_exponent) - (int)(expert.word[0] & 1);
}

void generate_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    const Generator *generator = context;
    const Format *format = generator->layer.weights;
    bool down = window.matrix == MATRIX_DOWN;
    Draw expert = draw(generator->seed, STREAM_EXPERT, (uint32_t)window.expert, down, 0);
    int exponent = format->has_tensor_scale ? TOP_BLOCK_EXPONENT : expert_exponent(generator, down, expert);
    int block = format->block, end = window.column + window.columns;
    for (int row = window.row; row < window.row + window.rows; row++) {
        for (int column = window.column; column < end;) {
            int segment = column / SEGMENT_COLUMNS, done = column - window.column;
            Run run = {.offset = column % SEGMENT_COLUMNS,
                       .code_windows = row_draw(generator, STREAM_CODES, window, row, segment)};
            run.columns = MIN(SEGMENT_COLUMNS - run.offset, end - column);
            run.scale_windows = scale_draw(generator, window, row, segment, run.code_windows);
            run.exponent = exponent - (int)(run.scale_windows.word[3] & 1);
            fill_codes(generator, run, codes + weight_row_bytes(format, done));
            if (!format_is_scaled(format))
                *scales = 1;
            else
                fill_scales(generator, &run, weight_row_scales(format, run.columns),
                            scales + (block ? done / block : 0));
            column += run.columns;
        }
        if (down && generator->family == DATA_PROBE)
            keep_one_channel(generator, window, row, expert.word[1], exponent, codes);
        codes += weight_row_bytes(format, window.columns);
        scales += weight_row_scales(format, window.columns);
    }
}

static void generate_bias(const Generator *generator, WeightWindow window, float *bias) {
    double rms = window.matrix == MATRIX_DOWN ? 0.5 : generator->gate_rms / 6;
    Draw random = {{0}};
    for (int row = window.row; row < window.row + window.rows; row++) {
        if (row == window.row || row % 4 == 0)
            random = row_draw(generator, STREAM_BIAS, window, row / 4, 0);
        double value = rms * gaussian(random.word[row % 4]);
        if (generator->family == DATA_LATTICE) /* coarse, so that sums stay exact */
            value = copysign(round_to_step(fabs(value), binade(rms) / 8), value);
        *bias++ = (float)round_bf16(value);
    }
}

/* From 1/2 to 3/2. In `lattice`, 1/2 or 1. */
static void generate_smoothing(const Generator *generator, WeightWindow window, float *factors) {
    Draw random = {{0}};
    for (int column = window.column; column < window.column + window.columns; column++) {
        if (column == window.column || column % 4 == 0)
            random = row_draw(generator, STREAM_SMOOTHING, window, column / 4, 0);
        double factor = 0.5 + uniform(random.word[column % 4]);
        *factors++ = (float)(generator->family == DATA_LATTICE ? binade(factor) : factor);
    }
}

static void generate_zeros(const Generator *generator, WeightWindow window, float *zeros) {
    const Format *format = generator->layer.weights;
    bool selects = generator->family == DATA_PROBE && window.matrix == MATRIX_DOWN;
    int first = format->block ? window.column / format->block : 0, count = weight_row_scales(format, window.columns);
    for (int row = window.row; row < window.row + window.rows; row++) {
        uint32_t start = row_draw(generator, STREAM_ZEROS, window, row / format->block_rows, 0).word[0];
        for (int block = first; block < first + count; block++) {
            unsigned noise = generator->noise[(start + block) % TABLE_WINDOWS];
            *zeros++ = selects ? PROBE_ZERO : (float)(noise & (unsigned)ELEMENTS[format->code].max);
        }
    }
}

/* Gate and up share it, as servers require. */
static void generate_tensor_scale(const Generator *generator, WeightWindow window, float *scale) {
    bool down = window.matrix == MATRIX_DOWN;
    Draw expert = draw(generator->seed, STREAM_EXPERT, (uint32_t)window.expert, down, 0);
    double fraction = generator->family == DATA_LATTICE ? 1 : 0.875 + uniform(expert.word[2]) / 4;
    *scale = (float)ldexp(fraction, expert_exponent(generator, down, expert) - TOP_BLOCK_EXPONENT);
}

void generate_values(const void *generator, WeightPart part, WeightWindow window, float *values) {
    switch (part) {
    case PART_BIAS: generate_bias(generator, window, values); break;
    case PART_ZEROS: generate_zeros(generator, window, values); break;
    case PART_TENSOR_SCALE: generate_tensor_scale(generator, window, values); break;
    case PART_SMOOTHING: generate_smoothing(generator, window, values); break;
    }
}
