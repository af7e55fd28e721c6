/* The fault zoo. A fault is written once, as changes to the reference's inputs and output (see scene.h), and serves
 * both as a wrong kernel and as a hypothesis for diagnosis. Its text is NAME[:KEY=VALUE...]; `moecheck list faults`
 * has the names and keys. To add one, define a FaultClass and list it in FAULT_CLASSES. */
#pragma once

#include "base/numeric.h"
#include "base/text.h"
#include "ref/layer/layer.h"

/* The parameters that classes choose from. */
typedef enum {
    KNOB_NONE,
    KNOB_GEMM,
    KNOB_TILE,
    KNOB_KEEP,
    KNOB_ALIGN,
    KNOB_ORDER,
    KNOB_READ_ORDER,
    KNOB_PACKING,
    KNOB_READ_PACKING,
    KNOB_SWIZZLE,
    KNOB_READ_SWIZZLE,
    KNOB_SCALES,
    KNOB_BIAS,
    KNOB_FILL,
    KNOB_FACTOR,
    KNOB_SCALED,
    KNOB_INPUT,
    KNOB_CAP,
    KNOB_SHARED,
    KNOB_BITS,
    KNOB_MASK,
    KNOB_ONE_IN,
    KNOB_EXPERT,
    KNOB_COLUMN,
    KNOB_RULE,
    KNOB_FLOOR,
    KNOB_NAN,
    KNOB_AT,
    KNOB_RUN,
    KNOB_READ_RUN,
    KNOB_COUNT
} Knob;

typedef enum { GEMM_BOTH, GEMM_FIRST, GEMM_SECOND } Gemm;
typedef enum { ORDER_HALVES, ORDER_PAIRS, ORDER_RUNS16 } RowOrder; /* of the gate and up rows */
typedef enum { PACKING_PLAIN, PACKING_PAIRS, PACKING_TILED, PACKING_CK, PACKING_GFX1250 } Packing;
typedef enum { TILING_PLAIN, TILING_CDNA4, TILING_N32K4, TILING_N32K8, TILING_N128K4, TILING_WEIGHTS } Tiling;
typedef enum { SCALED_ALL, SCALED_ROUTED, SCALED_SHARED, SCALED_OUTPUT } Scaled;

/* A class's use of a knob. The first value is the default, and diagnosis tries them all, unless it is `fitted` to the
 * output; those come last. */
typedef struct {
    Knob knob;
    const double *values;
    int count;
    bool fitted;
} Setting;
#define TRY(...) .values = (const double[]){__VA_ARGS__}, .count = COUNT_OF(((const double[]){__VA_ARGS__}))

typedef struct Fault Fault;
typedef struct FaultCall FaultCall;
typedef struct Scene Scene;

/* One row of one expert's matrix, counted within the rank. */
typedef struct {
    int expert, matrix, row;
} WeightRow;

/* One token's output and its bounds. NaN in all three stands for any value that is not finite. */
typedef struct {
    double *y;
    float *lo, *hi;
} OutputRow;

typedef enum {
    TRAIT_ROUTES_ONLY = 1, /* changes nothing but ids */
    TRAIT_SCRAMBLES = 2,   /* leaves an output that hardly resembles the right one */
    TRAIT_NAN = 4,         /* shows as NaN */
    TRAIT_PADDING = 8,     /* its failures have the cause `padding` */
    TRAIT_TRANSIENT = 16,  /* strikes a different place each time */
    TRAIT_HISTORY = 32,    /* depends on the call before */
    TRAIT_NO_REPLAY = 64   /* is not a change to a layer's output */
} Trait;

enum { FAULT_MAX_SETTINGS = 5 };

typedef struct {
    const char *name;
    const char *description; /* what the kernel does wrong */
    const char *explanation; /* the same with {KEY} for its parameters; NULL to use the description */
    /* Formats that it can affect, MXFP4 and bf16 by default, and the keys of a small case that shows it. */
    const Format *weights;
    const Format *activations;
    const char *example;
    unsigned traits;
    int min_tokens; /* by default, the least batch in which it is active */
    Setting settings[FAULT_MAX_SETTINGS];

    /* Every function is optional. */
    bool (*applies)(const Fault *fault, const FaultCall *call);    /* false if it cannot change this call */
    bool (*is_telling)(const Fault *fault, const FaultCall *call); /* false if other bugs would do the same to it */
    bool (*prepare)(Scene *scene);                                 /* edits the inputs; false if memory ran out */
    /* Which tokens it spoils. That alone can name it, where real kernels differ in what they leave there. */
    bool (*strikes)(const Fault *fault, const FaultCall *call, int token);
    WeightRow (*row)(WeightRow at); /* which row is read in its place, with all that belongs to it */
    void (*codes)(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes);
    void (*scales)(const Scene *scene, WeightRow at, int first, int count, float *scales);
    float (*bias)(const Scene *scene, WeightRow at);
    void (*finish)(const Scene *scene, int token, OutputRow row);
    void (*explain)(const Fault *fault, const FaultCall *call, Text *text); /* in place of `explanation` */
} FaultClass;

struct Fault {
    const FaultClass *kind;
    double knobs[KNOB_COUNT];
    int min_tokens, max_tokens; /* active only in batches of these sizes */
    int expert_tokens;          /* if not 0, active only when some expert has exactly this many tokens */
};

enum { FAULT_CLASS_COUNT = 40 };
extern const FaultClass *const FAULT_CLASSES[FAULT_CLASS_COUNT + 1]; /* ends with NULL */

int fault_setting_count(const FaultClass *kind);
/* How many ways there are to choose among its settings' values. */
int fault_combinations(const FaultClass *kind);

/* With default parameters, and active in every call. */
Fault fault_default(const FaultClass *kind);
bool fault_parse(Fault *fault, const char *text, Error *error);
/* Appends its keys, if it has any, each with the values that diagnosis tries. */
void fault_list_keys(const FaultClass *kind, Text *text);
/* Parses back to the same parameters. Leaves out the defaults, and when the fault is active. */
void fault_format(const Fault *fault, Text *text);
void fault_explain(const Fault *fault, const FaultCall *call, Text *text);

static inline const Format *fault_weights(const FaultClass *kind) {
    return kind->weights ? kind->weights : WEIGHTS_MXFP4;
}
static inline const Format *fault_activations(const FaultClass *kind) {
    return kind->activations ? kind->activations : ACTIVATIONS_BF16;
}

static inline int fault_knob(const Fault *fault, Knob knob) {
    return (int)fault->knobs[knob];
}
