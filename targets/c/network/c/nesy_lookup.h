/* Functions of one byte, through a table of 256 results. */
#ifndef NESY_LOOKUP_H
#define NESY_LOOKUP_H

#include "nesy_fixed_point.h"

/* Either type may be int8 or uint8. The output may replace the input. */
NESY_KERNEL void nesy_lookup(const void *table, int32_t size, const void *input, void *output) {
    const uint8_t *results = table, *from = input;
    uint8_t *to = output;
    for (int32_t i = 0; i < size; i++) {
        to[i] = results[from[i]];
    }
}

#endif
