/* The four permutations behind every layout, and the gate/up row orders. Usable from C, C++ and device code.
 *
 * An offset function places byte (row, column) of a row-major matrix that is `columns` bytes wide. Rows run on from one
 * expert to the next (row = e·N + n), and N and `columns` are the padded sizes, which are whole tiles. */
#pragma once

#include <stddef.h>

#if defined(__HIP__) || defined(__CUDACC__)
#define LAYOUT_INLINE static inline __attribute__((host, device))
#else
#define LAYOUT_INLINE static inline
#endif

/* gfx950 scales. In a tile of 32 × 8, slowest first: column % 4, row % 16, column / 4, row / 16. */
LAYOUT_INLINE size_t layout_offset_s950(size_t row, size_t column, size_t columns) {
    size_t r = row % 32, c = column % 8;
    return (row - r) * columns + 32 * (column - c) + 64 * (c % 4) + 4 * (r % 16) + 2 * (c / 4) + r / 16;
}

/* gfx1250 scales in aiter: row-major tiles of 32 × `width`, which is 4 or 8. */
LAYOUT_INLINE size_t layout_offset_s1250(size_t row, size_t column, size_t columns, size_t width) {
    size_t r = row % 32, c = column % width;
    return (row - r) * columns + 32 * (column - c) + width * r + c;
}

/* gfx1250 scales in triton_kernels. In a tile of 128 × min(4, columns), slowest first: row % 32, row / 32, column. */
LAYOUT_INLINE size_t layout_offset_s1250_tk(size_t row, size_t column, size_t columns) {
    size_t width = columns < 4 ? columns : 4, r = row % 128, c = column % width;
    return (row - r) * columns + 128 * (column - c) + 4 * width * (r % 32) + width * (r / 32) + c;
}

/* Weights: row-major tiles of 16 rows × 16 bytes. */
LAYOUT_INLINE size_t layout_offset_w16(size_t row, size_t column, size_t columns) {
    size_t r = row % 16, c = column % 16;
    return (row - r) * columns + 16 * (column - c) + 16 * r + c;
}

/* The row of a channel's gate (up = 0) or up projection (up = 1) when the two alternate in runs of `run` rows:
 * 1 for gpt-oss checkpoints and gfx1250, 16 for gfx950's a16w4. */
LAYOUT_INLINE size_t layout_interleaved_row(size_t channel, size_t up, size_t run) {
    return 2 * run * (channel / run) + run * up + channel % run;
}
