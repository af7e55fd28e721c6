#include "ref/stage/allreduce_bounds.h"

#include "ref/format/rounding.h"

#include <float.h>

static const double FP16_MAX = 65504, FP16_LEAST_NORMAL = 0x1p-14, NOISE_MARGIN = 0.1;

typedef struct {
    double sum[REDUCE_BLOCK], bound[REDUCE_BLOCK], variance[REDUCE_BLOCK];
    double largest;    /* of the parts and running sums */
    double floor_loss; /* what the encodings below the declared floor may lose */
    bool quiet;        /* some scale is below fp16's normal range */
} BlockModel;

static double largest_magnitude(const double values[REDUCE_BLOCK]) {
    double largest = 0;
    for (int i = 0; i < REDUCE_BLOCK; i++)
        largest = greater(largest, fabs(values[i]));
    return largest;
}

static double ulp(double value, int mantissa_bits, double least_normal) {
    return greater(least_normal, binade(value)) / (1 << mantissa_bits);
}

static int working_mantissa_bits(const Recipe *recipe) {
    return recipe->combine == PRECISION_BF16 ? 7 : 10;
}

/* FP8's subnormal step is E4M3FN's, the coarser of the two flavours. */
static double quantisation_step(Codec codec, double value, double largest) {
    if (codec == CODEC_FP || largest == 0)
        return 0;
    double scale = largest / codec_range(codec);
    return codec == CODEC_FP8 ? scale * ulp(value / scale, 3, 0x1p-6) : scale;
}

/* Adds one encoding of values whose magnitudes are at most `most`, and usually about `usual`. */
static void add_encoding(BlockModel *model, Codec codec, const Recipe *recipe, const double most[REDUCE_BLOCK],
                         const double usual[REDUCE_BLOCK]) {
    double largest = largest_magnitude(most), usual_largest = largest_magnitude(usual);
    /* The scale, its reciprocal and two products are rounded to the working type, by half an ulp each. */
    double rounding = codec == CODEC_FP ? 0 : ldexp(2, -working_mantissa_bits(recipe));
    double lost = usual_largest < recipe->scale_floor ? 2 * largest : 0;
    model->floor_loss += lost;
    model->quiet |= usual_largest > 0 && usual_largest < codec_range(codec) * FP16_LEAST_NORMAL;
    for (int i = 0; i < REDUCE_BLOCK; i++) {
        double step = quantisation_step(codec, usual[i], usual_largest);
        model->bound[i] += quantisation_step(codec, most[i], largest) + rounding * fabs(most[i]) + lost;
        model->variance[i] += step * step / 12 + lost * lost / 4;
    }
}

/* Adds one rounding of the sum. `underflow` is the error of a subnormal. */
static void add_rounding(BlockModel *model, int mantissa_bits, double ulps, double underflow) {
    for (int i = 0; i < REDUCE_BLOCK; i++) {
        double step = ulp(model->sum[i], mantissa_bits, FLT_MIN);
        model->bound[i] += ulps * ulp(fabs(model->sum[i]) + model->bound[i], mantissa_bits, FLT_MIN) + underflow;
        model->variance[i] += (step * step + 4 * underflow * underflow) / 12;
    }
}

static void model_block(BlockModel *model, const AllReduce *reduce, const Recipe *recipe, size_t block) {
    *model = (BlockModel){0};
    for (int rank = 0; rank < reduce->ranks; rank++) {
        double part[REDUCE_BLOCK];
        allreduce_read_block(reduce, reduce->parts + rank * reduce->count, block, part);
        add_encoding(model, reduce->codec, recipe, part, part);
        for (int i = 0; i < REDUCE_BLOCK; i++)
            model->sum[i] += part[i];
        model->largest = fmax(model->largest, fmax(largest_magnitude(part), largest_magnitude(model->sum)));
        /* fp16's subnormals are forgiven only beside values that are normal in it. */
        add_rounding(model, working_mantissa_bits(recipe), 0.5, ldexp(fmin(model->largest, FP16_LEAST_NORMAL), -11));
    }
    double most[REDUCE_BLOCK], usual[REDUCE_BLOCK];
    for (int i = 0; i < REDUCE_BLOCK; i++) {
        most[i] = fabs(model->sum[i]) + model->bound[i];
        usual[i] = sqrt(model->sum[i] * model->sum[i] + model->variance[i]);
    }
    if (model->largest > 0)
        add_encoding(model, reduce->codec, recipe, most, usual);
    add_rounding(model, 7, 1, 0);
}

typedef struct {
    ReduceFindings findings;
    double noise, reference_noise, weight_power; /* in units of each block's variance */
    size_t noise_blocks;
    size_t safe_blocks, outside_in_safe_blocks, outside_unlike_fp16;
} Totals;

