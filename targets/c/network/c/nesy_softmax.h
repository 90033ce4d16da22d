/* Softmax along the last axis of [rows][depth]. The output may replace the input.
 * Qn is an int32 with n integer bits. */
#ifndef NESY_SOFTMAX_H
#define NESY_SOFTMAX_H

#include "nesy_fixed_point.h"

typedef struct {
    int32_t rows, depth;
    const int32_t *exponentials; /* Q0, by distance below the row's maximum */
    int32_t distances;           /* further than this they are 0 */
} nesy_softmax_layer;

/* 1 / (1 + x) for x in [0, 1), Q0 to Q0, by three steps of Newton's method in Q2. */
static inline int32_t nesy_one_over_one_plus(uint32_t x) {
    const int32_t one = (int32_t)1 << 29, start = 1515870810,
                  slope = -1010580540; /* 48/17, -32/17 */
    const int32_t half_denominator = (int32_t)((x + ((uint32_t)1 << 31)) >> 1);
    int32_t estimate = start + nesy_high_product(half_denominator, slope);
    for (int step = 0; step < 3; step++) {
        const int32_t error = one - nesy_high_product(half_denominator, estimate);
        estimate += 4 * nesy_high_product(estimate, error);
    }
    return estimate >= 2 * one ? INT32_MAX : 2 * estimate;
}

static inline int32_t nesy_exponential(const nesy_softmax_layer *layer, int32_t distance) {
    return distance < layer->distances ? layer->exponentials[distance] : 0;
}

NESY_KERNEL void nesy_softmax(const nesy_softmax_layer *layer, const int8_t *input,
                              int8_t *output) {
    /* Once the total reaches 512, every probability rounds to 0. */
    const int32_t full = (int32_t)1 << 28, depth = layer->depth;
    for (int32_t row = 0; row < layer->rows; row++, input += depth, output += depth) {
        int32_t largest = INT8_MIN, total = 0, bits = 20; /* the total is Q12, and at least 1 */
        for (int32_t i = 0; i < depth; i++) {
            largest = nesy_max(largest, input[i]);
        }
        for (int32_t i = 0; i < depth && total < full; i++) {
            total += nesy_rounding_shift(nesy_exponential(layer, largest - input[i]), 12);
        }
        while (total >> bits) {
            bits++;
        }
        const int32_t reciprocal =
            nesy_one_over_one_plus(((uint32_t)total << (32 - bits)) - ((uint32_t)1 << 31));
        for (int32_t i = 0; i < depth; i++) {
            const int32_t share =
                nesy_high_product(reciprocal, nesy_exponential(layer, largest - input[i]));
            const int32_t steps = total < full ? nesy_rounding_shift(share, bits + 3) : 0;
            output[i] = (int8_t)nesy_min(steps + INT8_MIN, INT8_MAX);
        }
    }
}

#endif
