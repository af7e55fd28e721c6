/* What an expert does between its GEMMs, as rows. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *name;
    bool gated;
    bool is_basic; /* as in Format */
} Glu;

/* Ends with a row that has no name. */
extern const Glu GLUS[];
#define GLU_SWIGLU (&GLUS[0])
#define GLU_GEGLU (&GLUS[1])

/* NULL if there is no such row. */
const Glu *glu_find(const char *name);
