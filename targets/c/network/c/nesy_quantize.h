/* Conversions between float32 and bytes, at the edges of a network.
 *
 * The arena holds many types in turn, so floats are moved in and out of it as bytes. */
#ifndef NESY_QUANTIZE_H
#define NESY_QUANTIZE_H

#include "nesy_fixed_point.h"

typedef union {
    float value;
    uint8_t bytes[sizeof(float)];
} nesy_float_bytes;

/* The output may replace the input. NaN gives -128. */
NESY_KERNEL void nesy_quantize(float scale, int32_t zero_point, int32_t size, const void *input,
                               int8_t *output) {
    const nesy_clamp clamp = {zero_point, INT8_MIN, INT8_MAX};
    const uint8_t *from = input;
    for (int32_t i = 0; i < size; i++) {
        nesy_float_bytes x;
        for (unsigned k = 0; k < sizeof x; k++) {
            x.bytes[k] = *from++;
        }
        const float steps = x.value / scale;
        /* Doubling is exact, whereas adding a half would round up the float just below a half. */
        const int32_t halves =
            steps > -256.0f ? (steps < 256.0f ? (int32_t)(2.0f * steps) : 512) : -512;
        output[i] = nesy_clamped((halves + (halves < 0 ? -1 : 1)) / 2, clamp);
    }
}

/* The table has the value of each of the 256 bytes. */
NESY_KERNEL void nesy_dequantize(const float *table, int32_t size, const void *input,
                                 void *output) {
    const uint8_t *from = input;
    uint8_t *to = output;
    for (int32_t i = 0; i < size; i++) {
        const nesy_float_bytes x = {table[from[i]]};
        for (unsigned k = 0; k < sizeof x; k++) {
            *to++ = x.bytes[k];
        }
    }
}

#endif
