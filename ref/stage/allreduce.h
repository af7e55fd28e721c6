/* Quick-reduce, the quantised all-reduce of vLLM and aiter. Every rank encodes its values; they are decoded and added
 * in rank order; the sum is encoded and decoded once more. Of each run of 64 values, the even positions share one scale
 * and the odd ones another. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef enum { CODEC_FP, CODEC_INT8, CODEC_INT6, CODEC_INT4, CODEC_FP8, CODEC_COUNT } Codec;
/* In the enum's order; ends with NULL. */
extern const char *const CODEC_NAMES[];
/* A block's extreme over its scale: 2^(bits − 1) for integers, 240 for FP8, and 1 without a codec. */
double codec_range(Codec codec);

/* The type that scales and sums are rounded to. Upstream casts to fp16 by default, which overflows above 65,504 and
 * shrinks blocks whose scale has no reciprocal in fp16. */
typedef enum { WORKING_EXACT, WORKING_FP16, WORKING_BF16 } Working;

enum { REDUCE_RUN = 64, REDUCE_BLOCK = 32 };

typedef struct {
    Codec codec;
    int ranks;
    size_t count;          /* any number; the last run is filled with zeros */
    const uint16_t *parts; /* bf16 [ranks][count] */
} AllReduce;

/* Blocks are numbered from 0 to this, less one. */
size_t allreduce_block_count(const AllReduce *reduce);
/* The position of a block's element, which is past `count` for filling. */
size_t allreduce_position(size_t block, int element);
/* Reads a block of `values`, which is bf16 [count]. */
void allreduce_read_block(const AllReduce *reduce, const uint16_t *values, size_t block, double out[REDUCE_BLOCK]);
/* What a kernel that works in that type returns for one block, as bf16 values. */
void allreduce_block(const AllReduce *reduce, Working working, size_t block, double y[REDUCE_BLOCK]);
/* The same for every block. `y` is bf16 [count]. */
void allreduce_apply(const AllReduce *reduce, Working working, uint16_t *y);
