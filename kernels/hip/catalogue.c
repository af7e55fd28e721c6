#include "kernels/hip/catalogue.h"

#include "base/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EIGHT_BIT "fp8_static mxfp8 fp8_tensor fp8_token fp8_block auto"
#define EVERY_ACTIVATION "bf16 mxfp4 " EIGHT_BIT

/* Each pair of formats has one plain kernel, so that a run over all kernels repeats no work. */
const Kernel KERNELS[] = {
    {"w4a16", "MXFP4 weights, bf16 activations", "mxfp4", "bf16", STORAGE_PLAIN, false},
    {"w4a8", "MXFP4 weights, FP8 or MXFP8 activations", "mxfp4", EIGHT_BIT, STORAGE_PLAIN, false},
    {"w4a4", "MXFP4 weights and activations", "mxfp4", "mxfp4", STORAGE_PLAIN, false},
    {"mxfp8", "MXFP8 weights, any activations", "mxfp8", EVERY_ACTIVATION, STORAGE_PLAIN, false},
    {"fp8-block", "FP8 weights in blocks of 128 by 128, any activations", "fp8_block", EVERY_ACTIVATION, STORAGE_PLAIN,
     false},
    {"fp8", "FP8 weights scaled by tensor or by channel, any activations", "fp8_tensor fp8_channel", EVERY_ACTIVATION,
     STORAGE_PLAIN, false},
    {"bf16", "bf16 weights, any activations", "bf16", EVERY_ACTIVATION, STORAGE_PLAIN, false},
    {"w4a8-cdna4", "moecheck's W4A8 on gfx950's scale swizzle, as aiter's Triton kernel stores it", "mxfp4",
     "fp8_static mxfp8", STORAGE_CDNA4, false},
    {"w4a16-ck-layout", "moecheck's W4A16 on the weight and scale shuffles that CK uses", "mxfp4", "bf16", STORAGE_CK,
     false},
    {"w4a8-gfx1250-layout", "moecheck's W4A8 on the preshuffle that aiter uses for gfx1250", "mxfp4", "mxfp8",
     STORAGE_GFX1250, false},
    {"quick-reduce", "moecheck's version of vLLM's quantised all-reduce, with all ranks on one device",
     "mxfp4 mxfp8 fp8_block fp8_tensor fp8_channel bf16", EVERY_ACTIVATION, STORAGE_PLAIN, true},
    {0},
};

static const struct {
    const char *name, *kernel;
} DEFECTS[DEFECT_COUNT] = {
    [DEFECT_NONE] = {"none", NULL},
    [DEFECT_OUTPUT_OVERRUN] = {"output-overrun", "w4a8-cdna4"},
    [DEFECT_SWIZZLE_READ_PLAIN] = {"swizzle-read-plain", "w4a8-cdna4"},
    [DEFECT_NO_PADDING] = {"no-padding", "w4a8-cdna4"},
    [DEFECT_UNPADDED_SIZE] = {"unpadded-size", "w4a8-cdna4"},
    [DEFECT_WRONG_SHUFFLE] = {"wrong-shuffle", "w4a8-gfx1250-layout"},
    [DEFECT_BIAS_TILE_OFFSET] = {"bias-tile-offset", "w4a8-gfx1250-layout"},
    [DEFECT_CLAIMS_BF16] = {"claims-bf16", "w4a8-gfx1250-layout"},
    [DEFECT_PAD_128] = {"pad-128", "w4a16-ck-layout"},
    [DEFECT_PADS_LOST] = {"pads-lost", "w4a16-ck-layout"},
    [DEFECT_PAD_DOUBLED] = {"pad-doubled", "w4a16-ck-layout"},
    [DEFECT_TRUNCATE] = {"truncate", "quick-reduce"},
};

const Kernel *kernel_find(const char *name) {
    for (const Kernel *kernel = KERNELS; kernel->name; kernel++)
        if (!strcmp(kernel->name, name))
            return kernel;
    return NULL;
}

