/* One call of the quick-reduce kernel. */
#include "base/numeric.h"
#include "kernels/hip/built_in.h"

#include <string.h>

static const struct {
    const char *name;
    Coding coding;
    float range; /* a block's extreme over its scale */
} CODECS[] = {
    {"fp", CODING_NONE, 1},      {"int8", CODING_INTEGER, 128}, {"int6", CODING_INTEGER, 32},
    {"int4", CODING_INTEGER, 8}, {"fp8", CODING_FP8, 240},
};

bool built_in_reduce(void *state, MoecheckRequest *request, const MoecheckReduce *reduce) {
    const BuiltIn *self = state;
    Options options;
    if (!kernel_read_options(self->kernel, request, &options))
        return false;
    size_t codec = 0;
    while (codec < COUNT_OF(CODECS) && strcmp(CODECS[codec].name, reduce->codec) != 0)
        codec++;
    if (codec == COUNT_OF(CODECS))
        return moecheck_decline(request, "there is no codec '%s'", reduce->codec);
    if (reduce->ranks != 2 && reduce->ranks != 4 && reduce->ranks != 8)
        return moecheck_decline(request, "quick-reduce runs on 2, 4 or 8 ranks, not %d", reduce->ranks);

    size_t values = (size_t)reduce->tokens * reduce->hidden, packets = 2 * CEIL_DIV(values, 2 * SLICE);
    ReduceStage stage = {.parts = reduce->parts,
                         .y = reduce->y,
                         .values = values,
                         .packets = packets,
                         .ranks = reduce->ranks,
                         .coding = CODECS[codec].coding,
                         .range = CODECS[codec].range,
                         .in_fp16 = options.cast != 0,
                         .truncates = options.defect == DEFECT_TRUNCATE,
                         .sent =
                             moecheck_allocate(request, "the ranks' packets", reduce->ranks * packets * sizeof(Packet)),
                         .sums = moecheck_allocate(request, "the sums' packets", packets * sizeof(Packet))};
    if (!stage.sent || !stage.sums)
        return false;
    if (packets)
        launch_reduce(&stage);
    /* A quieter block's scale is subnormal in fp16, or near the epsilon that is added to it in bf16. */
    moecheck_reply(request, "recipe", "%sscale_floor=%.9g,repeatable=1", stage.in_fp16 ? "" : "combine=bf16,",
                   stage.range * (stage.in_fp16 ? 0x1p-14 : 1e-4));
    moecheck_reply(request, "dispatch", "two_shot codec=%s ranks=%d type=%s", reduce->codec, reduce->ranks,
                   stage.in_fp16 ? "fp16" : "bf16");
    return true;
}