static void add_noise(Totals *totals, const BlockModel *model, const double y[REDUCE_BLOCK],
                      const double reference[REDUCE_BLOCK]) {
    double variance = 0;
    for (int i = 0; i < REDUCE_BLOCK; i++)
        variance += model->variance[i];
    for (int i = 0; i < REDUCE_BLOCK; i++) {
        double error = y[i] - model->sum[i], reference_error = reference[i] - model->sum[i];
        double weight = model->variance[i] / variance;
        totals->noise += error * error / variance;
        totals->reference_noise += reference_error * reference_error / variance;
        totals->weight_power += weight * weight;
    }
    totals->noise_blocks++;
}

static float lowest(const BlockModel *model, int i) {
    return (float)(model->sum[i] - model->bound[i]);
}

static float highest(const BlockModel *model, int i) {
    return (float)(model->sum[i] + model->bound[i]);
}

static bool is_outside(const BlockModel *model, const double y[REDUCE_BLOCK], int i) {
    return !(isfinite(y[i]) && y[i] >= lowest(model, i) && y[i] <= highest(model, i));
}

/* Counts the block's errors, and notes whether they are those of fp16's range. */
static void add_errors(Totals *totals, const AllReduce *reduce, size_t block, const BlockModel *model,
                       const double y[REDUCE_BLOCK]) {
    int outside = 0;
    for (int i = 0; i < REDUCE_BLOCK; i++)
        outside += is_outside(model, y, i);
    totals->findings.outside += (size_t)outside;
    bool may_overflow = model->largest + largest_magnitude(model->bound) > FP16_MAX;
    if (!may_overflow && !model->quiet) {
        totals->safe_blocks += model->largest > 0;
        totals->outside_in_safe_blocks += (size_t)outside;
    } else if (outside > 0) {
        double in_fp16[REDUCE_BLOCK];
        allreduce_block(reduce, WORKING_FP16, block, in_fp16);
        for (int i = 0; i < REDUCE_BLOCK; i++) {
            bool alike = isfinite(y[i]) ? fabs(y[i] - in_fp16[i]) <= model->bound[i] : may_overflow;
            totals->outside_unlike_fp16 += is_outside(model, y, i) && !alike;
        }
    }
}

static void add_block(Totals *totals, const AllReduce *reduce, const Recipe *recipe, size_t block,
                      const BlockModel *model, const double y[REDUCE_BLOCK]) {
    ReduceFindings *findings = &totals->findings;
    add_errors(totals, reduce, block, model, y);
    if (model->largest == 0)
        return;
    findings->blocks++;
    findings->overflowing += model->largest > FP16_MAX;
    findings->largest = fmax(findings->largest, model->largest);
    if (model->floor_loss > 0.1 * model->largest) {
        findings->unresolved++;
        return;
    }
    double reference[REDUCE_BLOCK];
    allreduce_block(reduce, recipe->combine == PRECISION_BF16 ? WORKING_BF16 : WORKING_EXACT, block, reference);
    add_noise(totals, model, y, reference);
}

/* d²/12 holds for values spread evenly between steps. On data that is not, such as small integers, the reference
 * codec's own error widens the range. So does chance, by about six standard deviations. */
static void conclude_noise(const Totals *totals, Codec codec, ReduceFindings *findings) {
    if (totals->noise_blocks == 0)
        return;
    double blocks = (double)totals->noise_blocks, chance = 4 * sqrt(totals->weight_power) / blocks;
    double reference = sqrt(totals->reference_noise / blocks);
    findings->noise = sqrt(totals->noise / blocks);
    findings->most_noise = fmax(1, reference) * (1 + NOISE_MARGIN + chance);
    if (codec != CODEC_FP && reference > 0.5) /* otherwise this data hardly shows whether it was encoded */
        findings->least_noise = fmin(1, reference) * fmax(0, 1 - NOISE_MARGIN - chance);
}

static ReduceFindings conclude(const Totals *totals, const AllReduce *reduce) {
    ReduceFindings findings = totals->findings;
    conclude_noise(totals, reduce->codec, &findings);
    /* Either the blocks within range show that the kernel is otherwise right, or the errors are fp16's very own. */
    bool spares_safe_blocks = totals->safe_blocks >= 16 && 4 * totals->safe_blocks >= findings.blocks;
    findings.range_fault = findings.outside > 0 && totals->outside_in_safe_blocks == 0 &&
                           (spares_safe_blocks || 10 * totals->outside_unlike_fp16 <= findings.outside);
    return findings;
}

ReduceFindings allreduce_judge(const AllReduce *reduce, const Recipe *recipe, const uint16_t *y, Envelope *envelope) {
    Totals totals = {0};
    for (size_t block = 0; block < allreduce_block_count(reduce); block++) {
        BlockModel model;
        double values[REDUCE_BLOCK];
        model_block(&model, reduce, recipe, block);
        allreduce_read_block(reduce, y, block, values);
        add_block(&totals, reduce, recipe, block, &model, values);
        for (int i = 0; i < REDUCE_BLOCK && allreduce_position(block, i) < reduce->count; i++) {
            size_t position = allreduce_position(block, i);
            envelope->y[position] = model.sum[i];
            envelope->lo[position] = lowest(&model, i);
            envelope->hi[position] = highest(&model, i);
        }
    }
    return conclude(&totals, reduce);
}