/* Leaves `index` as it is if the option is absent. */
static bool choose(MoecheckRequest *request, const char *key, const char *const *names, int *index) {
    const char *typed = moecheck_option(request, key);
    Error error;
    return !typed || names_choose(names, "value", typed, index, &error) ||
           moecheck_fail(request, NULL, "opt.%s: %s", key, error.message);
}

static bool read_defect(const Kernel *kernel, MoecheckRequest *request, Defect *defect) {
    const char *names[DEFECT_COUNT + 1] = {0};
    for (int i = 0; i < DEFECT_COUNT; i++)
        names[i] = DEFECTS[i].name;
    int index = DEFECT_NONE;
    if (!choose(request, "broken", names, &index))
        return false;
    *defect = (Defect)index;
    return index == DEFECT_NONE || !strcmp(DEFECTS[index].kernel, kernel->name) ||
           moecheck_decline(request, "opt.broken=%s is for %s", names[index], DEFECTS[index].kernel);
}

static bool read_timed_runs(MoecheckRequest *request, int *runs) {
    const char *typed = moecheck_option(request, "time");
    char *end = NULL;
    long number = typed ? strtol(typed, &end, 10) : 0;
    *runs = (int)number;
    return !typed || (end != typed && !*end && number >= 0 && number <= MOST_TIMED_RUNS) ||
           moecheck_fail(request, NULL, "opt.time: '%s' is not a number of runs from 0 to %d", typed, MOST_TIMED_RUNS);
}

bool kernel_read_options(const Kernel *kernel, MoecheckRequest *request, Options *options) {
    static const char *const SWITCH[] = {"0", "1", NULL}, *const ROWS[] = {"16", "32", "64", NULL};
    static const char *const WAVES[] = {"32", "64", NULL};
    *options = (Options){.swizzle = -1, .cast = -1};
    int rows = -1, wave = -1;
    if (!choose(request, "block_m", ROWS, &rows) || !choose(request, "wave", WAVES, &wave))
        return false;
    options->block_rows = rows < 0 ? 0 : 16 << rows;
    options->emulated_wave = wave < 0 ? 0 : 32 << wave;
    return read_defect(kernel, request, &options->defect) && read_timed_runs(request, &options->timed_runs) &&
           choose(request, "swizzle", SWITCH, &options->swizzle) && choose(request, "cast", SWITCH, &options->cast);
}

static int word_length(const char *word) {
    return (int)strcspn(word, " ");
}

static const char *next_word(const char *word) {
    const char *space = strchr(word, ' ');
    return space ? space + 1 : NULL;
}

static bool lists(const char *words, const char *name) {
    for (const char *word = words; word; word = next_word(word))
        if (word_length(word) == (int)strlen(name) && !strncmp(word, name, strlen(name)))
            return true;
    return false;
}

bool kernel_accepts(const Kernel *kernel, Defect defect, MoecheckRequest *request, const MoecheckLayer *layer) {
    const char *activations = defect == DEFECT_CLAIMS_BF16 ? "bf16" : kernel->activations;
    if (!lists(kernel->weights, layer->weights))
        return moecheck_decline(request, "%s weights are not among: %s", layer->weights, kernel->weights);
    if (!lists(activations, layer->activations))
        return moecheck_decline(request, "%s activations are not among: %s", layer->activations, activations);
    if (!lists("swiglu geglu", layer->glu) || !lists("output glu input gemm1", layer->weight_at))
        return moecheck_decline(request, "glu=%s with weight_at=%s is unknown", layer->glu, layer->weight_at);
    return true;
}

static void print_formats(const Kernel *kernel) {
    const char *separator = "";
    for (const char *weights = kernel->weights; weights; weights = next_word(weights))
        for (const char *inputs = kernel->activations; inputs; inputs = next_word(inputs), separator = " ")
            printf("%s%.*s/%.*s", separator, word_length(weights), weights, word_length(inputs), inputs);
}

void kernel_print_list(void) {
    for (const Kernel *kernel = KERNELS; kernel->name; kernel++) {
        printf("%s\t%s\t", kernel->name, kernel->description);
        if (kernel->reduces)
            printf("reduce");
        else
            print_formats(kernel);
        printf("\n");
    }
}
