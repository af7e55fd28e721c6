/* The loops that are written by hand for each instruction set, since small batches spend most of their time in them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* out[i] = e2m1(code i) × scales[i / 32], for `blocks` blocks. Returns the sum of their squares. */
typedef double Mxfp4Expander(const uint8_t *codes, const float *scales, int blocks, double *out);

/* 16 rows, each `row_blocks` blocks after the one before. */
typedef struct {
    const uint8_t *codes;
    const float *scales;
    size_t row_blocks;
} Mxfp4Rows;

/* Writes out[column × stride + row] for `blocks` blocks of each row, and squares[row], the sum of their squares. */
typedef void Mxfp4Transposer(Mxfp4Rows rows, int blocks, float *out, size_t stride, float *squares);

typedef struct {
    Mxfp4Expander *expand;
    Mxfp4Transposer *transpose;
} Mxfp4Loops;
/* Those for simd_level(). */
Mxfp4Loops mxfp4_loops(void);
