/* One rank's part of an MoE layer, and a batch of tokens for it. For token t and each of its experts e, with weight w:
 *
 *     g = min(W1[e,0]·Q(x) + b1[e,0], limit)        u = clamp(W1[e,1]·Q(x) + b1[e,1], ±limit)
 *     m = g·sigmoid(alpha·g)·(u + beta)             or another row of GLUS
 *     y[t] += w·(W2[e]·Q(m) + b2[e])
 *
 * With `smooth`, x and m are multiplied by a vector of the expert's before Q.
 * A Layer holds no weights: it reads them, a tile at a time, from its source. */
#pragma once

#include "base/arena.h"
#include "ref/format/table.h"
#include "ref/layer/activation.h"
#include "ref/layer/operation.h"

#include <stdint.h>

/* GLU: W2·Q(w·m) + w·b2.  INPUT: the expert is given w·x in `dtype`, and its result is not weighted.
 * GEMM1: the gate and up values are w·(W1·Q(x)) + b1, and nothing after them is weighted. */
typedef enum { WEIGHT_AT_OUTPUT, WEIGHT_AT_GLU, WEIGHT_AT_INPUT, WEIGHT_AT_GEMM1 } WeightAt;
extern const char *const WEIGHT_AT_NAMES[];

/* A layer with no gate has no MATRIX_UP: its one projection is the one that goes through the curve. */
typedef enum { MATRIX_GATE, MATRIX_UP, MATRIX_DOWN } Matrix; /* [I,H], [I,H] and [H,I] */

/* A rectangle of one expert's matrix. `column` is a multiple of the format's block. */
typedef struct {
    int expert;
    Matrix matrix;
    int row, rows, column, columns;
} WeightWindow;

/* What a source has besides codes and scales, and how many values of it a window has. */
typedef enum {
    PART_BIAS,         /* one for each row */
    PART_ZEROS,        /* laid out as the scales are */
    PART_TENSOR_SCALE, /* one */
    PART_SMOOTHING     /* one for each column; asked of MATRIX_GATE and MATRIX_DOWN */
} WeightPart;

/* Sources count experts, rows and columns over the whole unsharded layer. They are called from many threads at once
 * and cannot fail. Wrapping one source in another is the hook by which a fault changes weights or biases. */
typedef struct {
    /* codes: [rows][weight_row_bytes], as in the protocol. scales: [rows][weight_row_scales], given for every row
     * even where rows share them, and 1 for weights that have none. */
    void (*read_weights)(const void *context, WeightWindow window, uint8_t *codes, float *scales);
    /* Called only for parts that the layer has. */
    void (*read_values)(const void *context, WeightPart part, WeightWindow window, float *values);
    const void *context;
} WeightSource;

typedef struct {
    int hidden, intermediate, experts; /* this rank's */
    int top_k, shared;
    int global_intermediate, global_experts;
    int channel_offset, expert_offset; /* where this rank's part begins */
    int tp, ep, rank;                  /* rank = ep_rank·tp + tp_rank */
    const Format *weights;
    const Format *shared_weights; /* of the last `shared` global experts; some checkpoints keep those wider */
    const Format *activations;
    const Glu *glu;
    double alpha, limit, beta;
    double gate_cap, up_cap; /* 0 unless the GLU has them */
    bool bias, smooth;
    bool returns_codes; /* stage 1 gives Q(m), not m */
    Element dtype;      /* of x and y */
    WeightAt weight_at;
    float x_scale, mid_scale; /* for activations with a static scale */
    Operation operation;
    WeightSource source;
} Layer;

/* These count experts and rows within the rank. */
const Format *layer_expert_format(const Layer *layer, int expert);
void layer_read_window(const Layer *layer, WeightWindow window, uint8_t *codes, float *scales);
void layer_read_weights(const Layer *layer, int expert, Matrix matrix, int row, int rows, uint8_t *codes,
                        float *scales);
void layer_read_part(const Layer *layer, WeightPart part, WeightWindow window, float *values);
/* Zeros if there is no bias, and for MATRIX_DOWN on tensor-parallel ranks after the first. */
void layer_read_bias(const Layer *layer, int expert, Matrix matrix, int row, int rows, float *bias);
/* The rank's index for a global expert id, or -1 if the id adds nothing here. */
int layer_local_expert(const Layer *layer, int32_t id);

/* Whether its operation has any of the steps. */
bool layer_has(const Layer *layer, unsigned steps);
/* A token's input is one row, or for stage 2 one for each slot. Stage 1's output has one for each slot too. */
int layer_input_columns(const Layer *layer);
int layer_input_rows(const Layer *layer);
size_t layer_input_width(const Layer *layer);
int layer_output_width(const Layer *layer);

bool layer_has_matrix(const Layer *layer, Matrix matrix);
int layer_matrix_rows(const Layer *layer, Matrix matrix);
int layer_matrix_columns(const Layer *layer, Matrix matrix);
WeightWindow layer_rows(const Layer *layer, int expert, Matrix matrix, int row, int rows);
/* The most columns of any of its matrices. */
int layer_longest_row(const Layer *layer);

/* Whether the layer's rows are whole blocks of a format that needs that. */
bool layer_fits_format(const Layer *layer, const Format *format);

/* Whether tiles of this many channels cut no block of its formats. */
bool layer_tiles_by(const Layer *layer, int width);

/* Sets the rank's sizes and offsets from the global sizes, the formats, tp, ep and rank. Tensor-parallel ranks get
 * whole scale blocks, so the last may be short; the first experts % ep ranks get one more expert.
 * False if the rank is left empty. */
bool layer_select_rank(Layer *layer);

typedef struct {
    int tokens;
    uint16_t *x;         /* `dtype` [tokens][input width]; a token with a NaN is padding and is not judged */
    int32_t *ids;        /* [tokens][top_k], global */
    double *weights;     /* [tokens][top_k]; exact in fp32 whenever a kernel is to see them */
    double weight_error; /* relative; 0 unless the kernel computes the weights itself */
    /* If the kernel was given x already quantised: its codes times their scales, of which `x` is a rounded copy. */
    const double *quantized_x;
} Batch;

bool batch_allocate(Batch *batch, const Layer *layer, int tokens, Arena *arena, Error *error);
bool batch_is_padding(const Batch *batch, const Layer *layer, int token);
/* Whether the token is no padding and has an expert on this rank. */
bool batch_reaches_an_expert(const Batch *batch, const Layer *layer, int token);
