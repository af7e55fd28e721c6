/* Makes a C, C++ or HIP program a moecheck subject: fill in a MoecheckSubject and call moecheck_serve from main.
 *
 * The library speaks the protocol, keeps the program's own prints out of it and checks every request before a callback
 * sees it. It fills outputs and workspaces with 0xFF, puts guard bands around them, and after each call reports an
 * `overrun` if a guard band or an input has changed. MOECHECK_GUARD_BYTES in the environment sets the bands' size;
 * 0 leaves the bounds to a memory checker. Under `--sanitize`, each input ends at an unmapped page instead, and is
 * aligned to 16 bytes only.
 *
 * Structs only ever gain members at their end. Those that the program fills begin with their own size. */
#ifndef MOECHECK_SUBJECT_H
#define MOECHECK_SUBJECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MOECHECK_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The request being served. It is valid until the callback that was given it returns. */
typedef struct MoecheckRequest MoecheckRequest;

/* Row-major, in host memory. */
typedef struct {
    const void *data;
    size_t bytes;
    const char *dtype; /* as safetensors spells it */
    int rank;
    const size_t *shape;
} MoecheckTensor;

/* One rank's part of a layer, unpadded and unshuffled. It lives until the next load, except that a subject with
 * device memory may read the tensors only during `load`. */
typedef struct {
    int hidden, intermediate, experts, top_k, shared;
    int tp, ep, rank, global_intermediate, global_experts;
    int expert_offset; /* an id outside expert_offset ... expert_offset + experts - 1 adds nothing */
    const char *weights, *activations, *glu, *weight_at; /* spelt as in a case */
    double alpha, limit, beta;
    const MoecheckTensor *w1, *w2;             /* [E,2,I,H], gate before up, and [E,H,I]; small codes are packed */
    const MoecheckTensor *w1_scale, *w2_scale; /* NULL for bf16 and fp16 weights */
    const MoecheckTensor *b1, *b2;             /* F32 [E,2,I] and [E,H]; NULL without a bias */
    float x_scale, mid_scale;                  /* for fp8_static and nvfp4 activations, else 0 */
    /* A subject that lists no features can ignore the rest. */
    const char *dtype;                       /* of x and y: "bf16" or "fp16" */
    int projections;                         /* the 2 in GEMM 1's shapes, which is 1 if the layer has no gate */
    double gate_cap, up_cap;                 /* for situv2, else 0 */
    const MoecheckTensor *w1_zero, *w2_zero; /* U8, shaped as the scales; NULL but for uint4 weights */
    const MoecheckTensor *w1_tensor_scale, *w2_tensor_scale; /* F32 [E,2] and [E]; NULL but for nvfp4 weights */
    const MoecheckTensor *x_smooth, *mid_smooth;             /* F32 [E,H] and [E,I]; NULL without smooth=1 */
    /* "moe", unless the subject lists a stage as a feature, as in "op=stage1". A stage has only the tensors that it
     * uses. The keys of a router and a sort are in moecheck_metadata. */
    const char *op;
} MoecheckLayer;

/* In device memory. A stage's shapes are in docs/stages.md, and what it does not use is NULL. */
typedef struct {
    int tokens;
    const uint16_t *x;           /* dtype [tokens][hidden]; a row of NaN is padding, and its output is not judged */
    const int32_t *topk_ids;     /* [tokens][top_k], global */
    const float *topk_weights;   /* [tokens][top_k] */
    const float *logits;         /* [tokens][global_experts] if `load` replied wants=logits, else NULL */
    uint16_t *y;                 /* dtype [tokens][hidden], to be written whole */
    const float *selection_bias; /* [experts], for op=route with bias=1 */
} MoecheckBatch;

/* An all-reduce, in device memory. */
typedef struct {
    const char *codec;
    int ranks, tokens, hidden;
    const uint16_t *parts; /* bf16 [ranks][tokens][hidden] */
    uint16_t *y;           /* bf16 [tokens][hidden] */
} MoecheckReduce;

/* How to reach device memory; moecheck/subject_hip.h has HIP's. Each returns NULL, or the reason why it failed. */
typedef struct {
    size_t size; /* sizeof(MoecheckMemory) */
    const char *(*allocate)(void **device, size_t bytes);
    const char *(*release)(void *device);
    const char *(*fill)(void *device, int byte, size_t bytes);
    const char *(*upload)(void *device, const void *host, size_t bytes);
    const char *(*download)(void *host, const void *device, size_t bytes);
    const char *(*synchronize)(void);
    /* Optional, for --sanitize: lets the device use whole pages of host memory, and ends that. */
    const char *(*share)(void **device, void *host, size_t bytes);
    const char *(*unshare)(void *host);
} MoecheckMemory;

/* A callback returns true, or the result of moecheck_decline or moecheck_fail. One that is NULL is declined. */
typedef struct {
    size_t size; /* sizeof(MoecheckSubject) */
    const char *name, *arch, *device;
    const char *const *environment; /* optional: key, value, key, value, ..., NULL; versions worth recording */
    const MoecheckMemory *memory;   /* NULL: the device is the host */
    void *state;                    /* passed to each callback */
    bool (*load)(void *state, MoecheckRequest *request, const MoecheckLayer *layer);
    bool (*run)(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch);
    bool (*reduce)(void *state, MoecheckRequest *request, const MoecheckReduce *reduce);
    void (*unload)(void *state); /* optional: follows every `load`, failed or not, before the next and at the end */
    /* Optional: settings that it takes beyond those that every subject must know, between spaces, such as
     * "weights=int8_channel dtype=fp16". A case that needs another is declined for it. */
    const char *features;
    /* Optional: values of its options, other than their defaults, for the gate to try, as in "tile=64 tile=128". */
    const char *options;
} MoecheckSubject;

/* Serves requests until the end of input and returns a status for main. From its start, whatever the program prints
 * goes to stderr, and its stdin is empty. */
int moecheck_serve(const MoecheckSubject *subject);

/* Device memory between guard bands, aligned for any type. It is freed with the layer if it was taken during `load`,
 * otherwise after the request. `name` appears in errors. On NULL the request has already failed: return false. */
void *moecheck_allocate(MoecheckRequest *request, const char *name, size_t bytes); /* filled with 0xFF */
const void *moecheck_upload(MoecheckRequest *request, const char *name, const void *host, size_t bytes);

/* Like moecheck_allocate, for a [rows][columns] tensor of the result: those of a quantiser, a router or a sort. `dtype`
 * is as safetensors spells it. A result that has any does not have `y`. */
void *moecheck_output(MoecheckRequest *request, const char *name, const char *dtype, size_t rows, size_t columns);

/* Sets a key of the reply: `recipe`, `dispatch`, `activations` or `wants`. */
void moecheck_reply(MoecheckRequest *request, const char *key, const char *format, ...) MOECHECK_PRINTF(3);
/* Both return false, and the first call counts. `cause` may be NULL. */
bool moecheck_decline(MoecheckRequest *request, const char *format, ...) MOECHECK_PRINTF(2);
bool moecheck_fail(MoecheckRequest *request, const char *cause, const char *format, ...) MOECHECK_PRINTF(3);

/* The case's opt.KEY, or NULL. */
const char *moecheck_option(const MoecheckRequest *request, const char *key);
/* Any key of the request, or else of the loaded layer, or NULL. */
const char *moecheck_metadata(const MoecheckRequest *request, const char *key);

#ifdef __cplusplus
}
#endif
#endif
