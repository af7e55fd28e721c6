#include "ref/stage/allreduce.h"

#include "base/numeric.h"
#include "ref/format/element.h"

#include <math.h>

const char *const CODEC_NAMES[] = {"fp", "int8", "int6", "int4", "fp8", NULL};

double codec_range(Codec codec) {
    static const double ranges[CODEC_COUNT] = {
        [CODEC_FP] = 1, [CODEC_INT8] = 128, [CODEC_INT6] = 32, [CODEC_INT4] = 8, [CODEC_FP8] = 240};
    return ranges[codec];
}

size_t allreduce_block_count(const AllReduce *reduce) {
    return 2 * CEIL_DIV(reduce->count, REDUCE_RUN);
}

size_t allreduce_position(size_t block, int element) {
    return block / 2 * REDUCE_RUN + 2 * (size_t)element + block % 2;
}

void allreduce_read_block(const AllReduce *reduce, const uint16_t *values, size_t block, double out[REDUCE_BLOCK]) {
    for (int i = 0; i < REDUCE_BLOCK; i++) {
        size_t position = allreduce_position(block, i);
        out[i] = position < reduce->count ? bf16_to_float(values[position]) : 0;
    }
}

static double round_to_element(Element element, double value, bool saturate) {
    return element_decode(element, element_encode(element, value, TIES_EVEN, saturate));
}

static double round_to_working(Working working, double value) {
    if (working == WORKING_FP16)
        return round_to_element(ELEMENT_FP16, value, false);
    return working == WORKING_BF16 ? bf16_to_float(bf16_from_double(value)) : value;
}

/* Integer codecs give the value of largest magnitude the most negative code, whatever its sign. */
static double block_scale(Codec codec, const double values[REDUCE_BLOCK]) {
    double least = values[0], most = values[0];
    for (int i = 1; i < REDUCE_BLOCK; i++) {
        least = fmin(least, values[i]);
        most = fmax(most, values[i]);
    }
    double extreme = fabs(most) > fabs(least) ? most : least;
    return (codec == CODEC_FP8 ? fabs(extreme) : -extreme) / codec_range(codec);
}

static double scale_reciprocal(Working working, double scale) {
    if (working == WORKING_FP16)
        return round_to_element(ELEMENT_FP16, 1 / round_to_working(working, scale + 0x1p-24), true);
    if (working == WORKING_BF16)
        return round_to_working(working, 1 / round_to_working(working, scale + bf16_to_float(0x33D7)));
    return scale == 0 ? 0 : 1 / scale;
}

static void encode_and_decode(Codec codec, Working working, double values[REDUCE_BLOCK]) {
    if (codec == CODEC_FP)
        return;
    double range = codec_range(codec), scale = round_to_working(working, block_scale(codec, values));
    double reciprocal = scale_reciprocal(working, scale);
    for (int i = 0; i < REDUCE_BLOCK; i++) {
        double scaled = round_to_working(working, values[i] * reciprocal);
        double code = codec == CODEC_FP8 ? round_to_element(ELEMENT_E4M3FNUZ, scaled, true)
                                         : nearbyint(fmin(fmax(scaled, -range), range - 1));
        values[i] = round_to_working(working, code * scale);
    }
}

void allreduce_block(const AllReduce *reduce, Working working, size_t block, double y[REDUCE_BLOCK]) {
    memset(y, 0, REDUCE_BLOCK * sizeof *y);
    for (int rank = 0; rank < reduce->ranks; rank++) {
        double part[REDUCE_BLOCK];
        allreduce_read_block(reduce, reduce->parts + rank * reduce->count, block, part);
        for (int i = 0; i < REDUCE_BLOCK; i++)
            part[i] = round_to_working(working, part[i]);
        encode_and_decode(reduce->codec, working, part);
        for (int i = 0; i < REDUCE_BLOCK; i++)
            y[i] = round_to_working(working, y[i] + part[i]);
    }
    encode_and_decode(reduce->codec, working, y);
    for (int i = 0; i < REDUCE_BLOCK; i++)
        y[i] = round_to_working(WORKING_BF16, y[i]);
}

void allreduce_apply(const AllReduce *reduce, Working working, uint16_t *y) {
    for (size_t block = 0; block < allreduce_block_count(reduce); block++) {
        double values[REDUCE_BLOCK];
        allreduce_block(reduce, working, block, values);
        for (int i = 0; i < REDUCE_BLOCK && allreduce_position(block, i) < reduce->count; i++)
            y[allreduce_position(block, i)] = bf16_from_double(values[i]);
    }
}
