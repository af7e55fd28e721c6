/* A generated layer and one call's batch, from a spec's text. Any failure fails the test. */
#pragma once

#include "cases/workload.h"
#include "ref/recipe/recipe.h"

typedef struct {
    SpecList specs;
    Workload workload;
    Layer layer;
    Batch batch; /* of the case's own call */
    Arena arena; /* for the test to use too */
} GeneratedCase;

void generated_case_open(GeneratedCase *generated, const char *format, ...) PRINTF_LIKE(2, 3);
void generated_case_close(GeneratedCase *generated);

int format_count(const Format *table);
Recipe recipe_from(const char *text);
/* Sets the keys that `text` gives, and leaves the rest. */
void recipe_amend(Recipe *recipe, const char *text);
/* Every weight of one of the rank's matrices, decoded one at a time: [rows][columns]. */
double *plain_matrix(const Layer *layer, int expert, Matrix matrix, Arena *arena);
/* The bf16 output of the reference. */
uint16_t *reference_output(const Layer *layer, const Batch *batch, const Recipe *recipe, Arena *arena);

/* A small seeded generator for the choices that a property test makes: from 0 to count − 1. */
int random_below(uint64_t *state, int count);
