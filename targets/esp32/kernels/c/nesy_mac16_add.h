/* ADD and SUB of two tensors of one shape. */
#ifndef NESY_MAC16_ADD_H
#define NESY_MAC16_ADD_H

#include "nesy_fixed_point.h"

typedef void nesy_mac16_add_run(const int8_t *a, const int8_t *b, int8_t *output, int32_t count,
                                const int32_t *terms);

typedef struct {
    const int32_t *terms; /* each input's 256 rescaled values; the first's start at -128 */
    int32_t shares[2][2]; /* the first element and the end */
    nesy_mac16_add_run *run;
} nesy_mac16_add_layer;

NESY_KERNEL void nesy_mac16_add(const nesy_mac16_add_layer *layer, const int8_t *a, const int8_t *b,
                                int8_t *output, unsigned share) {
    const int32_t first = layer->shares[share][0], count = layer->shares[share][1] - first;
    if (count) {
        layer->run(a + first, b + first, output + first, count, layer->terms + 128);
    }
}

#endif
