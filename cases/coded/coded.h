/* Matrices that are held as tensors of codes and scales: which format that is, and their values. */
#pragma once

#include "base/message/message.h"
#include "ref/layer/layer.h"

#include <stdatomic.h>
#include <sys/types.h>

/* Where a tensor's bytes lie if they are not in memory here. */
typedef struct {
    int descriptor;
    off_t offset;
    atomic_bool failed; /* a read did, so nothing that came of it counts */
} FarBytes;

/* Set all but the format. Only `codes` must be there. */
typedef struct {
    const Tensor *codes, *scales, *zeros, *tensor_scale;
    int experts, matrices; /* of each expert; they may share one scale, and so may the experts */
    int rows, columns;     /* of each matrix */
    FarBytes *far_codes;   /* may be NULL; only coded_read heeds it */
    Format format;         /* its code is FNUZ if the tensor's is */
} Coded;

/* Sets the format if the tensors' types and shapes are those of one. */
bool coded_fits(Coded *coded, const Format *format);
/* Finds the row of `table` that all the parts fit, and sets it. `named` is the only one to try, unless it is NULL. Rows
 * that would give other values are an error, which asks for `key`. */
bool coded_choose(Coded *parts, int count, const Format *table, const Format *named, const char *key,
                  const Format **found, Error *error);

/* As WeightSource has them, for matrix number expert × matrices + its place. */
void coded_read(const Coded *coded, size_t matrix, WeightWindow window, uint8_t *codes, float *scales);
void coded_read_zeros(const Coded *coded, size_t matrix, WeightWindow window, float *zeros);
float coded_tensor_scale(const Coded *coded, size_t matrix);
/* Of the first matrix, in a format with no zeros. */
double coded_value(const Coded *coded, int row, int column);
