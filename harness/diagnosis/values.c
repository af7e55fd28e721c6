#include "harness/diagnosis/values.h"

#include <cblas.h>
#include <math.h>

enum { UNWRITTEN = 0xFFFF };

Shape shape_of(const Evidence *evidence) {
    Shape shape = {0};
    int hidden = evidence->right.hidden;
    for (int sample = 0; sample < evidence->sampled_wrong; sample++) {
        const uint16_t *got = evidence_got(evidence, sample), *expected = evidence_expected(evidence, sample);
        double got_got = 0, got_right = 0, right_right = 0;
        for (int i = 0; i < hidden; i++) {
            double y = evidence_value(evidence, got[i]), right = evidence_value(evidence, expected[i]);
            if (isfinite(y)) {
                got_got += y * y;
                got_right += y * right;
                right_right += right * right;
            }
            if (!evidence_is_outside(evidence, sample, i))
                continue;
            shape.elements++;
            shape.not_finite += !isfinite(y);
            shape.unwritten += got[i] == UNWRITTEN;
            shape.zeros += y == 0;
            shape.towards_zero += fabs(y) < fabs(right);
        }
        if (right_right > 0) {
            shape.got_got += got_got / right_right;
            shape.got_right += got_right / right_right;
            shape.right_right += 1;
        }
    }
    return shape;
}

bool is_featureless(const Evidence *evidence) {
    for (int sample = 0; sample < evidence->sampled; sample++)
        for (int i = 0; i < evidence->right.hidden; i++) {
            float y = evidence_value(evidence, evidence_got(evidence, sample)[i]);
            if (isfinite(y) && y != 0)
                return false;
        }
    return true;
}

static bool rows_equal(const uint16_t *a, int a_row, const uint16_t *b, int b_row, int hidden) {
    return memcmp(a + (size_t)a_row * hidden, b + (size_t)b_row * hidden, (size_t)hidden * sizeof *a) == 0;
}

/* A token of `source` with the worst token's output but another input, or -1. Batches reuse tokens. */
static int find_original(const Evidence *evidence, const CallRecord *source) {
    const CallRecord *record = evidence->record;
    int hidden = record->layer.hidden, token = evidence->tokens[0];
    bool is_blank = true; /* rows of zeros are alike without being copies */
    for (int i = 0; i < hidden; i++)
        is_blank = is_blank && evidence_value(evidence, record->y[(size_t)token * hidden + i]) == 0;
    for (int other = 0; source && !is_blank && other < source->batch.tokens; other++)
        if (rows_equal(record->y, token, source->y, other, hidden) &&
            !rows_equal(record->batch.x, token, source->batch.x, other, hidden))
            return other;
    return -1;
}

static bool describe_copy(const Evidence *evidence, Text *text) {
    const CallRecord *record = evidence->record;
    int token = evidence->tokens[0];
    int twin = find_original(evidence, record), earlier = find_original(evidence, evidence->previous);
    if (rows_equal(record->y, token, record->batch.x, token, record->layer.hidden))
        text_printf(text, "token %d's output being its own input", token);
    else if (twin >= 0)
        text_printf(text, "token %d being a copy of token %d", token, twin);
    else if (earlier >= 0)
        text_printf(text, "token %d being a copy of token %d of the call before", token, earlier);
    else
        return false;
    return true;
}

/* Takes from `vector` its parts along the first `rank` rows of `basis`, and returns its squared length. */
static double remove_along(double *vector, double (*basis)[SAMPLE_CAPACITY], int rank, int length) {
    for (int row = 0; row < rank; row++) {
        double along = cblas_ddot(length, vector, 1, basis[row], 1);
        cblas_daxpy(length, -along, basis[row], 1, vector, 1);
    }
    return cblas_ddot(length, vector, 1, vector, 1);
}

/* An orthonormal basis for the experts' routing weights over the wrong tokens. Returns its rank. */
static int routing_basis(const Evidence *evidence, double (*basis)[SAMPLE_CAPACITY]) {
    int count = evidence->sampled_wrong, top_k = evidence->call.layer->top_k, rank = 0;
    for (int expert = 0; expert < evidence->call.layer->experts && rank < count; expert++) {
        memset(basis[rank], 0, sizeof *basis);
        for (int i = 0; i < count * top_k; i++) {
            size_t route = (size_t)evidence->tokens[i / top_k] * top_k + i % top_k;
            if (evidence->call.local_ids[route] == expert)
                basis[rank][i / top_k] += evidence->record->batch.weights[route];
        }
        double length = sqrt(remove_along(basis[rank], basis, rank, count));
        if (length > 1e-6)
            cblas_dscal(count, 1 / length, basis[rank++], 1);
    }
    return rank;
}

/* Whether the errors are a weighted sum of one vector for each expert, as a wrong bias in GEMM 2 makes them. */
static bool errors_ignore_input(const Evidence *evidence) {
    double basis[SAMPLE_CAPACITY][SAMPLE_CAPACITY], errors[SAMPLE_CAPACITY], total = 0, left = 0;
    int count = evidence->sampled_wrong, rank = routing_basis(evidence, basis);
    if (2 * rank > count)
        return false;
    for (int column = 0; column < evidence->right.hidden; column++) {
        for (int sample = 0; sample < count; sample++)
            errors[sample] = (double)evidence_value(evidence, evidence_got(evidence, sample)[column]) -
                             evidence_value(evidence, evidence_expected(evidence, sample)[column]);
        total += remove_along(errors, basis, 0, count);
        left += remove_along(errors, basis, rank, count);
    }
    return left < 0.02 * total;
}

void describe_values(const Evidence *evidence, Shape shape, Text *text) {
    double gain = shape.got_right / shape.right_right;
    double error = sqrt(fmax(0, shape.got_got - 2 * shape.got_right + shape.right_right) / shape.right_right);
    double beside_gain = sqrt(fmax(0, shape.got_got / shape.right_right - gain * gain));
    if (shape.not_finite && shape.unwritten == shape.not_finite)
        text_printf(text, "holding the 0xFF fill of memory that nothing wrote");
    else if (shape.not_finite)
        text_printf(text, "with NaN or infinity%s", shape.not_finite < shape.elements ? " among other errors" : "");
    else if (shape.elements && shape.zeros == shape.elements)
        text_printf(text, "with zeros in place of values");
    else if (shape.right_right == 0)
        text_printf(text, "with values in place of zeros");
    else if (describe_copy(evidence, text))
        return;
    else if (beside_gain < 0.3 * error)
        text_printf(text, "at %.4g times the right values", gain);
    else if (errors_ignore_input(evidence))
        text_printf(text, "by an offset of %.3g%% RMS that does not depend on the input", 100 * error);
    else if (gain * gain < 0.04 * shape.got_got / shape.right_right)
        text_printf(text, "with values unrelated to the right ones and %.3g times their size",
                    sqrt(shape.got_got / shape.right_right));
    else
        text_printf(text, "by %.3g%% RMS with a gain of %.4g%s", 100 * error, gain,
                    shape.elements > 20 && shape.towards_zero == shape.elements ? ", always towards zero" : "");
}
