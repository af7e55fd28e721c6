/* moecheck-faulty: a subject that computes the reference with a fault, under the name and formats of a built-in kernel.
 * `moecheck run --kernel NAME --fault FAULT` starts it. */
#include "base/names.h"
#include "kernels/faults/arithmetic.h"
#include "kernels/faults/classes.h"
#include "kernels/faults/received_layer.h"
#include "kernels/hip/catalogue.h"
#include "ref/stage/allreduce.h"

enum { STORE_BYTES = 1 << 29 };

typedef struct {
    const Kernel *original;
    const Fault *fault;
    Recipe recipe;
    Layer layer;
    WeightStore store;
    uint64_t calls;
    const uint16_t *previous_y;
    int previous_tokens;
    Arena history;
} FaultyKernel;

static bool load(void *state, MoecheckRequest *request, const MoecheckLayer *received) {
    FaultyKernel *kernel = state;
    Error error;
    if (!kernel_accepts(kernel->original, DEFECT_NONE, request, received))
        return false;
    if (!layer_from_received(&kernel->layer, received, &error))
        return moecheck_decline(request, "%s", error.message);
    if (kernel->layer.activations == ACTIVATIONS_AUTO)
        kernel->layer.activations = ACTIVATIONS_BF16;
    if (!recipe_parse(&kernel->recipe, ARITHMETIC.recipe, &error) ||
        !weight_store_open(&kernel->store, &kernel->layer, &error))
        return moecheck_fail(request, NULL, "%s", error.message);
    moecheck_reply(request, "recipe", "%s", ARITHMETIC.declared);
    return true;
}

static void unload(void *state) {
    FaultyKernel *kernel = state;
    weight_store_close(&kernel->store);
    arena_free(&kernel->history);
    kernel->previous_tokens = 0;
}

/* The subject library puts guard bands after the output, so this stays inside the process's own memory. */
static void write_astray(const Fault *fault, const MoecheckBatch *batch, int hidden) {
    enum { STRAY_ELEMENTS = 16 };
    if (fault_knob(fault, KNOB_INPUT))
        *(uint16_t *)batch->x ^= 1;
    else
        memset(batch->y + (size_t)batch->tokens * hidden, 0, STRAY_ELEMENTS * sizeof *batch->y);
}

static bool remember(FaultyKernel *kernel, const MoecheckBatch *batch, Error *error) {
    arena_free(&kernel->history);
    kernel->previous_y =
        arena_copy(&kernel->history, batch->y, (size_t)batch->tokens * kernel->layer.hidden * sizeof *batch->y);
    kernel->previous_tokens = kernel->previous_y ? batch->tokens : 0;
    return kernel->previous_y || FAIL_NO_MEMORY(error);
}

static bool run_batch(FaultyKernel *kernel, const MoecheckBatch *given, Arena *arena, Error *error) {
    const Layer *layer = &kernel->layer;
    size_t routes = (size_t)given->tokens * layer->top_k;
    Batch batch = {.tokens = given->tokens,
                   .x = (uint16_t *)given->x,
                   .ids = (int32_t *)given->topk_ids,
                   .weights = ARENA_NEW(arena, double, routes)};
    if (!batch.weights)
        return FAIL_NO_MEMORY(error);
    for (size_t route = 0; route < routes; route++)
        batch.weights[route] = given->topk_weights[route];
    FaultCall call;
    if (!fault_call_init(&call, layer, &batch, &kernel->store, arena, error))
        return false;
    call.serial = kernel->calls++;
    call.previous_y = kernel->previous_y;
    call.previous_tokens = kernel->previous_tokens;

    const Fault *fault = fault_is_active(kernel->fault, &call) ? kernel->fault : NULL;
    Scene scene;
    bool ok =
        scene_open(&scene, fault, &call, &kernel->recipe, 1, error) && ARITHMETIC.compute(&scene, given->y, error);
    scene_close(&scene);
    weight_store_trim(&kernel->store, STORE_BYTES);
    if (fault && fault->kind == &STRAY_WRITE)
        write_astray(fault, given, layer->hidden);
    return ok && (!(kernel->fault->kind->traits & TRAIT_HISTORY) || remember(kernel, given, error));
}

static bool run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch) {
    if (strcmp(layer->activations, "auto") == 0)
        moecheck_reply(request, "activations", "bf16");
    Arena arena = {0};
    Error error;
    bool ok = run_batch(state, batch, &arena, &error);
    arena_free(&arena);
    return ok || moecheck_fail(request, NULL, "%s", error.message);
}

static bool reduce(void *state, MoecheckRequest *request, const MoecheckReduce *given) {
    const Fault *fault = ((const FaultyKernel *)state)->fault;
    int codec = names_find(CODEC_NAMES, given->codec);
    if (codec < 0)
        return moecheck_decline(request, "there is no codec '%s'", given->codec);
    bool in_fp16 =
        fault->kind == &ALLREDUCE_RANGE && given->tokens >= fault->min_tokens && given->tokens <= fault->max_tokens;
    AllReduce sum = {codec, given->ranks, (size_t)given->tokens * given->hidden, given->parts};
    allreduce_apply(&sum, in_fp16 ? WORKING_FP16 : WORKING_EXACT, given->y);
    return true;
}

static int serve(const Kernel *original, const Fault *fault, const char *fault_text) {
    FaultyKernel kernel = {.original = original, .fault = fault};
    return moecheck_serve(&(MoecheckSubject){.size = sizeof(MoecheckSubject),
                                             .name = original->name,
                                             .arch = "host",
                                             .device = "the reference with a fault",
                                             .environment = (const char *const[]){"fault", fault_text, NULL},
                                             .state = &kernel,
                                             .features = KERNEL_FEATURES,
                                             .load = load,
                                             .run = run,
                                             .reduce = original->reduces ? reduce : NULL,
                                             .unload = unload});
}

int main(int argc, char **argv) {
    enum { BAD_USAGE = 2 };
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const FaultClass *const *kind = FAULT_CLASSES; *kind; kind++)
            printf("%s\t%s\n", (*kind)->name, (*kind)->description);
        return 0;
    }
    Error error = {"usage: moecheck-faulty KERNEL FAULT[:KEY=VALUE...], or moecheck-faulty --list"};
    const Kernel *original = argc == 3 ? kernel_find(argv[1]) : NULL;
    Fault fault;
    if (original && fault_parse(&fault, argv[2], &error))
        return serve(original, &fault, argv[2]);
    if (argc == 3 && !original)
        error_format(&error, "there is no built-in kernel '%.100s'", argv[1]);
    make_printable(error.message);
    fprintf(stderr, "moecheck-faulty: %s\n", error.message);
    return BAD_USAGE;
}
