/* A nest of loops that steps through two buffers at once, for broadcasting and for copying. */
#ifndef NESY_LOOPS_H
#define NESY_LOOPS_H

#include "nesy_fixed_point.h"

#define NESY_MAX_LOOPS 6

typedef struct {
    int32_t count, strides[2];
} nesy_loop;

/* Kernels run the innermost loop themselves, once for each of the `rows`. */
typedef struct {
    int32_t rows;
    nesy_loop inner;
    nesy_loop outer[NESY_MAX_LOOPS - 1]; /* from the inside out */
} nesy_loops;

/* Where a row starts in buffer 0 or 1. */
static inline int32_t nesy_row_start(const nesy_loops *loops, int32_t row, int buffer) {
    int32_t start = 0;
    for (const nesy_loop *loop = loops->outer; row > 0; row /= loop->count, loop++) {
        start += row % loop->count * loop->strides[buffer];
    }
    return start;
}

#endif
