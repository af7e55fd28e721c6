#include "ref/stage/allreduce_bounds.h"

#include "base/numeric.h"
#include "tests/support/check_main.h"

#include <math.h>
#include <stdlib.h>

enum { MOST = 4096, MOST_RANKS = 8 };
typedef enum { GAUSSIAN, HEAVY_TAILS, SMALL_INTEGERS, SAME_ON_ALL_RANKS, CANCELLING, MIXED_LOUDNESS, KINDS } Kind;

static uint16_t parts[MOST_RANKS * MOST], y[MOST];
static double sum[MOST];
static float lo[MOST], hi[MOST];
static unsigned seed = 1;

static double uniform(void) {
    return (rand_r(&seed) + 0.5) / (RAND_MAX + 1.0);
}

static double gaussian(void) {
    return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
}

static double draw(Kind kind, int rank, size_t position, double on_last_rank) {
    switch (kind) {
    case HEAVY_TAILS: return gaussian() * exp(1.5 * gaussian());
    case SMALL_INTEGERS: return uniform() < 0.5 ? 0 : round(2 * gaussian());
    case SAME_ON_ALL_RANKS: return rank ? on_last_rank : gaussian();
    case CANCELLING: return rank % 2 ? 0.01 * gaussian() - on_last_rank : gaussian();
    case MIXED_LOUDNESS: return ldexp(gaussian(), 4 - (int)((position / 96 * 5 + (size_t)rank) % 40));
    default: return gaussian();
    }
}

static AllReduce make_parts(Codec codec, int ranks, size_t count, Kind kind, double gain) {
    for (size_t i = 0; i < count; i++) {
        double value = 0;
        for (int rank = 0; rank < ranks; rank++) {
            value = draw(kind, rank, i, value);
            parts[rank * count + i] = bf16_from_double(gain * value);
        }
    }
    return (AllReduce){codec, ranks, count, parts};
}

/* What a kernel that works in this type declares. */
static Recipe declared(Codec codec, Working working) {
    Recipe recipe = {.combine = working == WORKING_BF16 ? PRECISION_BF16 : PRECISION_ANY};
    if (working != WORKING_EXACT)
        recipe.scale_floor = codec_range(codec) * (working == WORKING_FP16 ? 0x1p-14 : 1e-4);
    return recipe;
}

static ReduceFindings judge(const AllReduce *reduce, Recipe recipe) {
    return allreduce_judge(reduce, &recipe, y, &(Envelope){.y = sum, .lo = lo, .hi = hi});
}

static bool fails(ReduceFindings findings) {
    return findings.outside > 0 || findings.noise > findings.most_noise;
}

START_TEST(int4_follows_the_documented_steps) {
    /* Even positions: the minimum wins a tie, so d = 1, 8 clamps to 7 and 2.5 rounds to 2. Odd ones: d = 0.5. */
    const double first[] = {8, -4, -8, 1.2, 2.5, 0}, expected[] = {7, -4, -8, 1, 2, 0};
    enum { COUNT = COUNT_OF(first) };
    for (size_t i = 0; i < COUNT; i++) {
        parts[i] = bf16_from_double(first[i]);
        parts[COUNT + i] = 0;
    }
    allreduce_apply(&(AllReduce){CODEC_INT4, 2, COUNT, parts}, WORKING_FP16, y);
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_double_eq(bf16_to_float(y[i]), expected[i]);
}
END_TEST

START_TEST(right_codecs_raise_no_alarm) {
    const char *asked = getenv("MOECHECK_ALLREDUCE_TRIALS");
    long trials = asked ? strtol(asked, NULL, 10) : 450;
    for (long trial = 0; trial < trials; trial++) {
        Codec codec = (Codec)(trial % CODEC_COUNT);
        Kind kind = (Kind)(trial / CODEC_COUNT % KINDS);
        Working working = (Working)(trial / CODEC_COUNT / KINDS % 3);
        size_t count = (size_t)(32 * pow(MOST / 32.0, uniform()));
        double gain = ldexp(1, 2 - rand_r(&seed) % 12);
        AllReduce reduce =
            make_parts(codec, 2 << rand_r(&seed) % 3, count, kind, kind == HEAVY_TAILS ? gain / 8 : gain);
        allreduce_apply(&reduce, working, y);
        ReduceFindings findings = judge(&reduce, declared(codec, working));
        ck_assert_msg(!fails(findings) && findings.noise >= findings.least_noise,
                      "trial %ld, %s, kind %d, working %d, %d x %zu at %g: %zu outside, noise %g not in %g..%g", trial,
                      CODEC_NAMES[codec], kind, working, reduce.ranks, count, gain, findings.outside, findings.noise,
                      findings.least_noise, findings.most_noise);
    }
}
END_TEST

START_TEST(the_error_of_a_right_codec_is_what_its_steps_predict) {
    for (Codec codec = CODEC_INT8; codec < CODEC_COUNT; codec++)
        for (int ranks = 2; ranks <= MOST_RANKS; ranks *= 2) {
            AllReduce reduce = make_parts(codec, ranks, MOST, GAUSSIAN, 1);
            allreduce_apply(&reduce, WORKING_FP16, y);
            ReduceFindings findings = judge(&reduce, declared(codec, WORKING_FP16));
            ck_assert_double_eq_tol(findings.noise, 1, 0.1);
            ck_assert_double_lt(findings.most_noise, 1.3);
            ck_assert_uint_eq(findings.unresolved, 0);
        }
}
END_TEST

