/* Finds the hypotheses that explain a row's failed calls. One explains them if, on a sample of each call's wrong and
 * right tokens, every element lies in its envelope and its own output removes nearly all the error. */
#pragma once

#include "harness/diagnosis/evidence.h"

typedef struct {
    Fault faults[FAULT_CLASS_COUNT]; /* at most one of each class */
    int fault_count;
    /* If no fault does, a right kernel that is not what it declared may: these are its format and recipe. */
    bool undeclared;
    const Format *activations;
    Recipe recipe;
    bool erased; /* the output is that of a kernel in which `erased_gemm` gives only its bias */
    Gemm erased_gemm;
    bool cut_short; /* the work ran out before every class was tried, so nothing above counts */
} Findings;

/* The search is led by calls[0]; the others only confirm. */
bool search_hypotheses(const Evidence *calls, int call_count, Findings *findings, Error *error);
