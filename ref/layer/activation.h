/* What an expert does between its GEMMs, as rows: m = curve(g)·(u + beta), or curve(g) alone if there is no gate. */
#pragma once

#include <stdbool.h>

/* ref/stage/glu.c has each one's formula, where it is least, and its slack. */
typedef enum { CURVE_SILU, CURVE_GELU, CURVE_GELU_TANH, CURVE_RELU2, CURVE_CAPPED_SILU, CURVE_CAP } Curve;

typedef struct {
    const char *name, *formula;
    Curve curve;
    bool gated;
    bool limits_after;              /* the limit applies to curve(g), not to g */
    bool is_basic;                  /* as in Format */
    double limit, gate_cap, up_cap; /* the defaults of those keys; 0 for none */
} Glu;

/* Ends with a row that has no name. */
extern const Glu GLUS[];
#define GLU_SWIGLU (&GLUS[0])
#define GLU_GEGLU (&GLUS[1])

/* NULL if there is no such row. */
const Glu *glu_find(const char *name);
int glu_count(void);