typedef enum { RANK_DROPPED, ONE_BIT_FEWER, BLOCK_ZEROED, NEIGHBOURS_SWAPPED, TRUNCATED, ONE_NAN, FAULTS } Fault;

/* Rounds the sum's magnitude down to a grid of `steps` for each block's extreme, or to nearest. */
static void requantise(double steps, double (*rounding)(double)) {
    for (size_t start = 0; start < MOST; start += REDUCE_BLOCK) {
        double step = 0;
        for (size_t i = start; i < start + REDUCE_BLOCK; i++)
            step = fmax(step, fabs(sum[i]) / steps);
        for (size_t i = start; i < start + REDUCE_BLOCK; i++)
            y[i] = bf16_from_double(step * rounding(bf16_to_float(y[i]) / step));
    }
}

static void inject(Fault fault, AllReduce reduce) {
    double steps = reduce.codec == CODEC_FP8 ? 32 : codec_range(reduce.codec == CODEC_FP ? CODEC_INT8 : reduce.codec);
    reduce.ranks -= fault == RANK_DROPPED;
    allreduce_apply(&reduce, WORKING_FP16, y);
    if (fault == ONE_BIT_FEWER)
        requantise(steps / 2, nearbyint);
    if (fault == TRUNCATED)
        requantise(steps, trunc);
    if (fault == BLOCK_ZEROED)
        memset(y + 640, 0, 4 * sizeof *y * REDUCE_RUN);
    if (fault == ONE_NAN)
        y[MOST - 1] = 0xFFFF;
    for (size_t i = 0; fault == NEIGHBOURS_SWAPPED && i < MOST; i += 16) {
        uint16_t first = y[i];
        y[i] = y[i + 1];
        y[i + 1] = first;
    }
}

START_TEST(wrong_codecs_are_caught_and_not_blamed_on_the_range) {
    for (Codec codec = 0; codec < CODEC_COUNT; codec++)
        for (int ranks = 2; ranks <= MOST_RANKS; ranks *= 2)
            for (Fault fault = 0; fault < FAULTS; fault++) {
                AllReduce reduce = make_parts(codec, ranks, MOST, GAUSSIAN, 1);
                judge(&reduce, declared(codec, WORKING_FP16)); /* for the sum */
                inject(fault, reduce);
                ReduceFindings findings = judge(&reduce, declared(codec, WORKING_FP16));
                ck_assert_msg(fails(findings), "%s at %d ranks: fault %d passes with noise %g of %g",
                              CODEC_NAMES[codec], ranks, fault, findings.noise, findings.most_noise);
                ck_assert(!findings.range_fault);
            }
}
END_TEST

START_TEST(a_codec_that_is_skipped_is_noticed) {
    AllReduce reduce = make_parts(CODEC_FP, 4, MOST, GAUSSIAN, 1);
    allreduce_apply(&reduce, WORKING_EXACT, y);
    reduce.codec = CODEC_INT6;
    ReduceFindings findings = judge(&reduce, declared(CODEC_INT6, WORKING_EXACT));
    ck_assert(!fails(findings));
    ck_assert_double_lt(findings.noise, findings.least_noise);
}
END_TEST

START_TEST(running_out_of_fp16_range_is_named) {
    for (Codec codec = 0; codec < CODEC_COUNT; codec++) {
        const struct {
            Kind kind;
            double gain;
        } cases[] = {{GAUSSIAN, 16384}, {GAUSSIAN, 0x1p24}, {GAUSSIAN, 1e-6}, {MIXED_LOUDNESS, 1}};
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            AllReduce reduce = make_parts(codec, 4, MOST, cases[i].kind, cases[i].gain);
            allreduce_apply(&reduce, WORKING_FP16, y);
            ReduceFindings findings = judge(&reduce, declared(codec, WORKING_EXACT));
            ck_assert_msg(findings.range_fault, "%s, case %zu: %zu outside", CODEC_NAMES[codec], i, findings.outside);
            ck_assert_int_eq(findings.overflowing > 0, cases[i].gain > 1);
            /* A declared floor excuses quiet blocks, and counts them; nothing excuses an overflow. */
            findings = judge(&reduce, declared(codec, WORKING_FP16));
            ck_assert_int_eq(fails(findings), cases[i].gain > 1);
            ck_assert_int_eq(findings.unresolved > 0, cases[i].gain <= 1);
        }
    }
}
END_TEST

START_TEST(another_fault_on_quiet_data_is_not_blamed_on_the_range) {
    AllReduce reduce = make_parts(CODEC_INT8, 4, MOST, GAUSSIAN, 1e-4);
    reduce.ranks--;
    allreduce_apply(&reduce, WORKING_EXACT, y);
    reduce.ranks++;
    ReduceFindings findings = judge(&reduce, declared(CODEC_INT8, WORKING_EXACT));
    ck_assert(fails(findings) && !findings.range_fault);
}
END_TEST

TEST_MAIN(int4_follows_the_documented_steps, right_codecs_raise_no_alarm,
          the_error_of_a_right_codec_is_what_its_steps_predict, wrong_codecs_are_caught_and_not_blamed_on_the_range,
          a_codec_that_is_skipped_is_noticed, running_out_of_fp16_range_is_named,
          another_fault_on_quiet_data_is_not_blamed_on_the_range)
