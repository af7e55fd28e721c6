/* The line between the built-in kernels' host code, in C, and their device code, which is built three ways.
 * Pointers in these structs are device pointers. A slot is one (token, expert) pair: token × top_k + j. */
#pragma once

#include <moecheck/subject.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "base/error.h"
#include "kernels/subject/host_memory.h"

/* A GEMM advances along K one step at a time, and a lane holds a slice: one MX block. */
enum { SLICE = 32, K_STEP = 128, STEP_SLICES = K_STEP / SLICE, MOST_BLOCK_ROWS = 64, TILE_COLUMNS = 128 };

typedef struct {
    int tokens, top_k, experts, expert_offset;
    const int32_t *ids;
    const float *weights;
} Routes;

/* Up to `block_rows` slots of one expert: sorted_slots[first ...]. Unused blocks have no rows. */
typedef struct {
    int expert, first, rows;
} RowBlock;

typedef struct {
    Routes routes;
    int block_rows, block_count;
    int *cursors;      /* [experts] */
    int *sorted_slots; /* [slots] */
    RowBlock *blocks;  /* [block_count] */
} SortStage;

typedef enum {
    QUANTISE_BF16,
    QUANTISE_FP8_STATIC,
    QUANTISE_FP8_TENSOR,
    QUANTISE_FP8_TOKEN,
    QUANTISE_FP8_BLOCK,
    QUANTISE_MXFP8,
    QUANTISE_MXFP4
} Quantiser;

typedef enum { CODES_E2M1, CODES_E4M3, CODES_BF16 } Codes;

/* Quantised values, held in bf16, which is exact for every code and for every code times an MX scale. For a matrix
 * unit that takes codes, each slice's room holds those and their MX scale instead. */
typedef struct {
    uint16_t *values; /* [rows][steps × K_STEP] */
    float *scales;    /* [rows][steps] */
    int steps;
    bool by_slot; /* one row for each slot, not for each token; rows of slots that add nothing are never written */
    Codes format;
} Activations;

typedef struct {
    Routes routes;
    const uint16_t *x; /* [tokens][columns]; times the routing weight if `out` is by slot */
    const float *mid;  /* [slots][columns], if `x` is NULL */
    int columns;       /* the rest of `out` is zeroed */
    Quantiser quantiser;
    float static_scale;
    uint32_t *maxima; /* [rows][steps], workspace */
    Activations out;
} QuantiseStage;

typedef enum { SCALES_PLAIN, SCALES_S950, SCALES_S1250 } ScaleTiling;

/* Every expert's W1 (two parts: gate and up) or W2 (one part), as a kernel believes it to be stored. */
typedef struct {
    const uint8_t *codes;
    const uint8_t *mx_scales; /* E8M0, or NULL */
    const float *scales;      /* [experts][parts][scale_rows][scale_columns], or NULL */
    const float *bias;        /* [experts][parts][channels], or NULL */
    Codes format;
    int parts, channels, columns; /* padding included */
    int scale_rows, scale_columns, scale_row_shift;
    int gate_up_run; /* gate and up rows alternate in runs of this many; 0: all gates, then all ups */
    bool tiled_codes;
    ScaleTiling scale_tiling;
} Weights;

typedef struct {
    bool gelu;
    float alpha, limit, beta;
} GluShape;

/* W1 with the GLU into `mid`, or W2 into `expert_outputs`; either is [slots][channels]. */
typedef struct {
    SortStage sorted;
    Activations input;
    Weights weights;
    int channels, columns; /* how much of the weights to use */
    GluShape glu;
    bool weigh_product, weigh_result; /* whether the routing weight multiplies the product, and everything else */
    bool bias_ignores_tile;           /* a defect */
    int emulated_wave;                /* host build: 64 for MFMA's lane layout, 32 for gfx1250's */
    float *mid;
    uint16_t *expert_outputs;
} GemmStage;

typedef struct {
    Routes routes;
    const uint16_t *expert_outputs; /* [slots][channels] */
    int channels, hidden;
    int stored_columns; /* of each row of y; more than `hidden` is a defect */
    uint16_t *y;
} CombineStage;

typedef enum { CODING_NONE, CODING_INTEGER, CODING_FP8 } Coding;

/* What one rank sends for the even or the odd values of a run of 64. Codes are not packed, since nothing travels. */
typedef struct {
    float scale, codes[SLICE];
} Packet;

typedef struct {
    const uint16_t *parts; /* [ranks][values] */
    uint16_t *y;
    size_t values, packets; /* of one rank */
    int ranks;
    Coding coding;
    float range;    /* a block's extreme over its scale */
    bool in_fp16;   /* else the working type is bf16 */
    bool truncates; /* a defect */
    Packet *sent;   /* [ranks][packets] */
    Packet *sums;   /* [packets] */
} ReduceStage;

/* These queue work on the device. Errors surface when the subject library waits for it. */
void launch_sort(const SortStage *stage);
void launch_quantise(const QuantiseStage *stage);
void launch_gemm(const GemmStage *stage);
void launch_combine(const CombineStage *stage);
void launch_reduce(const ReduceStage *stage);

/* What a device multiplies besides bf16. */
typedef enum {
    UNIT_BF16_ONLY,
    UNIT_FP8,   /* gfx942 */
    UNIT_SCALED /* gfx950: FP8 and FP4 in any mix, with MX scales */
} MatrixUnit;

typedef struct {
    const char *build; /* host, cuda or hip */
    char arch[64], name[256];
    const char *compiler;
    char runtime[32], driver[32], compute_units[16]; /* "" on the host */
    const MoecheckMemory *memory;
    MatrixUnit unit;
} Device;

/* Fails, saying why, unless there is a device that this build has code for. */
bool device_open(Device *device, Error *error);
/* The matrix instruction that a GEMM uses or emulates. */
const char *device_instruction(const Device *device, const GemmStage *gemm);
/* The device time of the work that `queue` launches. */
double device_milliseconds(void (*queue)(const void *context), const void *context);

#ifdef __cplusplus
}
#endif
