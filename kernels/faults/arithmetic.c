#include "kernels/faults/arithmetic.h"

static const char RECIPE[] = "gemm1=f32,glu=bf16,gemm2=f32,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil";

enum { CHUNK_TOKENS = 1024 };

/* In chunks, since an envelope takes eight times the memory of the output. */
static bool compute(Scene *scene, uint16_t *y, Error *error) {
    bool ok = true;
    for (int first = 0; ok && first < scene->batch.tokens; first += CHUNK_TOKENS) {
        int tokens[CHUNK_TOKENS], count = MIN(CHUNK_TOKENS, scene->batch.tokens - first);
        for (int i = 0; i < count; i++)
            tokens[i] = first + i;
        Arena arena = {0};
        Envelope envelope;
        ok = scene_evaluate(scene, tokens, count, &envelope, &arena, error);
        if (ok)
            envelope_output(&envelope, scene->recipes, y + (size_t)first * envelope.hidden);
        arena_free(&arena);
    }
    return ok;
}

const Arithmetic ARITHMETIC = {RECIPE, RECIPE, compute};
